"""Per-row values that are computed as they are read."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dhub.storage.source import Source


class Scaled(Source):
    """One column of a source, times `factor` plus `offset`. A `flat` one has no second axis, for a result's store."""

    def __init__(self, source: Source, factor: float, offset: float = 0, column: int = 0, flat: bool = False) -> None:
        self._source, self._factor, self._offset, self._column = source, factor, offset, column
        self.name, self.dtype = source.name, np.dtype(np.float64)
        self.shape = (source.shape[0], 1)[: 2 - flat]  # type: ignore[assignment]

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        return self._source.spans(start, stop)

    def read(self, start: int, stop: int) -> np.ndarray:
        values = self._source.read(start, stop)[:, self._column] * self._factor + self._offset
        return values.reshape(-1, *self.shape[1:])


class Zeros(Source):
    def __init__(self, rows: int) -> None:
        self.name, self.shape, self.dtype = "zeros", (rows, 1), np.dtype(np.float64)

    def read(self, start: int, stop: int) -> np.ndarray:
        return np.zeros((stop - start, 1))
