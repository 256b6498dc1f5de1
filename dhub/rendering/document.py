"""The parts from which a result describes itself. All text in them is plain, and each renderer escapes it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Literal, TypeAlias

from dhub.rendering.charts import Chart
from dhub.rendering.formats import one_line, point, printable


@dataclass(frozen=True)
class Span:
    """A few words with a look of their own. A "name" and a "quote" are users' text. A terminal has no "aside"."""

    text: str
    style: Literal["name", "quote", "code", "strong", "alarm", "aside"]
    tooltip: str | None = None
    #: The row of the corpus that it names.
    row: int | None = None


Text: TypeAlias = "str | Span | Sequence[Text]"


def named(row: int, id_: object) -> Span:
    return Span(point(row, id_), "name", f"row {row}", row)


def named_query(row: int, id_: object) -> Span:
    return Span(point(row, id_, "query"), "name", f"query {row}")


def excerpt(text: str) -> Text:
    return Span(line, "quote") if (line := one_line(text)) else "(no text)"


def quoted(name: object) -> Span:
    return Span(printable(name), "name")


def code(text: str) -> Span:
    return Span(text, "code")


def strong(text: str) -> Span:
    return Span(text, "strong")


def separated(parts: Iterable[Text], separator: str = ", ") -> list[Text]:
    return [each for part in parts for each in (separator, part)][1:]


@dataclass(frozen=True)
class Paragraph:
    text: Text
    style: Literal["muted", "notice"] | None = None


@dataclass(frozen=True)
class Command:
    """Something to copy and run, so it is never wrapped."""

    text: str


@dataclass(frozen=True)
class Heading:
    """Of a table's column. Numbers are aligned to the right, and `words` to the left."""

    title: Text
    words: bool = False
    in_terminal: bool = True


@dataclass(frozen=True)
class Table:
    """A table. The first cell names its row, and a row of one cell is a remark across all columns."""

    headings: Sequence[str | Heading]
    rows: Sequence[Sequence[Text]]
    #: How many rows show at first. A page folds the rest away, and a terminal leaves them out.
    shown: int | None = None
    #: The row to mark, and for each row a length to draw as a bar under its second cell.
    chosen: int | None = None
    bars: Sequence[float] = ()
    #: For each row, the lines to put under it, such as its text.
    notes: Sequence[Sequence[Text]] = ()

    @property
    def columns(self) -> list[Heading]:
        return [each if isinstance(each, Heading) else Heading(each) for each in self.headings]


@dataclass(frozen=True)
class Charts:
    """They are made only where they are shown, which a terminal does not."""

    make: Callable[[], Sequence[Chart]]


@dataclass(frozen=True)
class Tiles:
    """A page's large figures: each one's value, name and note."""

    figures: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Glossary:
    """Terms with their meanings, for a page."""

    entries: Mapping[str, Text]


@dataclass(frozen=True)
class Headline:
    """A finding in a few words, and what supports it."""

    text: Text
    nodes: Nodes = ()
    #: Colours it: "low", "moderate", "strong", "extreme" or "undetermined".
    tone: str | None = None


@dataclass(frozen=True)
class Section:
    """A terminal shows the nodes without the title."""

    title: Text
    nodes: Nodes


@dataclass(frozen=True)
class SideBySide:
    """Each list of nodes is one column, where the window is wide enough."""

    columns: Sequence[Nodes]


@dataclass(frozen=True)
class Extra:
    """What a terminal leaves out. With a `summary`, a page folds it away behind those words."""

    nodes: Nodes
    summary: Text | None = None


@dataclass(frozen=True)
class Deferred:
    """What takes a computation of its own, and so appears only in a report."""

    make: Callable[[], Nodes]


Node = Paragraph | Command | Table | Charts | Tiles | Glossary | Headline | Section | SideBySide | Extra | Deferred
#: None stands for a node that does not apply.
Nodes = Sequence[Node | None]


@dataclass(frozen=True)
class Document:
    #: The kind of result, for the top of a page.
    title: str
    #: What was measured, and how, in one line.
    subject: Text
    headline: Headline
    nodes: Nodes = ()


def names_in(part: object) -> Iterator[Span]:
    """Wherever these nodes or this text name a row of the corpus."""
    if isinstance(part, Span):
        yield from () if part.row is None else (part,)
    elif isinstance(part, list | tuple) or is_dataclass(part):
        for each in part if isinstance(part, list | tuple) else vars(part).values():
            yield from names_in(each)


def charts_in(nodes: Nodes) -> Iterator[Chart]:
    for node in nodes:
        if isinstance(node, Charts):
            yield from node.make()
        elif isinstance(node, Headline | Section | Extra):
            yield from charts_in(node.nodes)
        elif isinstance(node, SideBySide):
            yield from charts_in([each for column in node.columns for each in column])
