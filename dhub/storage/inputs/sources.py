"""Sources over memory and over other sources."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage.inputs.checks import matrix_shape, number_type
from dhub.storage.source import Source


def is_sparse(value: Any) -> bool:
    """Whether it is a SciPy sparse matrix, without importing SciPy."""
    return hasattr(value, "tocsr")


def canonical_csr(matrix: Any) -> Any:
    """A CSR array with sorted, unique indices. The caller's matrix stays as it is."""
    from scipy.sparse import csr_array

    rows = csr_array(matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


class ArraySource(Source):
    """A dense or sparse matrix in this process's memory."""

    shared = False

    def __init__(self, array: Any, name: str = "the array") -> None:
        self.name = name
        sparse = is_sparse(array)
        if not sparse:
            array = _as_array(array, name)
        self.shape = matrix_shape(name, array.shape, sparse=sparse)
        self.dtype = number_type(name, array.dtype)
        self._array = canonical_csr(array) if sparse else array.reshape(self.shape)
        if sparse:
            self.nnz = int(self._array.nnz)
            self.max_row_nnz = int(np.diff(self._array.indptr).max())

    def read(self, start: int, stop: int) -> Rows:
        rows = self._array[start:stop]
        return np.ascontiguousarray(rows, self.dtype) if self.nnz is None else rows

    def offsets(self, start: int, stop: int) -> np.ndarray:
        return self._array.indptr[start : stop + 1]

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        return np.ascontiguousarray(self._array[start:stop, first_column:last_column], self.dtype)


def _as_array(value: Any, name: str) -> np.ndarray:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InputError(f"{name} has a masked value in row {np.argwhere(value.mask)[0][0]:,}.")
    try:
        array = np.asarray(value)
        if array.dtype == object and array.ndim:  # such as a pandas Series of vectors
            value = array.tolist()
            array = np.asarray(value)
    except ValueError as error:
        lengths = [len(row) if hasattr(row, "__len__") else 1 for row in value]
        row = next((row for row, length in enumerate(lengths) if length != lengths[0]), None)
        if row is None:
            raise InputError(f"{name} is not a matrix: {error}") from error
        raise InputError(
            f"{name} is ragged: row {row:,} has {lengths[row]:,} values and row 0 has {lengths[0]:,}."
        ) from error
    if array.dtype == object and not array.ndim:
        raise InputError(f"{name} must be a path, an array or a table, not {type(value).__name__}.")
    if array.dtype == object and len(missing := np.argwhere(np.equal(array, np.array(None)))):
        raise InputError(f"{name} has a missing value in row {missing[0][0]:,}.")
    return array


class SlicedSource(Source):
    """A range of another source's rows."""

    def __init__(self, whole: Source, start: int, stop: int) -> None:
        self._whole, self._start = whole, start
        self.name = f"{whole.name}[{start}:{stop}]"
        self.shape = matrix_shape(self.name, (stop - start, whole.shape[1]), sparse=whole.nnz is not None)
        self.dtype, self.shared, self.read_overhead = whole.dtype, whole.shared, whole.read_overhead
        self.chunk_rows = whole.chunk_rows if start % whole.chunk_rows == 0 else 1
        if whole.nnz is not None:
            parts: Iterator[Any] = (whole.read(*span) for span in whole.spans(start, stop))
            counts = np.concatenate([np.diff(part.indptr) for part in parts])
            self.nnz, self.max_row_nnz = int(counts.sum()), int(counts.max())

    def read(self, start: int, stop: int) -> Rows:
        return self._whole.read(self._start + start, self._start + min(stop, self.shape[0]))

    def offsets(self, start: int, stop: int) -> np.ndarray:
        return self._whole.offsets(self._start + start, self._start + stop)

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        return self._whole.read_tile(self._start + start, self._start + stop, first_column, last_column)

    def missing_chunks(self) -> int:
        return self._whole.missing_chunks()


class StackedSource(Source):
    """Dense shards of equal width, one below the other."""

    def __init__(self, parts: Sequence[Source], name: str) -> None:
        self.name, self._parts = name, list(parts)
        self._starts = [0, *accumulate(part.shape[0] for part in parts)]
        self.shape = (self._starts[-1], parts[0].shape[1])
        self.dtype = np.result_type(*{part.dtype for part in parts})
        self.shared = all(part.shared for part in parts)
        self._step = max(max(part.chunk_rows for part in parts), 2**22 // self.row_bytes, 1)
        self.read_overhead = self._step * self.row_bytes + max(part.read_overhead for part in parts)

    def read(self, start: int, stop: int) -> Rows:
        return self.read_tile(start, min(stop, self.shape[0]), 0, self.shape[1])

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        rows = np.empty((stop - start, last_column - first_column), self.dtype)
        at = start
        while at < stop:
            index = bisect_right(self._starts, at) - 1
            first = self._starts[index]
            end = min(stop, self._starts[index + 1], at + self._step - (at - first) % self._step)
            rows[at - start : end - start] = self._parts[index].read_tile(
                at - first, end - first, first_column, last_column
            )
            at = end
        return rows

    def missing_chunks(self) -> int:
        return sum(part.missing_chunks() for part in self._parts)


def blocks_of(rows: Source | Iterator[Rows], block_bytes: int) -> Iterator[Rows]:
    """All rows in order, in blocks of about `block_bytes`."""
    if not isinstance(rows, Source):
        yield from rows
        return
    step = max(1, block_bytes // rows.longest_row_bytes)
    if rows.chunk_rows <= 8 * step:  # whole chunks, where they fit, are decoded only once
        step = max(1, step // rows.chunk_rows) * rows.chunk_rows
    else:
        step *= 8
    for start in range(0, rows.shape[0], step):
        yield rows.read(start, min(start + step, rows.shape[0]))
