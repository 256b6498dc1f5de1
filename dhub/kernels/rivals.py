"""For mutual proximity's later rounds: each row's nearest columns among those under its ceiling level."""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels.compiler import helper, kernel
from dhub.kernels.memory import (
    MASK_BITS,
    Record,
    call,
    doubles,
    floats,
    ints,
    layout,
    longs,
    lowest_bit,
    shift,
    under_both,
)
from dhub.kernels.pair import TILE, TILE_COLS, TILE_ROWS, first_bits, key_of, round_up

#: Per row: its last open level in `tops` and its own knot there in `thresholds`; a max-heap of `width` in `radii` and
#: `entries` with its `free` places; and in `spilled` how many points did not fit but lie as far as its farthest.
#: Per column: its `numbers`, and the `sizes` of the group of copies that it stands for.
RIVALS = layout("width tops thresholds radii entries free spilled numbers sizes")
#: An entry is its column's number shifted by this, plus the size of its group.
SIZE_BITS = 31
NOBODY = 2**62


@helper
def _sink(radii: Any, entries: Record, width: int, hole: int, radius: float, entry: int) -> None:
    while 2 * hole + 1 < width:
        child, other = 2 * hole + 1, min(2 * hole + 2, width - 1)
        child = other if (radii[other], entries[other]) > (radii[child], entries[child]) else child
        if (radii[child], entries[child]) <= (radius, entry):
            break
        radii[hole], entries[hole], hole = radii[child], entries[child], child
    radii[hole], entries[hole] = radius, entry


@helper
def _offer(rivals: Record, i: int, radius: float, entry: int) -> None:
    radii, entries = shift(doubles(rivals.radii), i * rivals.width), shift(longs(rivals.entries), i * rivals.width)
    free, lost = shift(longs(rivals.free), i), (radius, entry)
    if free[0]:
        # Filled from the leaves up, it is a heap as soon as it is full.
        free[0] -= 1
        _sink(radii, entries, rivals.width, free[0], radius, entry)
        return
    if lost < (radii[0], entries[0]):
        lost = radii[0], entries[0]
        _sink(radii, entries, rivals.width, free[0], radius, entry)
        if radii[0] < lost[0]:
            longs(rivals.spilled)[i] = 0
    if lost[0] == radii[0]:
        longs(rivals.spilled)[i] += lost[1] & (2**SIZE_BITS - 1)


@kernel
def nearest_rivals(
    pairs: np.ndarray, start: int, stop: int, states: np.ndarray, column_knots: np.ndarray, buffer: np.ndarray
) -> None:
    """Offer one tile's columns, [start, stop). `column_knots` is [knot][column], and `buffer` holds two tiles."""
    pair, rivals, address = pairs[0], states[0], np.int64(buffer.ctypes.data)
    tile, picks, out = floats(address), ints(address + 4 * TILE), doubles(address + 6 * TILE)
    table = floats(np.int64(column_knots.ctypes.data))
    for row in range(0, pair.left.count, TILE_ROWS):
        call(pair.tile, (pair, row, start, tile))
        for i in range(row, min(row + TILE_ROWS, pair.left.count)):
            keys, of_right = shift(tile, (i - row) * TILE_COLS), shift(table, longs(rivals.tops)[i] * TILE_COLS)
            threshold = min(
                floats(rivals.thresholds)[i], round_up(key_of(pair, doubles(rivals.radii)[i * rivals.width]))
            )
            count = 0
            for part in range(0, TILE_COLS, MASK_BITS):
                hits = under_both(shift(keys, part), shift(of_right, part), threshold) & first_bits(stop - start - part)
                while hits:
                    picks[count], count, hits = start + part + lowest_bit(hits), count + 1, hits & (hits - 1)
            if count:
                call(pair.exact, (pair, pair.left, i, pair.right, picks, count, out))
            for at in range(count):
                entry = (longs(rivals.numbers)[picks[at]] << SIZE_BITS) + longs(rivals.sizes)[picks[at]]
                _offer(rivals, i, out[at], entry)
