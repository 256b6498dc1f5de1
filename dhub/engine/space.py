"""Where a pass's distances come from: stored rows under a metric, loaded a panel at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from dhub.engine import plan
from dhub.engine.budget import Resources
from dhub.engine.survey import Data, row_bytes
from dhub.folds.strips import check_stop
from dhub.kernels.pair import TILE_COLS
from dhub.metrics.frame import LARGEST_P, Frame
from dhub.metrics.metric import Metric
from dhub.metrics.points import Points, working_type
from dhub.metrics.screens import Pairing, tight_pairing
from dhub.storage.source import SPAN_BYTES, Source
from dhub.storage.subset import Selection, stack, take

#: Sparse rows with a larger share of non-zeros are faster as dense panels.
_DENSE_FROM = 0.05
#: A stored value with its index, its packed forms and the copies made while packing.
_BYTES_PER_NONZERO = 128
_A = TypeVar("_A")
_B = TypeVar("_B")


@dataclass(frozen=True)
class GivenRows:
    """Rows of a distance matrix, which are read only once their columns are known."""

    parts: Sequence[tuple[Source, Selection]]


Loaded = Points | GivenRows


@dataclass(frozen=True)
class Space:
    metric: Metric
    frame: Frame
    dtype: np.dtype
    sparse: bool
    #: Values per row that cost time.
    width: float
    #: Memory of one row of a panel with all its packed forms.
    row_bytes: int
    #: The same for a panel that is loaded once and only ever stands on the left.
    left_bytes: int
    #: Memory that reading needs beside.
    overhead: int
    stored_bytes: int

    @classmethod
    def of(cls, metric: Metric, *inputs: Data) -> Space:
        sources, features = [data.source for data in inputs], inputs[0].source.shape[1]
        density = max(1 if s.nnz is None else s.nnz / math.prod(s.shape) for s in sources)
        sparse = density < _DENSE_FROM
        dtype = np.dtype(np.float64) if sparse else working_type(*(source.dtype for source in sources))
        stored = max(map(row_bytes, sources))
        if sparse:
            longest = min(max(source.max_row_nnz for source in sources), 4 * density * features + 8)
            width, needed = density * features, int(longest * _BYTES_PER_NONZERO)
            left = needed // 2
        else:
            # As read and as read ahead, then converted, then packed for each side.
            packed = 8 if metric.name == "cosine" else dtype.itemsize
            width, left = features, features * (dtype.itemsize + packed)
            needed = 2 * stored + left + features * packed
        if metric.name == "precomputed":
            width = needed = left = 0
        spans = min(SPAN_BYTES, max(row_bytes(source) * source.shape[0] for source in sources))
        overhead = max(source.read_overhead for source in sources) + spans
        sample = np.empty((0, 0)) if sparse or not width else inputs[0].sample
        frame = Frame.of(metric, max(data.magnitude for data in inputs), sample)
        return cls(metric, frame, dtype, sparse, width, needed + 200, left + 200, overhead, stored)

    @property
    def given(self) -> bool:
        return self.metric.name == "precomputed"

    def nanoseconds(self, *, tight: bool = False, canonical: bool = False) -> float:
        """The rough cost of a pair."""
        if self.sparse:
            return 3 + self.width * (4 if canonical or self.metric.form == "max" else 0.02)
        each = self.metric.nanoseconds
        if canonical:
            each = 20 if self.metric.form == "power" else 0.15 + 4 * each
        elif tight:
            each = max(each, 0.018)
        return (5 if self.given else 0.3) + self.width * each

    def panel_rows(self, resources: Resources, available: float, extra_bytes: float = 0, share: float = 0.5) -> int:
        """The most rows of a panel that has `share` of the memory and `extra_bytes` more per row."""
        fixed = (self.overhead + (0 if self.sparse else TILE_COLS * self.row_bytes)) * share
        rows = plan.rows_that_fit(resources, available * share, self.row_bytes + extra_bytes, fixed)
        if self.given:
            return max(1, min(rows // 2, math.isqrt(int(available - self.overhead) // 48)))
        return min(rows, 2**30 // int(self.row_bytes // _BYTES_PER_NONZERO + 1))

    def read(self, source: Source, rows: Selection) -> Any:
        """Rows in this space's storage form and number type."""
        check_stop()
        values = take(source, rows)
        if self.sparse:
            return values.astype(np.float64)
        return np.ascontiguousarray(values if source.nnz is None else values.toarray(), self.dtype)

    def points(self, values: Any) -> Points:
        return Points(values, cosine=self.metric.name == "cosine")

    def load(self, *parts: tuple[Source, Selection]) -> Loaded:
        """One panel from the ascending rows of one or more sources."""
        parts = tuple(part for part in parts if len(part[1]))
        return GivenRows(parts) if self.given else self.points(stack([self.read(*part) for part in parts]))

    def meet(self, left: Loaded, right: Loaded) -> tuple[Points, Points]:
        if isinstance(left, Points) and isinstance(right, Points):
            return left, right
        assert isinstance(left, GivenRows)
        assert isinstance(right, GivenRows)
        columns = right.parts[0][1]
        assert isinstance(columns, range)
        check_stop()
        block = stack([take(source, rows, columns) for source, rows in left.parts])
        return Points(np.ascontiguousarray(block, np.float64)), Points(np.empty((len(columns), 0)))

    def exact(self, left: Loaded, right: Loaded) -> Pairing:
        """For canonical distances alone."""
        return Pairing([self.metric], *self.meet(left, right), self.frame)

    def tight(self, left: Loaded, right: Loaded) -> Pairing:
        return tight_pairing(self.metric, *self.meet(left, right), self.frame)

    def listed(self, left: Loaded, source: Source, rows: np.ndarray, columns: np.ndarray, most: int) -> np.ndarray:
        """Canonical distances from rows of a panel to any rows of a source."""
        distances = np.empty(len(rows))
        for part, right in self.scan(source, range(source.shape[0]), most):
            inside = np.flatnonzero((columns >= part.start) & (columns < part.stop))
            distances[inside] = self.exact(left, right).distances(rows[inside], columns[inside] - part.start)
            del right
        return distances

    def scan(self, source: Source, rows: range, most: int) -> Iterator[tuple[range, Loaded]]:
        """The panels of a range of rows."""
        return read_ahead(lambda panel: self.load((source, panel)), plan.panels(rows, most))


def shelf(spaces: Sequence[Space], rows: int, panel_rows: int) -> dict[Any, Any] | None:
    """Room for a pass's threads to keep loaded panels, if all rows together are no more than one panel.

    Only dense product and norm screens qualify: the others keep scratch memory in their packed forms.
    """
    plain = all(not each.sparse and not each.given and (each.metric.p or 0) <= LARGEST_P for each in spaces)
    return {} if plain and rows <= panel_rows else None


def shelved(shelf: dict[Any, Any] | None, key: Any, load: Callable[[], _B]) -> _B:
    if shelf is None:
        return load()
    return shelf[key] if key in shelf else shelf.setdefault(key, load())


def read_ahead(load: Callable[[_A], _B], items: Sequence[_A]) -> Iterator[tuple[_A, _B]]:
    """Each item with what `load` gives for it, loading the next while the caller computes."""
    if not items:
        return
    with ThreadPoolExecutor(1, "dhub-read") as pool:
        loaded = [load(items[0])]
        for at, item in enumerate(items):
            upcoming = pool.submit(load, items[at + 1]) if at + 1 < len(items) else None
            yield item, loaded.pop()
            loaded += [upcoming.result()] if upcoming else []
