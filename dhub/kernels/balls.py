"""Exact counts of the witnesses in the union of two closed balls.

For a narrow strip of witnesses, each ball becomes a mask of those inside it, and a pair of balls counts the bits
of both. So a distance is computed once however many balls share its centre, and a ball once however many pairs
share it, which is what keeps data with many equal distances fast.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels.compiler import helper, kernel
from dhub.kernels.memory import (
    MASK_BITS,
    Pointer,
    Record,
    bits_of,
    call,
    count_bits,
    doubles,
    floats,
    ints,
    layout,
    longs,
    lowest_bit,
    shift,
    under,
)
from dhub.kernels.pair import SLACK, TILE, TILE_COLS, TILE_ROWS, TINY, first_bits, key_of, round_up
from dhub.kernels.recheck import UPPERS

#: The balls around row i of the left panel are those from `starts[i]` on, largest first. A witness on the surface
#: counts if its number is at most the ball's `lasts`. `margins` and `masks` have two values per ball, and `filled`
#: says for each centre how many of its masks may not be 0. `doubts` has room for the place and the undecided bits of
#: each of one centre's masks, and `recheck` is the address of closer bounds for those, or 0.
BALLS = layout("starts radii lasts margins masks filled doubts recheck")
#: The float32 values of scratch that `count_unions` needs.
SCRATCH = TILE + 10 * TILE_COLS
assert TILE_COLS == 2 * MASK_BITS


@kernel
def find_firsts(centres: np.ndarray, radii: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """For each ball, the first with its centre and radius. `table` holds −1, and is a power of two long."""
    for at in range(len(centres)):
        mixed = np.uint64(bits_of(radii[at]) + centres[at] * 0x2545F4914F6CDD1D) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(mixed >> np.uint64(32)) & (len(table) - 1)
        while table[slot] >= 0 and (centres[table[slot]] != centres[at] or radii[table[slot]] != radii[at]):
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = at
        out[at] = table[slot]


@kernel
def set_margins(pairs: np.ndarray, centres: np.ndarray, radii: np.ndarray, margins: np.ndarray) -> None:
    """A lower bound over the first is outside for sure; one under the second, after adding the errors, inside.

    A centre's first margins never rise, even where its radii are only roughly in order.
    """
    for at in range(len(radii) - 1, -1, -1):
        key = key_of(pairs[0], radii[at])
        margins[at, 0] = round_up(key)
        margins[at, 1] = min(key, 2.0**126) * (1 - 4 * SLACK) / pairs[0].growth - TINY
        if at + 1 < len(radii) and centres[at + 1] == centres[at]:
            margins[at, 0] = max(margins[at, 0], margins[at + 1, 0])


@helper
def _least(tile_row: Pointer, width: int) -> Any:
    # Non-negative floats order as their bits do, and an integer minimum vectorises.
    least = np.int32(2**31 - 1)
    for j in range(width):
        least = min(least, np.float32(tile_row[j]).view(np.int32))
    return np.int32(max(least, np.int32(0))).view(np.float32)


@helper
def _measure(pair: Record, measure: int, i: int, column: int, doubtful: Any, scratch: int) -> None:
    """Put the values that the callback `measure` gives for the `doubtful` witnesses at their places in two row."""
    lines, picks, out = doubles(scratch), ints(scratch + 16 * TILE_COLS), doubles(scratch + 20 * TILE_COLS)
    count = 0
    for half in range(2):
        mask = doubtful[half]
        while mask:
            picks[count], count, mask = column + half * MASK_BITS + lowest_bit(mask), count + 1, mask & (mask - 1)
    call(measure, (pair, pair.left, i, pair.right, picks, count, out))
    above = 0 if measure == pair.exact else UPPERS
    for at in range(count):
        lines[picks[at] - column], lines[TILE_COLS + picks[at] - column] = out[at], out[above + at]


@helper
def _decide(balls: Record, count: int, number: int, exact: bool, lines: Any) -> tuple[int, int]:
    """Take the doubts that lie outside out of the masks, and give those that the bounds in `lines` leave.

    `number` is that of the strip's first witness.
    """
    masks, low, high = longs(balls.masks), 0, 0
    for at in range(count):
        doubts = shift(longs(balls.doubts), 2 * at)
        place, mask, outside, remaining = doubts[0], doubts[1], 0, 0
        radius, last = doubles(balls.radii)[place >> 1], longs(balls.lasts)[place >> 1] - number
        while mask:
            bit, mask = lowest_bit(mask), mask & (mask - 1)
            j = (place & 1) * MASK_BITS + bit
            outside |= np.int64((lines[j] > radius) | (exact & (lines[j] == radius) & (j > last))) << bit
            remaining |= np.int64((lines[j] <= radius) & (lines[TILE_COLS + j] >= radius)) << bit
        masks[place] &= ~outside
        doubts[1] = remaining
        low, high = low | (0 if place & 1 else remaining), high | (remaining if place & 1 else 0)
    return low, high


@helper
def _fill_masks(pair: Record, balls: Record, i: int, column: int, first: int, lowers: Any, scratch: int) -> None:
    width, masks, margins = min(TILE_COLS, pair.right.count - column), longs(balls.masks), floats(balls.margins)
    start, stop, least = longs(balls.starts)[i], longs(balls.starts)[i + 1], _least(lowers, width)
    uppers, of_right, of_left = floats(scratch), shift(floats(pair.right.error), column), floats(pair.left.error)[i]
    for j in range(TILE_COLS if start < stop and least <= margins[2 * start] else 0):
        uppers[j] = lowers[j] + of_right[j]
    ball, count, doubts, low, high = start, 0, longs(balls.doubts), 0, 0
    present = first_bits(width), first_bits(width - MASK_BITS)
    while ball < stop and least <= margins[2 * ball]:
        outer, inner = margins[2 * ball], margins[2 * ball + 1] - of_left
        masks[2 * ball] = maybe = under(lowers, outer) & present[0]
        doubt = maybe & ~under(uppers, inner)
        doubts[2 * count], doubts[2 * count + 1] = 2 * ball, doubt
        count, low = count + (doubt != 0), low | doubt
        masks[2 * ball + 1] = maybe = under(shift(lowers, MASK_BITS), outer) & present[1]
        doubt = maybe & ~under(shift(uppers, MASK_BITS), inner)
        doubts[2 * count], doubts[2 * count + 1] = 2 * ball + 1, doubt
        ball, count, high = ball + 1, count + (doubt != 0), high | doubt
    for at in range(2 * ball, 2 * (start + ints(balls.filled)[i])):
        masks[at] = 0
    ints(balls.filled)[i] = ball - start
    for measure in (balls.recheck, pair.exact):
        if measure and low | high:
            _measure(pair, measure, i, column, (low, high), scratch)
            low, high = _decide(balls, count, first + column, measure == pair.exact, doubles(scratch))


@kernel
def count_unions(
    pairs: np.ndarray,
    start: int,
    stop: int,
    first: int,
    all_balls: np.ndarray,
    unions: np.ndarray,
    counts: np.ndarray,
    buffer: np.ndarray,
) -> None:
    """Add witnesses [start, stop) of the right panel, whose first row has number `first`, to the `counts`.

    `unions` has the two balls of each count.
    """
    pair, balls, address = pairs[0], all_balls[0], np.int64(buffer.ctypes.data)
    tile, masks = floats(address), longs(balls.masks)
    for column in range(start, stop, TILE_COLS):
        for row in range(0, pair.left.count, TILE_ROWS):
            call(pair.tile, (pair, row, column, tile))
            for i in range(row, min(row + TILE_ROWS, pair.left.count)):
                _fill_masks(pair, balls, i, column, first, shift(tile, (i - row) * TILE_COLS), address + 4 * TILE)
        for at in range(len(counts)):
            x, y = shift(masks, 2 * np.int64(unions[at, 0])), shift(masks, 2 * np.int64(unions[at, 1]))
            counts[at] += count_bits(x[0] | y[0]) + count_bits(x[1] | y[1])
