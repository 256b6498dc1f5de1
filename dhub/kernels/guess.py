"""Guess, from some of a panel, each row's threshold in all of it. Nothing rests on the guess being right."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba import types

from dhub.kernels import rescale
from dhub.kernels.compiler import LANES, BaseContext, Intrinsic, Signature, TypingContext, intrinsic, kernel
from dhub.kernels.memory import call, floats, shift
from dhub.kernels.pair import TILE, TILE_COLS, TILE_ROWS
from dhub.kernels.splits import cut_for
from dhub.kernels.vectors import F32, Memory, splat

#: Where between its bounds a key is taken to lie: past the middle, so that a guess clears ties.
_PLACE = 0.55


@intrinsic
def _keep_least(
    typing: TypingContext, least: types.Type, keys: types.Type, errors: types.Type, own: types.Type
) -> Intrinsic:
    """For one row of a tile. The compiler would use masked stores, which are slow."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        of_left = splat(builder, args[3], LANES)
        for at in range(0, TILE_COLS, LANES):
            kept, key, of_right = (Memory(builder, each, F32) + at for each in args[:3])
            kept.store((key.load(LANES) + of_right.load(LANES) + of_left).min(kept.load(LANES)))
        return context.get_dummy_value()

    return types.void(least, keys, errors, types.float32), emit


@kernel
def guess_thresholds(
    pairs: np.ndarray,
    statistics: np.ndarray,
    rank: int,
    reach: int,
    start: int,
    stop: int,
    buffer: np.ndarray,
    out: np.ndarray,
) -> None:
    """For rows [start, stop), about their key of this rank among the `reach` columns around their own number.

    `buffer` holds a tile, a row, and one or more tiles of slots. The columns take turns at a row's slots, and the
    least key in each stands for the rest.
    """
    pair, address, place = pairs[0], np.int64(buffer.ctypes.data), np.float32(_PLACE)
    tile, errors, slots = floats(address), floats(address + 4 * TILE), address + 4 * (TILE + TILE_COLS)
    width, plain = (len(buffer) // TILE - 1) * TILE_COLS, not statistics[0].value
    last = pair.right.count - reach + TILE_COLS - 1
    for row in range(start, stop, TILE_ROWS):
        for at in range(TILE_ROWS * width):
            floats(slots)[at] = np.inf
        first = max(min(row + (TILE_ROWS + TILE_COLS - reach) // 2, last), 0) // TILE_COLS * TILE_COLS
        for column in range(first, min(first + reach, pair.right.count), TILE_COLS):
            call(pair.tile, (pair, row, column, tile))
            of_left, of_right = shift(floats(pair.left.error), row), shift(floats(pair.right.error), column)
            if not plain:
                for i in range(TILE_ROWS):
                    own, keys = of_left[i], shift(tile, i * TILE_COLS)
                    for j in range(TILE_COLS):
                        keys[j] += place * (own + of_right[j])
                rescale.bound_tile(pair, statistics[0], row, statistics[1], column, tile)
            for j in range(TILE_COLS):
                errors[j] = place * of_right[j] if plain else np.float32(0)
            for j in range(pair.right.count - column, TILE_COLS):
                errors[j] = np.inf
            least = shift(floats(slots), column % width)
            for i in range(TILE_ROWS):
                own = place * of_left[i] if plain else np.float32(0)
                _keep_least(shift(least, i * width), shift(tile, i * TILE_COLS), errors, own)
        for i in range(min(TILE_ROWS, stop - row)):
            out[row + i] = cut_for(slots + 4 * i * width, width, rank, max(rank + rank // 8, 3))
