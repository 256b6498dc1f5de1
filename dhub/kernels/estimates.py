"""Distances within a stated error: a tight screen's where its bounds prove that, else the canonical ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels.compiler import helper, kernel
from dhub.kernels.memory import Pointer, Record, call, doubles, floats, ints, shift
from dhub.kernels.pair import SLACK, TILE, TILE_COLS, TILE_ROWS, take_roots, unit_of

#: The float32 values that `estimate` works in: two tiles, and a row each of columns and canonical distances.
BUFFER = 2 * TILE + 4 * TILE_COLS


@helper
def _bounds(pair: Record, row: int, column: int, lower: Pointer, upper: Pointer) -> None:
    call(pair.tile, (pair, row, column, lower))
    growth, of_right = np.float32(pair.growth - 1), shift(floats(pair.right.error), column)
    for i in range(TILE_ROWS):
        of_left, lows, highs = (
            floats(pair.left.error)[row + i],
            shift(lower, i * TILE_COLS),
            shift(upper, i * TILE_COLS),
        )
        for j in range(TILE_COLS):
            highs[j] = lows[j] + (abs(lows[j]) * growth + (of_left + of_right[j]))
    take_roots(pair, lower, TILE)
    take_roots(pair, upper, TILE)


@helper
def _is_close(low: Any, high: Any, widest: Any) -> bool:
    return (high - low) + abs(high) * np.float32(SLACK / 2) <= widest


@kernel
def estimate(pairs: np.ndarray, start: int, stop: int, tolerance: float, buffer: np.ndarray, out: np.ndarray) -> None:
    """All left rows against columns [start, stop), from a tile's edge. A value depends on its two rows alone."""
    pair, address = pairs[0], np.int64(buffer.ctypes.data)
    lower, upper = floats(address), floats(address + 4 * TILE)
    picks, exact = ints(address + 8 * TILE), doubles(address + 8 * TILE + 4 * TILE_COLS)
    half, widest = unit_of(pair) / 2, np.float32(min(2 * tolerance / unit_of(pair), 2.0**100))
    for column in range(start, stop, TILE_COLS):
        count = min(TILE_COLS, stop - column)
        for row in range(0, pair.left.count, TILE_ROWS):
            _bounds(pair, row, column, lower, upper)
            for i in range(min(TILE_ROWS, pair.left.count - row)):
                lows, highs = shift(lower, i * TILE_COLS), shift(upper, i * TILE_COLS)
                tile_row = shift(doubles(np.int64(out.ctypes.data)), (row + i) * out.shape[1] + column - start)
                close = True
                for j in range(count):
                    tile_row[j] = np.float64(lows[j] + highs[j]) * half
                    close &= _is_close(lows[j], highs[j], widest)
                if close:
                    continue
                doubtful = 0
                for j in range(count):
                    picks[doubtful] = column + j
                    doubtful += not _is_close(lows[j], highs[j], widest)
                call(pair.exact, (pair, pair.left, row + i, pair.right, picks, np.int64(doubtful), exact))
                for at in range(doubtful):
                    tile_row[picks[at] - column] = exact[at]
