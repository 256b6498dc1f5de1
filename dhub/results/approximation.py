"""What a result says of itself if its lists came from `min_recall`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dhub.rendering.document import Document, Paragraph, strong

#: By the note's "of": what the recall belongs to, and what follows from that.
_MEASURED = {
    "lists": ("recall", ""),
    "search": (
        "recall under their own scales",
        " The reduction's scales come from such lists too, so less agrees with the reduction computed exactly.",
    ),
    "plain": (
        "recall before the reduction",
        " That is of the plain lists that the reduction was computed from. Its own lists were not measured.",
    ),
}


def _percent(value: float) -> str:
    """Never rounded up, since 100% means exact."""
    return f"{int(value * 1000) / 10:.1f}%"


def short(note: Mapping[str, Any]) -> str:
    return f"approximate lists, {_percent(note['recall'])} {_MEASURED[note['of']][0]}"


def marked(document: Document, note: Mapping[str, Any]) -> Document:
    low, high = map(_percent, note["interval"])
    said = (
        f" For {note['sample']:,} random rows, the search found {_percent(note['recall'])} of the true {note['k']} "
        f"nearest neighbours (95% interval: {low} to {high}).{_MEASURED[note['of']][1]}"
    )
    headline, notice = document.headline, Paragraph([strong("Not all pairs were compared."), said])
    headline = replace(headline, text=[headline.text, f" ({short(note)})"], nodes=[notice, *headline.nodes])
    return replace(document, headline=headline)
