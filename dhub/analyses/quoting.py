"""The texts, labels and groups of the rows that a result names: into its summary, and from there onto a page."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dhub.engine.validation import Data
from dhub.rendering.document import (
    Extra,
    Heading,
    Node,
    Span,
    Table,
    Text,
    excerpt,
    named,
    named_query,
    names_in,
    quoted,
)
from dhub.storage.results import StoredResult
from dhub.storage.stored_ids import StoredIds

#: A row that a summary names: its `row` and `id`, and perhaps its `text`.
Entry = Mapping[str, Any]
_QUOTED_OTHERS = 3


def plain_class(value: Any) -> object:
    """None for a missing label or group. A gap among whole numbers has made them floats, which this undoes."""
    value = value.item() if isinstance(value, np.generic) else value
    if value == "" or value != value:
        return None
    return int(value) if isinstance(value, float) and value.is_integer() else value


def add_values(entries: Sequence[dict[str, Any]], **columns: np.ndarray | None) -> None:
    """Give each entry its row's value in each column that there is. Only those values are read."""
    for name, values in columns.items():
        if values is not None:
            for entry in entries:
                value = values[entry["row"]]
                entry[name] = value if name == "text" else plain_class(value)


def texts_to_keep(corpus: Data, queries: Data) -> dict[str, np.ndarray]:
    """Those of all rows, since a table has them all, and a later diff may name any."""
    texts = {"texts": corpus.texts, "query_texts": None if queries is corpus else queries.texts}
    return {name: values for name, values in texts.items() if values is not None}


def class_name(value: object) -> Text:
    return "–" if value is None else quoted(value)


def name_of(entry: Entry, in_corpus: bool = True) -> Span:
    return (named if in_corpus else named_query)(entry["row"], entry["id"])


def with_text(entry: Entry, in_corpus: bool = True) -> Text:
    return [name_of(entry, in_corpus), [" ", excerpt(entry["text"])] if "text" in entry else ""]


def notes(entry: Entry, others: Sequence[Entry] = (), mark: str = "", in_corpus: bool = True) -> list[Text]:
    """The lines under a table's row: its text, and after a `mark` each, those of a few `others` that differ."""
    distinct: dict[str, Entry] = {}
    for other in (each for each in others if "text" in each):
        distinct.setdefault(other["text"], other)
    lines: list[Text] = [[mark, with_text(each, in_corpus)] for each in list(distinct.values())[:_QUOTED_OTHERS]]
    return [excerpt(entry["text"]), *lines] if "text" in entry else lines


def appendix(stored: StoredResult, node: Node | None) -> Extra | None:
    """The texts of the rows that a part of the page names where it has no room for them."""
    if not (texts := StoredIds.of(stored, "texts")) or not (names := {each.row: each for each in names_in(node)}):
        return None
    rows = list(zip(names.values(), map(excerpt, texts.take(np.array(list(names)))), strict=True))
    return Extra([Table(["point", Heading("text", words=True)], rows)], "The texts of these rows")
