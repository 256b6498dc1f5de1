"""Vectors with a column or two more, whose inner product ranks as a remedy does. docs/definitions.md derives them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dhub.checks import whole_number
from dhub.errors import InputError
from dhub.storage.results import StoredResult
from dhub.storage.source import Source

#: Each further copy of a row scores a few float32 roundings less, so that an index orders copies as dhub does.
_NUDGE = 2.0**-22
_WIDEST = 2**20


def _unit(rows: np.ndarray) -> np.ndarray:
    # By the largest value first, whose square may not fit.
    for order in (np.inf, 2):
        lengths = np.linalg.norm(rows, order, axis=1, keepdims=True)
        rows /= np.where(lengths > 0, lengths, 1)
    return rows


def check_width(width: object, least: int) -> int:
    if (columns := whole_number("width", width, most=_WIDEST)) < least:
        raise InputError(f"width={columns:,} is below the {least:,} columns that the vectors have. It only adds zeros.")
    return columns


class PaddedVectors(Source):
    """Vectors with zeros up to `width`. `owner` keeps a staged copy of the rows alive."""

    def __init__(self, vectors: Source, width: int | None, owner: object) -> None:
        self._vectors, self._owner = vectors, owner
        self.name, self.dtype, self.shared = vectors.name, vectors.dtype, vectors.shared
        self.shape = vectors.shape[0], vectors.shape[1] if width is None else check_width(width, vectors.shape[1])
        self.chunk_rows = vectors.chunk_rows

    def read(self, start: int, stop: int) -> np.ndarray:
        vectors = self._vectors.read(start, stop)
        return np.pad(vectors, ((0, 0), (0, lacking))) if (lacking := self.shape[1] - vectors.shape[1]) else vectors


class _Widened(Source):
    def __init__(self, rows: Source, angular: bool, query_columns: Sequence[float]) -> None:
        self._rows, self._angular, self._query_columns = rows, angular, query_columns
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


@dataclass(frozen=True)
class Calibration:
    """What the vectors of one index share. The rows that were fitted set it, and later ones keep it."""

    is_bias: bool
    query_column: float
    #: The mean, least and largest bias, or root of a scale.
    middle: float
    least: float
    most: float

    @classmethod
    def of(cls, remedy: StoredResult) -> Calibration:
        if "calibration" in remedy.summary:
            return cls(**remedy.summary["calibration"])
        is_bias = remedy.array("bias") is not None
        values = remedy.array("bias" if is_bias else "scale")
        assert values
        total, least, most = 0.0, np.inf, -np.inf
        for span in values.spans(0, values.shape[0]):
            part = values.read(*span) if is_bias else np.sqrt(values.read(*span))
            total, least, most = total + part.sum(), min(least, part.min()), max(most, part.max())
        return cls(is_bias, remedy.summary["query_columns"][0], total / values.shape[0], least, most)

    def terms(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row's score is its factor times the similarity, plus its offset. Both stay near those of plain search."""
        if self.is_bias:
            return np.ones_like(values), (self.middle - values) / self.query_column
        return self.middle / values, 1 - self.middle / values

    @property
    def squared_length(self) -> float:
        factors, offsets = self.terms(np.array([self.least, self.most]))
        return float((factors**2 + offsets**2).max())


class CorpusVectors(_Widened):
    def __init__(self, rows: Source, remedy: StoredResult, values: Source, copies: Source | None) -> None:
        """For each row, `values` has its bias or scale, and `copies` how many equal rows stand before it."""
        super().__init__(rows, remedy.summary["metric"] == "cosine", remedy.summary["query_columns"])
        self._values, self._copies, self._calibration = values, copies, Calibration.of(remedy)

    def _extend(self, rows: np.ndarray, start: int) -> np.ndarray:
        values = self._values.read(start, start + len(rows)).reshape(-1)
        factors, offsets = self._calibration.terms(values if self._calibration.is_bias else np.sqrt(values))
        if self._copies:
            offsets -= self._copies.read(start, start + len(rows)) * _NUDGE * factors * np.linalg.norm(rows, axis=1)
        if not self._angular:
            return offsets[:, None]
        rows *= factors[:, None]
        # Rows of one length suit cosine and Euclidean indexes too, and long ones would be the hubs of a graph index.
        lacking = self._calibration.squared_length - offsets**2 - np.einsum("ij,ij->i", rows, rows)
        return np.column_stack([offsets, np.sqrt(np.maximum(lacking, 0))])
