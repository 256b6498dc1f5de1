"""JSON objects whose large values are made piece by piece, so that printing them takes little memory."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Entries:
    """Stands for a dict, as an iterator stands for a list."""

    items: Iterator[tuple[str, Any]]


def whole(streamed: Mapping[str, Any]) -> dict[str, Any]:
    def made(value: object) -> object:
        if isinstance(value, Entries):
            return dict(value.items)
        return list(value) if isinstance(value, Iterator) else value

    return {key: made(value) for key, value in streamed.items()}


def pieces(value: object) -> Iterator[str]:
    """The text that `json.dumps` gives for the whole."""
    if isinstance(value, Entries):
        yield "{"
        for at, (key, item) in enumerate(value.items):
            yield f"{', ' if at else ''}{json.dumps(key)}: "
            yield from pieces(item)
        yield "}"
    elif isinstance(value, Iterator):
        yield "["
        for at, item in enumerate(value):
            yield ", " if at else ""
            yield from pieces(item)
        yield "]"
    else:
        yield json.dumps(value, allow_nan=False)
