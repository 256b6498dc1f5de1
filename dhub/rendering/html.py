"""A document as a self-contained page, or as a notebook cell. It is built as a tree, so no text can become markup."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from importlib.util import find_spec
from typing import assert_never
from xml.etree.ElementTree import Element, tostring

from dhub.rendering.charts import Chart, as_svg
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

#: Every report starts with this, which is how one is told from a file that must not be replaced.
MARK = '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<meta name="generator" content="dhub">'
_HEAD = """
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
"""
#: Each style's tag and class. <bdi> keeps a right-to-left id from reordering the text around it.
_SPANS = {
    "name": ("bdi", None),
    "quote": ("bdi", "quote"),
    "code": ("code", None),
    "strong": ("b", None),
    "alarm": ("b", "alarm"),
    "aside": ("span", "muted"),
}
#: A table with more columns scrolls on a phone. One with fewer moves its words under its numbers.
_MOST_STACKED = 7


def page(document: Document) -> str:
    header = _tag("header", _tag("h1", document.title), _tag("p", document.subject, css="muted"))
    main = _tag(
        "main", header, *_Renderer(charts=True, deferred=True).of([document.headline, *document.nodes]), css="dhub"
    )
    head = _markup(_tag("title", document.title), _style())
    return f'{MARK}{_HEAD}{head}\n</head>\n<body style="margin: 0">\n{_markup(main)}\n</body>\n</html>\n'


def cell(document: Document) -> str:
    """Without matplotlib it has no charts."""
    renderer = _Renderer(charts=find_spec("matplotlib") is not None, deferred=False)
    nodes = renderer.of([Paragraph(document.subject, "muted"), document.headline, *document.nodes])
    # The last two classes keep Jupyter from taking dollar signs in an id for a formula.
    return _markup(_style(), _tag("div", *nodes, css="dhub cell tex2jax_ignore mathjax_ignore"))


def _style() -> Element:
    return _tag("style", files(__package__).joinpath("style.css").read_text("utf-8"))


def _markup(*elements: Element) -> str:
    return "\n".join(tostring(each, "unicode", method="html") for each in elements)


def _tag(name: str, *children: Element | Text, css: str | None = None, **attributes: str | None) -> Element:
    element = Element(name, {key: value for key, value in {"class": css, **attributes}.items() if value})
    for child in _flattened(children):
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def _flattened(children: Sequence[Element | Text]) -> Iterator[Element | str]:
    for child in children:
        if isinstance(child, Element | str):
            yield child
        elif isinstance(child, Span):
            name, css = _SPANS[child.style]
            yield _tag(name, child.text, css=css, title=child.tooltip)
        else:
            yield from _flattened(child)


@dataclass(frozen=True)
class _Renderer:
    charts: bool
    deferred: bool

    def of(self, nodes: Nodes) -> Iterator[Element]:
        for node in nodes:
            match node:
                case None:
                    pass
                case Paragraph():
                    yield _tag("p", node.text, css=node.style)
                case Command():
                    yield _tag("pre", node.text)
                case Table():
                    yield from _table(node)
                case Charts():
                    yield _tag("div", *map(_figure, node.make() if self.charts else ()), css="columns")
                case Tiles():
                    yield _tag("div", *(_tile(*figure) for figure in node.figures), css="tiles")
                case Glossary():
                    terms = ((_tag("dt", term), _tag("dd", meaning)) for term, meaning in node.entries.items())
                    yield _tag("dl", *(each for both in terms for each in both))
                case Headline():
                    yield _tag("div", _tag("h2", node.text), *self.of(node.nodes), css=f"verdict {node.tone or ''}")
                case Section():
                    yield _tag("section", _tag("h2", node.title), *self.of(node.nodes))
                case SideBySide():
                    yield _tag(
                        "div", *(_tag("div", *self.of(each)) for each in node.columns if any(each)), css="columns"
                    )
                case Extra(summary=None):
                    yield from self.of(node.nodes)
                case Extra():
                    yield _tag("details", _tag("summary", node.summary or ""), *self.of(node.nodes))
                case Deferred():
                    yield from self.of(node.make() if self.deferred else ())
                case _:
                    assert_never(node)


def _tile(value: str, name: str, note: str) -> Element:
    return _tag("div", _tag("b", value), _tag("span", name), _tag("span", note, css="muted"))


def _figure(chart: Chart) -> Element:
    """An SVG in an <img> runs no script, and its ids cannot clash with another's."""
    source = "data:image/svg+xml;base64," + base64.b64encode(as_svg(chart)).decode()
    image = _tag("img", src=source, alt=chart.title)
    return _tag("figure", _tag("h3", chart.title), image, _tag("figcaption", chart.reading))


def _table(table: Table) -> Iterator[Element]:
    rows = range(len(table.rows))
    yield _part_of(table, rows[: table.shown])
    if table.shown is not None and (rest := rows[table.shown :]):
        yield _tag("details", _tag("summary", f"The next {len(rest)}"), _part_of(table, rest))


def _part_of(table: Table, rows: range) -> Element:
    headings = (_tag("th", column.title, css="words" if column.words else None) for column in table.columns)
    parts = _tag("thead", _tag("tr", *headings)), _tag("tbody", *(each for at in rows for each in _rows(table, at)))
    stacked = len(table.headings) <= _MOST_STACKED and any(column.words for column in table.columns)
    return _tag("div", _tag("table", *parts, css="stacked" if stacked else None), css="scroll")


def _rows(table: Table, at: int) -> Iterator[Element]:
    yield _row(table, at)
    if table.notes and table.notes[at]:
        lines = (_tag("p", line) for line in table.notes[at])
        yield _tag("tr", _tag("td", *lines, css="words", colspan=str(len(table.headings))), css="notes")


def _row(table: Table, at: int) -> Element:
    first, *others = table.rows[at]
    if len(table.rows[at]) < len(table.headings):
        return _tag("tr", _tag("td", first, css="words muted", colspan=str(len(table.headings))))
    columns = table.columns[1:]
    cells = [
        _tag("td", text, css="words" if column.words else None) for text, column in zip(others, columns, strict=True)
    ]
    if table.bars:
        cells[0].append(_tag("span", css="bar", style=f"width: {table.bars[at] / (max(table.bars) or 1):.1%}"))
    return _tag("tr", _tag("th", first), *cells, css="chosen" if at == table.chosen else None)
