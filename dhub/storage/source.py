"""The contract between inputs and the engine: a matrix whose row ranges can be read in any process."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dhub.arrays import Rows

SPAN_BYTES = 2**22


def sparse_cuts(offsets: np.ndarray, values: int) -> list[int]:
    """Boundaries of row ranges that hold about so many values, and no more rows than that."""
    inner = np.searchsorted(offsets, np.arange(int(offsets[0]) + values, offsets[-1], values))
    return sorted({*range(0, len(offsets), values), *inner.tolist(), len(offsets) - 1})


class RowSizes(NamedTuple):
    """For each stretch of `step` sparse rows: its stored values, and those of its longest row."""

    step: int
    totals: np.ndarray
    longest: np.ndarray


class Source(ABC):
    """A 2-D matrix with random access to rows. Small when pickled, and safe to read from many threads."""

    #: What messages call it: a path without credentials, or "the array".
    name: str
    shape: tuple[int, int]
    #: A native-endian bool, integer or float type.
    dtype: np.dtype
    #: Stored values if `read` gives sparse rows, else None.
    nnz: int | None = None
    #: The most stored values in any one row, if sparse.
    max_row_nnz: int = 0
    #: Reads that start and stop at multiples of this waste nothing.
    chunk_rows: int = 1
    #: The most memory that one `read` holds beside its result, such as a decoded chunk.
    read_overhead: int = 0
    #: False if other processes cannot open it, so that a cluster needs a staged copy.
    shared: bool = True
    #: Where a sparse source's values lie, once validation has counted them.
    row_sizes: RowSizes | None = None

    @property
    def row_bytes(self) -> int:
        """The mean stored size of a row."""
        if self.nnz is None:
            return self.shape[1] * self.dtype.itemsize
        return 8 + self.nnz * (self.dtype.itemsize + 4) // self.shape[0]

    @property
    def longest_row_bytes(self) -> int:
        """The most memory that a row takes."""
        return self.row_bytes if self.nnz is None else 8 + self.max_row_nnz * (self.dtype.itemsize + 8)

    def offsets(self, start: int, stop: int) -> np.ndarray:
        """The running count of values before each of some sparse rows and after the last, or one that rises faster."""
        return np.arange(start, stop + 1) * self.max_row_nnz

    def stored_values(self, rows: np.ndarray) -> int:
        """At most how many values some distinct rows hold."""
        if self.row_sizes is None:
            return len(rows) * (self.shape[1] if self.nnz is None else self.max_row_nnz)
        step, totals, longest = self.row_sizes
        return int(np.minimum(np.bincount(rows // step, minlength=len(totals)) * longest, totals).sum())

    @abstractmethod
    def read(self, start: int, stop: int) -> Rows:
        """Rows [start, stop), which the caller must not change. Sparse rows have sorted, unique indices."""

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        """Dense rows [start, stop), columns [first_column, last_column): a tile of a distance matrix."""
        tile = np.empty((stop - start, last_column - first_column), self.dtype)
        for first, last in self.spans(start, stop):
            tile[first - start : last - start] = self.read(first, last)[:, first_column:last_column]
        return tile

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Cut rows [start, stop) into reads of about SPAN_BYTES."""
        if self.nnz is not None:
            values = SPAN_BYTES // (3 * self.dtype.itemsize)
            for top in range(start, stop, values):
                edges = sparse_cuts(self.offsets(top, min(top + values, stop)), values)
                yield from pairwise(top + edge for edge in edges)
            return
        step = max(1, SPAN_BYTES // self.row_bytes)
        step -= step % self.chunk_rows if step > self.chunk_rows else 0
        for first in range(start - start % step, stop, step):
            yield max(first, start), min(first + step, stop)

    def missing_chunks(self) -> int:
        """How many chunks are absent from storage and so read as a fill value."""
        return 0
