"""The basis of a result: what it stores so that a later run can start from it. See docs/store-format.md."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from dhub.arrays import Arrays
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.results import StoredResult
from dhub.storage.source import Source
from dhub.storage.subset import take

NAME = "basis"
#: Rises whenever a basis of the same dhub version could mislead: a new layout, row hash or canonical distance.
VERSION = 1
_FIELDS = {"values": np.float64, "primaries": np.float64, "indices": np.int32}
#: The result's own array for each field of plain lists.
_PUBLISHED = {"values": "distances", "indices": "indices"}
_SIDES = ("row_statistics", "column_statistics")


def gathered(source: Source, rows: np.ndarray) -> np.ndarray:
    """Distinct rows, in any order."""
    if len(rows) and (rows[1:] > rows[:-1]).all():
        return take(source, rows)
    order = np.argsort(rows, kind="stable")
    values = np.empty((len(rows), source.shape[1]), source.dtype)
    if len(rows):
        values[order] = take(source, rows[order])
    return values


class _Tail(Source):
    def __init__(self, lists: Source, first: int) -> None:
        self._lists, self._first, self.name, self.dtype = lists, first, lists.name, lists.dtype
        self.shape = lists.shape[0], lists.shape[1] - first

    def read(self, start: int, stop: int) -> np.ndarray:
        return self._lists.read(start, stop)[:, self._first :]

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        return self._lists.spans(start, stop)


@dataclass(frozen=True)
class Found:
    """The lists of one of this run's searches, and the statistics of its rows and columns if it was rescaled."""

    table: CheckpointTable
    metric_index: int
    width: int
    statistics: tuple[Source, Source] | None

    def arrays(self, published: int) -> dict[str, Source]:
        """Without the first `published` entries, which the result has anyway."""
        arrays: dict[str, Source] = {
            name: _Tail(Field(self.table, f"{self.metric_index}/{name}", self.width, kind), published)
            for name, kind in _FIELDS.items()
            if self.statistics or name != "primaries"
        }
        return arrays | dict(zip(_SIDES, self.statistics or (), strict=False))


@dataclass(frozen=True)
class EarlierLists:
    """One search's lists in an earlier result, cut to `width` entries. The last entry is the runner-up.

    All others are exactly the nearest. The runner-up has the next value, but may be any of the rows that tie for it.
    """

    #: Each field's arrays, from the first entries to the last.
    fields: dict[str, list[Source]]
    width: int
    statistics: list[Source]

    @classmethod
    def of(cls, stored: StoredResult, search: str, width: int) -> EarlierLists:
        own = stored.within(NAME).within(search)
        graph = stored.within("graph") if "graph" in stored.summary else stored
        published = stored.manifest[NAME]["searches"][search]["published"]
        fields: dict[str, list[Source]] = {
            name: [each for each in (published and graph.array(_PUBLISHED[name]), tail) if each]
            for name in _FIELDS
            if (tail := own.array(name))
        }
        return cls(fields, width, [each for each in map(own.array, _SIDES) if each])

    @property
    def arrays(self) -> list[Source]:
        return [*chain.from_iterable(self.fields.values()), *self.statistics]

    @property
    def stored_width(self) -> int:
        return sum(each.shape[1] for each in self.fields["values"])

    def _columns(self, name: str, rows: np.ndarray, first: int) -> np.ndarray:
        """A field's entries from the `first` on. Arrays that hold none of them are not read."""
        found, start = [], 0
        for each in self.fields[name]:
            if start < self.width and first < start + each.shape[1]:
                found.append(gathered(each, rows)[:, max(first - start, 0) : self.width - start])
            start += each.shape[1]
        return np.hstack(found)

    def last(self, name: str, rows: np.ndarray, count: int) -> np.ndarray:
        return self._columns(name, rows, self.width - count)

    def read_rows(self, rows: np.ndarray) -> Arrays:
        return {name: self._columns(name, rows, 0) for name in self.fields}
