"""A document as plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import assert_never

from dhub.rendering.document import (
    Charts,
    Command,
    Deferred,
    Document,
    Extra,
    Glossary,
    Headline,
    Nodes,
    Paragraph,
    Section,
    SideBySide,
    Span,
    Table,
    Text,
    Tiles,
)

WIDTH = 100
#: Of the lines under a table's row.
_NOTES = 3


def render(document: Document) -> str:
    """The headline comes first, since a reader may stop there."""
    headline = document.headline
    lines = [f"{plain(headline.text)}.", *_wrapped([document.subject, "."])]
    for line in _lines([*headline.nodes, Section("", document.nodes)]):
        if line or lines[-1]:
            lines.append(line)
    return "\n".join(lines).rstrip()


def plain(text: Text) -> str:
    if isinstance(text, Span):
        return {"aside": "", "quote": f"“{text.text}”"}.get(text.style, text.text)
    return text if isinstance(text, str) else "".join(map(plain, text))


def _wrapped(text: Text) -> list[str]:
    return textwrap.wrap(plain(text), WIDTH, break_long_words=False, break_on_hyphens=False)


def _lines(nodes: Nodes) -> Iterator[str]:
    for node in nodes:
        match node:
            case Paragraph():
                yield from _wrapped(node.text)
            case Command():
                yield f"  {node.text}"
            case Table():
                yield from ("", *table(node), "")
            case Headline():
                yield from ("", f"{plain(node.text)}.", *_lines(node.nodes), "")
            case Section():
                yield from ("", *_lines(node.nodes), "")
            case SideBySide():
                yield from _lines([each for column in node.columns for each in column])
            case None | Charts() | Tiles() | Glossary() | Extra() | Deferred():
                pass
            case _:
                assert_never(node)


def table(given: Table) -> Iterator[str]:
    columns = {at: column for at, column in enumerate(given.columns) if column.in_terminal}
    rows = [list(map(plain, row)) for row in ([each.title for each in given.columns], *given.rows[: given.shown])]
    widths = {at: max(len(row[at]) for row in rows if len(row) == len(given.headings)) for at in columns}
    notes = dict(enumerate(given.notes, 1))
    for place, row in enumerate(rows):
        if len(row) < len(given.headings):
            yield f"  {row[0]}"
            continue
        cells = (
            row[at].ljust(widths[at]) if at == 0 or column.words else row[at].rjust(widths[at])
            for at, column in columns.items()
        )
        yield ("  " + "  ".join(cells)).rstrip()
        yield from (_cut(f"      {plain(note)}") for note in notes.get(place, [])[:_NOTES])


def _cut(line: str) -> str:
    """A note that is too long ends in a quote."""
    return line if len(line) <= WIDTH else f"{line[: WIDTH - 2]}…”"
