"""The two row sets of a pass, and how a task cuts and loads their panels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from dhub.arrays import Rows
from dhub.engine.costs import RowSetCost, chunk_rounded
from dhub.engine.grid import SHORTEST_PANEL, cut
from dhub.engine.space import Loaded, Space
from dhub.folds.panel import Meeting, Panel
from dhub.metrics.points import Groups, fingerprint
from dhub.storage.source import Source
from dhub.storage.subset import Selection, numbers, take

_A = TypeVar("_A")
_B = TypeVar("_B")


@dataclass(frozen=True, eq=False)
class RowSet:
    """The rows or the columns of a pass. Arrays may stand for its sources: the session stores them first."""

    source: Source
    #: An entry per row of the source, such as a reduction's scales.
    statistics: Any = None
    #: The ascending rows of the source that the row set consists of, if not all.
    picked: Any = None
    #: An entry per row of the row set.
    attached: Mapping[str, Any] = field(default_factory=dict)
    #: The same rows in the pass's further spaces.
    images: Sequence[Source] = ()
    #: A source whose rows `attached["partners"]` names (−1 for none), to be loaded with the row set's own.
    partners: Source | None = None

    @property
    def count(self) -> int:
        return (self.source if self.picked is None else self.picked).shape[0]

    def rows(self, part: range) -> Selection:
        return part if self.picked is None else take(self.picked, part).reshape(-1)

    def stored(self, store: Callable[[str, np.ndarray], Source]) -> RowSet:
        """With sources in place of arrays, which would travel with every task."""

        def kept(name: str, value: Any) -> Any:
            return store(name, value) if isinstance(value, np.ndarray) else value

        attached = {name: kept(name, value) for name, value in self.attached.items()}
        return replace(
            self, statistics=kept("statistics", self.statistics), picked=kept("picked", self.picked), attached=attached
        )

    def cost(self, spaces: Sequence[Space]) -> RowSetCost:
        sources = zip(spaces, (self.source, *self.images), strict=True)
        stored = sum(source.row_bytes for space, source in sources if not space.metric.precomputed)
        extra = sum(each.row_bytes for each in (self.statistics, self.picked, *self.attached.values()) if each)
        own = RowSetCost(
            self.count, self.source.shape[0], self.picked is not None, stored, self.source.chunk_rows, extra
        )
        if not self.partners:
            return own
        width, rows = self.attached["partners"].shape[1], self.partners.shape[0]
        return replace(own, partners=width, partner_rows=rows, partners_are_own=self.partners is self.source)


class _MeteredSource(Source):
    """Notes the stored bytes that each read decodes."""

    def __init__(self, source: Source, sizes: list[float]) -> None:
        self._source, self._sizes = source, sizes
        self.name, self.shape, self.dtype, self.nnz = source.name, source.shape, source.dtype, source.nnz

    def read(self, start: int, stop: int) -> Rows:
        source = self._source
        self._sizes.append(chunk_rounded(start, stop, source.chunk_rows, self.shape[0]) * source.row_bytes)
        return source.read(start, stop)

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        self._sizes.append((stop - start) * (last_column - first_column) * self.dtype.itemsize)
        return self._source.read_tile(start, stop, first_column, last_column)

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        return self._source.spans(start, stop)


@dataclass(frozen=True)
class Loader:
    """Loads one task's panels."""

    spaces: Sequence[Space]
    lean: bool = False
    groups_copies: bool = False
    _sizes: list[float] = field(default_factory=list)

    @property
    def bytes_read(self) -> int:
        return int(sum(self._sizes))

    def _counted(self, source: Source) -> Source:
        return _MeteredSource(source, self._sizes)

    def cut(self, row_set: RowSet, most: int, rows: range) -> list[range]:
        parts = cut(rows, most, row_set.source.chunk_rows if row_set.picked is None else 1)
        if not any(space.sparse and space.longest_row > space.usual_values for space in self.spaces):
            return parts
        points = row_set.cost(self.spaces).points(most)
        return [light for part in parts for light in self._lighter(row_set, points, part)]

    def _lighter(self, row_set: RowSet, points: float, part: range) -> list[range]:
        """Halve a sparse panel until it holds no more values than the plan has room for."""
        rows = numbers(row_set.rows(part))
        sources = zip(self.spaces, (row_set.source, *row_set.images), strict=True)
        values = [(space, source.stored_values(rows)) for space, source in sources if space.sparse]
        if row_set.partners:
            partners = np.unique(take(row_set.attached["partners"], part))
            values = [(space, own + row_set.partners.stored_values(partners[partners >= 0])) for space, own in values]
        if len(part) <= SHORTEST_PANEL or all(own <= points * space.usual_values for space, own in values):
            return [part]
        return [each for half in cut(part, -(-len(part) // 2)) for each in self._lighter(row_set, points, half)]

    def load(self, row_set: RowSet, block: range, part: range) -> Panel:
        rows, space, source = row_set.rows(part), self.spaces[0], self._counted(row_set.source)
        attached = {name: take(self._counted(values), part) for name, values in row_set.attached.items()}
        statistics = take(self._counted(row_set.statistics), rows) if row_set.statistics else None
        groups, places = Groups.singles(len(part)), None
        if row_set.partners:
            points, places = self._with_partners(row_set, numbers(rows), attached["partners"])
        elif self.groups_copies and not space.metric.precomputed:
            values = space.read(source, rows)
            hashes = fingerprint(values)[0]
            groups = Groups.of(hashes if statistics is None else np.hstack([hashes, fingerprint(statistics)[0]]))
            if len(firsts := groups.firsts) < len(part):
                values, statistics = values[firsts], None if statistics is None else statistics[firsts]
            points = space.metric.points(values, lean=self.lean)
        else:
            points = space.load((source, rows), lean=self.lean)
        others = zip(self.spaces[1:], row_set.images, strict=True)
        images = [other.load((self._counted(image), rows), lean=self.lean) for other, image in others]
        return Panel(points, groups, numbers(rows), part.start - block.start, statistics, attached, images, places)

    def _with_partners(self, row_set: RowSet, rows: np.ndarray, partners: np.ndarray) -> tuple[Loaded, np.ndarray]:
        """Each row that is named, once. Those of another source than the partners' come last."""
        assert row_set.partners
        count = row_set.partners.shape[0]
        own = rows if row_set.partners is row_set.source else rows + count
        named = np.column_stack([own, np.where(partners >= 0, partners, own[:, None])])
        wanted, places = np.unique(named, return_inverse=True)
        parts = (row_set.partners, wanted[wanted < count]), (row_set.source, wanted[wanted >= count] - count)
        points = self.spaces[0].load(*((self._counted(source), each) for source, each in parts), lean=self.lean)
        return points, places.reshape(named.shape).astype(np.int32)

    def meeting(self, left: Panel, right: Panel) -> Meeting:
        if any(space.metric.precomputed for space in self.spaces):
            both = zip(self.spaces, (left.points, *left.images), (right.points, *right.images), strict=True)
            of_left, of_right = zip(*(space.meet(*pair) for space, *pair in both), strict=True)
            left, right = (
                replace(left, points=of_left[0], images=of_left[1:]),
                replace(right, points=of_right[0], images=of_right[1:]),
            )
        return Meeting(left, right, [space.metric for space in self.spaces], [space.frame for space in self.spaces])


def read_ahead(load: Callable[[_A], _B], items: Sequence[_A]) -> Iterator[_B]:
    """What `load` gives for each item, loading the next while the caller computes."""
    with ThreadPoolExecutor(1, "dhub-read") as pool:
        loaded = [load(item) for item in items[:1]]
        for at in range(len(items)):
            upcoming = pool.submit(load, items[at + 1]) if at + 1 < len(items) else None
            yield loaded.pop()
            loaded += [upcoming.result()] if upcoming else []
            del upcoming
