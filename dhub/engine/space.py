"""Where a pass's distances come from: stored rows under a metric, and what it costs to hold them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from dhub.arrays import Rows
from dhub.engine.costs import PanelCost
from dhub.engine.grid import SHORTEST_PANEL
from dhub.folds.slices import check_stop
from dhub.metrics.base import Accuracy
from dhub.metrics.frame import Frame
from dhub.metrics.metric import Metric
from dhub.metrics.points import Points, working_type
from dhub.storage.source import SPAN_BYTES, Source
from dhub.storage.subset import Selection, Subset, numbers, stack, take

if TYPE_CHECKING:
    from dhub.engine.validation import Data

#: Sparse rows with a larger share of non-zeros are faster as dense panels.
_DENSE_FROM = 0.05
#: A sparse value as float64 with its index.
_NONZERO_BYTES = 16
#: A row's number, hash and group.
_ROW_BYTES = 100
#: A tile of a distance matrix as read, as joined, and as float64.
_PRECOMPUTED_PAIR_BYTES = 24
#: Setting up a meeting, and the rows that a screen's trial packs for it.
_MEETING_NANOSECONDS, _TRIAL_ROWS = 5e5, 400


@dataclass(frozen=True)
class PrecomputedRows:
    """Rows of a distance matrix, which are read only once their columns are known."""

    parts: Sequence[tuple[Source, Selection]]


Loaded = Points | PrecomputedRows


@dataclass(frozen=True)
class Space:
    metric: Metric
    frame: Frame
    dtype: np.dtype
    sparse: bool
    #: Values per row that cost time.
    width: float
    #: The most bytes of a row as it is read, and the most values of a sparse one.
    stored_bytes: int
    longest_row: int
    #: Memory that reading needs beside.
    overhead: int
    #: Validation's few rows of the first input, for pilots. They do not travel with tasks.
    sample: np.ndarray = field(compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"sample": self.sample[:0]}

    @classmethod
    def of(cls, metric: Metric, *inputs: Data) -> Space:
        sources, features = [data.source for data in inputs], inputs[0].source.shape[1]
        cells = [math.prod(source.shape) for source in sources]
        # Over all inputs, or a few heavy queries would make a whole corpus dense.
        density = sum(size if s.nnz is None else s.nnz for s, size in zip(sources, cells, strict=True)) / sum(cells)
        sparse = density < _DENSE_FROM
        dtype = np.dtype(np.float64) if sparse else working_type(*(source.dtype for source in sources))
        width = 0 if metric.precomputed else density * features if sparse else features
        stored = max(s.row_bytes if s.nnz is None else s.max_row_nnz * (s.dtype.itemsize + 8) for s in sources)
        spans = min(SPAN_BYTES, max(source.row_bytes * source.shape[0] for source in sources))
        overhead = max(source.read_overhead for source in sources) + spans
        frame = Frame.of(metric, max(data.magnitude for data in inputs), inputs[0].sample, sparse)
        longest = max(features if s.nnz is None else s.max_row_nnz for s in sources)
        return cls(metric, frame, dtype, sparse, width, stored, longest, overhead, inputs[0].sample)

    @property
    def usual_values(self) -> float:
        """What a sparse panel's rows may hold on average. A heavier panel is cut further."""
        return min(self.longest_row, 1.5 * self.width + 8)

    def nanoseconds(self, accuracy: Accuracy) -> float:
        """The rough cost of a pair."""
        return self.metric.pair_nanoseconds(self.width, self.sparse, accuracy)

    def panel_cost(self, accuracy: Accuracy, lean: bool) -> PanelCost:
        metric, accuracy = self.metric, "canonical" if lean else accuracy
        count, size = self.usual_values if self.sparse else self.width, self.dtype.itemsize
        form = {"sparse": self.sparse, "lean": accuracy == "canonical"}
        values = count * (_NONZERO_BYTES if self.sparse else size) + _ROW_BYTES
        # A read is converted, and then copied without its repeated rows.
        ahead = values + max(values, 0 if self.sparse or metric.precomputed else self.stored_bytes)
        ahead += metric.packed_bytes(count, size, sparse=False, lean=True)
        left, held = (values + metric.packed_bytes(count, size, **form, left_only=only) for only in (True, False))
        fixed: float = 2 * metric.fixed_bytes(count, size, **form)
        if self.sparse:
            fixed += 3 * SHORTEST_PANEL * held * self.longest_row / max(count, 1)
        return PanelCost(
            lean,
            max(left, ahead),
            held,
            ahead,
            fixed,
            reading_bytes=self.overhead,
            pair_bytes=_PRECOMPUTED_PAIR_BYTES if metric.precomputed else 0,
            pair_nanoseconds=self.nanoseconds(accuracy),
            load_nanoseconds=300 + self.width * (30 if self.sparse else 6),
            meeting_nanoseconds=_MEETING_NANOSECONDS + (0 if form["lean"] else 6 * self.width * _TRIAL_ROWS),
            shareable=not self.sparse and not metric.precomputed,
            most_rows=2**30 // int(self.usual_values + 1),
            sparse=self.sparse,
        )

    def read(self, source: Source, rows: Selection) -> Rows:
        """Rows in this space's storage form and number type."""
        check_stop()
        values = take(source, rows)
        if self.sparse:
            from scipy.sparse import csr_array

            return csr_array(values.astype(np.float64))
        return np.ascontiguousarray(values if source.nnz is None else values.toarray(), self.dtype)

    def load(self, *parts: tuple[Source, Selection], lean: bool = False) -> Loaded:
        """One panel's points from the ascending rows of one or more sources."""
        parts = tuple(part for part in parts if len(part[1]))
        if self.metric.precomputed:
            return PrecomputedRows(parts)
        return self.metric.points(stack([self.read(*part) for part in parts]), lean=lean)

    def meet(self, left: Loaded, right: Loaded) -> tuple[Points, Points]:
        if not isinstance(left, PrecomputedRows) or not isinstance(right, PrecomputedRows):
            return left, right  # type: ignore[return-value]
        check_stop()
        wanted = right.parts[0][1]
        columns = range(int(wanted[0]), int(wanted[-1]) + 1)
        if len(columns) == len(wanted):
            block = stack([take(source, rows, columns) for source, rows in left.parts])
        else:
            block = stack(
                [Subset(source, numbers(rows), numbers(wanted)).read(0, len(rows)) for source, rows in left.parts]
            )
        return self.metric.points(np.ascontiguousarray(block, np.float64)), self.metric.points(
            np.empty((len(wanted), 0))
        )
