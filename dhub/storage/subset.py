"""Chosen rows of a source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dhub.arrays import Rows
from dhub.storage.source import SPAN_BYTES, Source

Selection = range | np.ndarray


def stack(parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    from scipy.sparse import vstack

    return vstack(parts, format="csr")


def numbers(rows: Selection) -> np.ndarray:
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows


def take(source: Source, rows: Selection, columns: range | None = None) -> Any:
    """Ascending `rows`, reading only the spans that hold them."""

    def read(start: int, stop: int) -> Any:
        return source.read_tile(start, stop, columns.start, columns.stop) if columns else source.read(start, stop)

    if isinstance(rows, range):
        return read(rows.start, rows.stop)
    parts = []
    for start, stop in source.spans(int(rows[0]), int(rows[-1]) + 1):
        if len(wanted := rows[np.searchsorted(rows, start) : np.searchsorted(rows, stop)]):
            parts.append(read(int(wanted[0]), int(wanted[-1]) + 1)[wanted - wanted[0]])
    return stack(parts)


class Subset(Source):
    """Ascending `rows` of a source, and for a distance matrix also `columns`."""

    def __init__(self, whole: Source, rows: np.ndarray, columns: np.ndarray | None = None) -> None:
        self._whole, self._rows, self._columns = whole, rows, columns
        self.name, self.dtype, self.read_overhead = whole.name, whole.dtype, whole.read_overhead
        self.shape = len(rows), whole.shape[1] if columns is None else len(columns)
        if whole.nnz is not None:
            self.nnz, self.max_row_nnz = whole.nnz * len(rows) // whole.shape[0], whole.max_row_nnz

    def stored_values(self, rows: np.ndarray) -> int:
        return self._whole.stored_values(self._rows[rows])

    def read(self, start: int, stop: int) -> Rows:
        if self._columns is None:
            return take(self._whole, self._rows[start:stop])
        return self.read_tile(start, stop, 0, self.shape[1])

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        if self._columns is None:
            return super().read_tile(start, stop, first_column, last_column)
        wanted = self._columns[first_column:last_column]
        covered = range(int(wanted[0]), int(wanted[-1]) + 1)
        # A few rows at a time, since the wanted columns may be few among those that lie between them.
        step = max(1, SPAN_BYTES // (len(covered) * self.dtype.itemsize))
        bands = (self._rows[top : min(top + step, stop)] for top in range(start, stop, step))
        return stack([take(self._whole, rows, covered)[:, wanted - covered.start] for rows in bands])


class Reordered(Source):
    """Row i is the whole's row `order[i]`. A distance matrix is `square`, and its columns move too."""

    def __init__(self, whole: Source, order: Source, square: bool = False) -> None:
        self._whole, self._order, self._square = whole, order, square
        self.name, self.shape, self.dtype = whole.name, (order.shape[0], whole.shape[1]), whole.dtype
        self.nnz, self.max_row_nnz, self.read_overhead = whole.nnz, whole.max_row_nnz, whole.read_overhead

    def _rows(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The whole's rows in ascending order, and the place of each wanted one among them."""
        return np.unique(take(self._order, range(start, stop)).reshape(-1), return_inverse=True)

    def stored_values(self, rows: np.ndarray) -> int:
        return self._whole.stored_values(take(self._order, rows).reshape(-1))

    def read(self, start: int, stop: int) -> Rows:
        if self._square:
            return self.read_tile(start, stop, 0, self.shape[1])
        rows, places = self._rows(start, stop)
        return take(self._whole, rows)[places]

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        (rows, down), (columns, across) = self._rows(start, stop), self._rows(first_column, last_column)
        return Subset(self._whole, rows, columns).read(0, len(rows))[np.ix_(down, across)]
