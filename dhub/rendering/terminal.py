"""A document as plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import assert_never

from dhub.rendering.document import (
    Blocks,
    Charts,
    Command,
    Deferred,
    Document,
    Extra,
    Glossary,
    Headline,
    Paragraph,
    Section,
    SideBySide,
    Span,
    Table,
    Text,
    Tiles,
)

WIDTH = 100


def render(document: Document) -> str:
    """The headline comes first, since a reader may stop there."""
    headline = document.headline
    lines = [f"{plain(headline.text)}.", *_wrapped([document.subject, "."])]
    for line in _lines([*headline.blocks, Section("", document.blocks)]):
        if line or lines[-1]:
            lines.append(line)
    return "\n".join(lines).rstrip()


def plain(text: Text) -> str:
    if isinstance(text, Span):
        return "" if text.style == "aside" else text.text
    return text if isinstance(text, str) else "".join(map(plain, text))


def _wrapped(text: Text) -> list[str]:
    return textwrap.wrap(plain(text), WIDTH, break_long_words=False, break_on_hyphens=False)


def _lines(blocks: Blocks) -> Iterator[str]:
    for block in blocks:
        match block:
            case Paragraph():
                yield from _wrapped(block.text)
            case Command():
                yield f"  {block.text}"
            case Table():
                yield from ("", *_table(block), "")
            case Headline():
                yield from ("", f"{plain(block.text)}.", *_lines(block.blocks), "")
            case Section():
                yield from ("", *_lines(block.blocks), "")
            case SideBySide():
                yield from _lines([each for column in block.columns for each in column])
            case None | Charts() | Tiles() | Glossary() | Extra() | Deferred():
                pass
            case _:
                assert_never(block)


def _table(table: Table) -> Iterator[str]:
    columns = {at: column for at, column in enumerate(table.columns) if column.in_terminal}
    rows = [list(map(plain, row)) for row in ([each.title for each in table.columns], *table.rows[: table.shown])]
    widths = {at: max(len(row[at]) for row in rows if len(row) == len(table.headings)) for at in columns}
    for row in rows:
        if len(row) < len(table.headings):
            yield f"  {row[0]}"
            continue
        cells = (
            row[at].ljust(widths[at]) if at == 0 or column.words else row[at].rjust(widths[at])
            for at, column in columns.items()
        )
        yield ("  " + "  ".join(cells)).rstrip()
