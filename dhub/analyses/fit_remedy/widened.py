"""Vectors with a column or two more, whose inner product ranks as a remedy does. docs/definitions.md derives them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from dhub.errors import InputError
from dhub.storage.results import StoredResult
from dhub.storage.source import Source

#: Each further copy of a row scores a few float32 roundings less, so that an index orders copies as dhub does.
_NUDGE = 2.0**-22


def _unit(rows: np.ndarray) -> np.ndarray:
    # By the largest value first, whose square may not fit.
    for order in (np.inf, 2):
        lengths = np.linalg.norm(rows, order, axis=1, keepdims=True)
        rows /= np.where(lengths > 0, lengths, 1)
    return rows


class _Widened(Source):
    def __init__(self, rows: Source, angular: bool, query_columns: Sequence[float], owner: object) -> None:
        """`owner` keeps a staged copy of the rows alive."""
        self._rows, self._angular, self._query_columns, self._owner = rows, angular, query_columns, owner
        self.name, self.dtype, self.shared = rows.name, np.dtype(np.float32), rows.shared
        self.shape = rows.shape[0], rows.shape[1] + len(query_columns)
        self.chunk_rows = rows.chunk_rows if rows.nnz is None else 1

    @abstractmethod
    def _extend(self, rows: np.ndarray, start: int) -> np.ndarray:
        """The further columns. It may change `rows`."""

    def read(self, start: int, stop: int) -> np.ndarray:
        stored, width = self._rows.read(start, stop), self._rows.shape[1]
        vectors, step = np.empty((stop - start, self.shape[1]), np.float32), max(1, 2**17 // width)
        for at in range(0, len(vectors), step):
            part = stored[at : at + step]
            rows = np.array(part if isinstance(part, np.ndarray) else part.toarray(), np.float64)
            with np.errstate(over="ignore"):
                vectors[at : at + step, width:] = self._extend(_unit(rows) if self._angular else rows, start + at)
                vectors[at : at + step, :width] = rows
        if not np.isfinite(vectors).all():
            raise InputError(f"The values of {self.name} are too large for an index's float32. Rescale them.")
        return vectors


class QueryVectors(_Widened):
    def _extend(self, rows: np.ndarray, start: int) -> np.ndarray:
        return np.array(self._query_columns)


class CorpusVectors(_Widened):
    def __init__(
        self, rows: Source, angular: bool, query_columns: Sequence[float], owner: object, remedy: StoredResult
    ) -> None:
        super().__init__(rows, angular, query_columns, owner)
        values = remedy.array("bias") or remedy.array("scale")
        assert values
        self._values, self._is_bias, self._copies = values, bool(remedy.array("bias")), remedy.array("earlier_copies")
        total, least, most = 0.0, np.inf, -np.inf
        for start in range(0, values.shape[0], values.chunk_rows):
            part = self._read_values(start, min(start + values.chunk_rows, values.shape[0]))
            total, least, most = total + part.sum(), min(least, part.min()), max(most, part.max())
        self._middle = total / values.shape[0]
        factors, offsets = self._terms(np.array([least, most]))
        self._squared_length = float((factors**2 + offsets**2).max())

    def _read_values(self, start: int, stop: int) -> np.ndarray:
        values = self._values.read(start, stop)
        return values if self._is_bias else np.sqrt(values)

    def _terms(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row's score is its factor times the similarity, plus its offset. Both stay near those of plain search."""
        if self._is_bias:
            return np.ones_like(values), (self._middle - values) / self._query_columns[0]
        return self._middle / values, 1 - self._middle / values

    def _extend(self, rows: np.ndarray, start: int) -> np.ndarray:
        factors, offsets = self._terms(self._read_values(start, start + len(rows)))
        if self._copies:
            offsets -= self._copies.read(start, start + len(rows)) * _NUDGE * factors * np.linalg.norm(rows, axis=1)
        if not self._angular:
            return offsets[:, None]
        rows *= factors[:, None]
        # Rows of one length suit cosine and Euclidean indexes too, and long ones would be the hubs of a graph index.
        lacking = self._squared_length - offsets**2 - np.einsum("ij,ij->i", rows, rows)
        return np.column_stack([offsets, np.sqrt(np.maximum(lacking, 0))])
