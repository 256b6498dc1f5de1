"""A precomputed matrix without the rounding that formulas such as 1 − U @ U.T leave around 0."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dhub.arrays import Rows
from dhub.engine.validation import Data
from dhub.storage.source import Source

#: Shares of the largest value. In float32, a Euclidean distance from dot products is off by the root of the error.
_ON_DIAGONAL, _BELOW_ZERO = 2e-3, 1e-6


class _Rounded(Source):
    def __init__(self, data: Data, square: bool) -> None:
        source = self._source = data.source
        self._magnitude, self._square = data.magnitude, square
        self.name, self.shape, self.dtype, self.shared = source.name, source.shape, source.dtype, source.shared
        self.chunk_rows, self.read_overhead = source.chunk_rows, source.read_overhead

    def read(self, start: int, stop: int) -> Rows:
        return self.read_tile(start, min(stop, self.shape[0]), 0, self.shape[1])

    def read_tile(self, start: int, stop: int, first_column: int, last_column: int) -> np.ndarray:
        tile = self._source.read_tile(start, stop, first_column, last_column)
        own = np.arange(max(start, first_column), min(stop, last_column) if self._square else 0)
        diagonal = (own - start, own - first_column)
        if not tile[diagonal].any() and tile.min(initial=0) >= 0:
            return tile
        tile = np.where((tile < 0) & (tile >= -_BELOW_ZERO * self._magnitude), 0, tile)
        tile[diagonal] = np.where(abs(tile[diagonal]) <= _ON_DIAGONAL * self._magnitude, 0, tile[diagonal])
        return tile


def without_rounding(data: Data, square: bool) -> Data:
    """A plain search only orders the values, and does without this."""
    return replace(data, source=_Rounded(data, square)) if data.source.dtype.kind == "f" else data
