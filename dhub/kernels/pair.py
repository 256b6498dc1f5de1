"""What a fold sees of two panels of rows: a fast `tile` of bounds and an `exact` canonical distance.

A tile holds, for TILE_ROWS × TILE_COLS pairs, a float32 lower bound on the pair's *key*,
(distance × gain) ** power. A tight screen also promises
key ≤ bound × growth + left.error[i] + right.error[j].
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from numba import types

from dhub.kernels.compiler import helper
from dhub.kernels.memory import MASK_BITS, Pointer, Record, call, floats, layout, shift

TILE_ROWS, TILE_COLS = 48, 128
TILE = TILE_ROWS * TILE_COLS
#: `exact` works in batches of this many, and may write that far past its count.
BATCH = 8
#: Covers a few float32 roundings.
SLACK = 2.0**-20
TINY = 2.0**-120
HUGE = 2.0**127

SIDE = layout("count rows starts features squares means operand buckets terms pitch error")
PAIR = layout("tile exact metric_index width depth", "p gain power shrink growth absolute_error", left=SIDE, right=SIDE)

_PAIR, _SIDE = numba.from_dtype(PAIR), numba.from_dtype(SIDE)
#: (pair, first row, first column, out)
TILE_SIGNATURE = types.void(_PAIR, types.int64, types.int64, types.CPointer(types.float32))
#: (pair, one side, its row, the other side, its rows, their count, out)
EXACT_SIGNATURE = types.void(
    _PAIR, _SIDE, types.int64, _SIDE, types.CPointer(types.int32), types.int64, types.CPointer(types.float64)
)


@helper
def key_of(pair: Record, distance: float) -> float:
    scaled = distance * pair.gain
    if pair.power == 1:
        return scaled
    return scaled * scaled if pair.power == 2 else scaled**pair.power


@helper
def round_up(key: float) -> Any:
    return np.float32(key + abs(key) * SLACK + TINY)


@helper
def unit_of(pair: Record) -> float:
    """The distance that `take_roots` writes as 1."""
    return 1 / (pair.gain * pair.shrink)


@helper
def take_roots(pair: Record, keys: Pointer, count: int) -> None:
    """Turn keys into distances, in a unit that keeps them inside float32's range. NaN stays NaN."""
    zero = np.float32(0)
    if pair.power == 2:
        for at in range(count):
            keys[at] = np.sqrt(zero if keys[at] < zero else keys[at])
    elif pair.power != 1:
        for at in range(count):
            key = np.float64(zero if keys[at] < zero else keys[at])
            keys[at] = min(key ** (1 / pair.power) * pair.shrink, HUGE) if key == key else key


@helper
def first_bits(count: int) -> int:
    """A mask of the first `count` of 64 columns."""
    return -1 if count >= MASK_BITS else (1 << max(count, 0)) - 1


@helper
def fill_upper(pair: Record, row: int, column: int, tile: Pointer) -> None:
    call(pair.tile, (pair, row, column, tile))
    growth, of_right = np.float32(pair.growth * (1 + SLACK) - 1), shift(floats(pair.right.error), column)
    for i in range(TILE_ROWS):
        of_left, keys = floats(pair.left.error)[row + i], shift(tile, i * TILE_COLS)
        for j in range(TILE_COLS):
            keys[j] += abs(keys[j]) * growth + (of_left + of_right[j])
