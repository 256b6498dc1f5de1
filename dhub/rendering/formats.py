"""Numbers and names as text."""

from __future__ import annotations

import math
from collections.abc import Callable

_LONGEST_ID = 40
#: Persian, the scripts of India and emoji need these two, and they move nothing.
_JOINERS = "\u200c\u200d"


def share(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:.1%}" if value == 0 or value >= 0.001 else f"{100 * value:.1g}%" if value >= 1e-6 else "<0.0001%"


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def counted(count: int, plural: str) -> str:
    return f"{count:,} {plural if count != 1 else plural[:-1]}"


def points(gain: float) -> str:
    """A difference between two shares."""
    return f"{round(100 * gain, 1) + 0:+.1f}"


def signed(change: float | None, show: Callable[[float], str]) -> str:
    if not change:
        return "–" if change is None else "same"
    return ("−" if change < 0 else "+") + show(abs(change))


def p_value(value: float | None) -> str:
    return "–" if value is None else f"{value:.2g}"


def metric_name(metric: str, p: float | None) -> str:
    return f"p = {p:g}" if metric == "minkowski" else metric


def distance_name(metric: str, p: float | None, reduction: str | None = None) -> str:
    return f"{metric_name(metric, p)} distance" + (f" with {reduction}" if reduction else "")


def printable(text: object) -> str:
    """Users' text without the control characters that a terminal would obey."""
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
    return shown if len(shown) <= _LONGEST_ID else shown[: _LONGEST_ID - 1] + "…"


def one_line(text: str) -> str:
    """The same for prose, whose line breaks become spaces."""
    spaced = " ".join(text.split())
    return "".join(c if c.isprintable() or c in _JOINERS else c.encode("unicode_escape").decode() for c in spaced)


def point(row: int, id_: object, noun: str = "row") -> str:
    return f"{noun} {row}" if id_ is None else printable(id_)
