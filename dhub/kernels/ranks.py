"""Lower bounds on how many points lie within a distance of a row, and the pairs whose bounds are least.

A row's sketch is a list of knots: at least grid[s] points have a key at or under knot s. The *level* of
a pair is the number of knots under its key, in the sketch of whichever of its two points has more.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels.compiler import helper, kernel
from dhub.kernels.memory import MASK_BITS, Pointer, call, floats, lowest_bit, shift, under_both
from dhub.kernels.pair import TILE_COLS, TILE_ROWS, fill_upper, first_bits

#: A candidate is its level shifted by this, plus its column.
LEVEL_SHIFT = 40
DIGITS = 4096


@kernel
def upper_keys(pairs: np.ndarray, row: int, buffer: np.ndarray, out: np.ndarray) -> None:
    """Upper bounds for the rows from `row` on, one per row of `out`, against the whole right panel."""
    pair, tile = pairs[0], floats(np.int64(buffer.ctypes.data))
    for column in range(0, pair.right.count, TILE_COLS):
        for start in range(0, len(out), TILE_ROWS):
            fill_upper(pair, row + start, column, tile)
            for i in range(min(TILE_ROWS, len(out) - start)):
                tile_row, keys = out[start + i, column : column + TILE_COLS], shift(tile, i * TILE_COLS)
                for j in range(len(tile_row)):
                    tile_row[j] = keys[j]


@kernel
def sort_rounded_up(lines: np.ndarray, spare: np.ndarray, places: np.ndarray) -> None:
    """Sort each row of non-negative float32, seen as uint32, after rounding it up to two digits of 12 bits.

    NumPy's sort takes several times as long, and longer per value as row grow.
    """
    low, high, drop, digit, mask = places[0], places[1], np.uint32(7), np.uint32(12), np.uint32(DIGITS - 1)
    for row in range(len(lines)):
        tile_row = lines[row]
        for at in range(DIGITS):
            low[at] = high[at] = 0
        for at in range(len(tile_row)):
            tile_row[at] = (tile_row[at] + np.uint32(127)) >> drop
        for key in tile_row:
            low[key & mask] += 1
            high[(key >> digit) & mask] += 1
        low_total = high_total = np.uint32(0)
        for at in range(DIGITS):
            low[at], low_total = low_total, np.uint32(low_total + low[at])
            high[at], high_total = high_total, np.uint32(high_total + high[at])
        for key in tile_row:
            place = low[key & mask]
            spare[place], low[key & mask] = key, place + 1
        for key in spare:
            place = high[(key >> digit) & mask]
            tile_row[place], high[(key >> digit) & mask] = key << drop, place + 1


@kernel
def merge_sorted(
    knots: np.ndarray,
    counts: np.ndarray,
    keys: np.ndarray,
    grid: np.ndarray,
    new_knots: np.ndarray,
    new_counts: np.ndarray,
) -> None:
    """Add sorted `keys` to sketches whose knots carry their own counts, keeping one knot per grid step.

    Counts keep their overshoot, so that many merges lose about as much as one.
    """
    for row in range(len(keys)):
        tile_row, old, taken, seen, knot = keys[row], 0, 0, 0, np.float32(-np.inf)
        for step in range(len(grid)):
            while seen + taken < grid[step]:
                needed = min(grid[step] - seen, len(tile_row))
                barrier = knots[row, old] if old < knots.shape[1] else np.float32(np.inf)
                if needed > taken and tile_row[needed - 1] <= barrier:
                    taken, knot = needed, tile_row[needed - 1]
                    continue
                while taken < needed and tile_row[taken] <= barrier:
                    taken += 1
                seen, knot, old = counts[row, old], barrier, old + 1
            new_knots[row, step], new_counts[row, step] = knot, seen + taken


@helper
def _knots_under(knots: Pointer, stride: int, count: int, key: Any) -> int:
    low = 0
    while count > 1:
        half = count // 2
        low += half if knots[(low + half - 1) * stride] < key else 0
        count -= half
    return low


@helper
def _replace_largest(heap: np.ndarray, entry: int) -> None:
    hole = 0
    while 2 * hole + 1 < len(heap):
        child = 2 * hole + 1
        child += child + 1 < len(heap) and heap[child + 1] > heap[child]
        if heap[child] <= entry:
            break
        heap[hole], hole = heap[child], child
    heap[hole] = entry


@kernel
def least_levels(
    pairs: np.ndarray,
    start: int,
    stop: int,
    numbers: np.ndarray,
    row_knots: np.ndarray,
    column_knots: np.ndarray,
    heap_starts: np.ndarray,
    heaps: np.ndarray,
    buffer: np.ndarray,
) -> None:
    """Offer columns [start, stop) to each row's max-heap, which takes only levels under its largest.

    `column_knots` is [tile][knot][column], so that one load tests a vector of pairs against a level.
    """
    pair, tile, size = pairs[0], floats(np.int64(buffer.ctypes.data)), row_knots.shape[1]
    of_left, of_right = floats(np.int64(row_knots.ctypes.data)), floats(np.int64(column_knots.ctypes.data))
    for column in range(start, stop, TILE_COLS):
        table = shift(of_right, (column - start) * size)
        for row in range(0, pair.left.count, TILE_ROWS):
            call(pair.tile, (pair, row, column, tile))
            for i in range(row, min(row + TILE_ROWS, pair.left.count)):
                heap = heaps[heap_starts[i] : heap_starts[i + 1]]
                for part in range(0, TILE_COLS, MASK_BITS):
                    keys, top = shift(tile, (i - row) * TILE_COLS + part), (heap[0] >> LEVEL_SHIFT) - 1
                    if top < 0:
                        break
                    hits = under_both(keys, shift(table, top * TILE_COLS + part), row_knots[i, top])
                    hits &= first_bits(stop - column - part)
                    while hits:
                        at = lowest_bit(hits)
                        hits &= hits - 1
                        level = max(
                            _knots_under(shift(of_left, i * size), 1, top + 1, keys[at]),
                            _knots_under(shift(table, part + at), TILE_COLS, top + 1, keys[at]),
                        )
                        if level < heap[0] >> LEVEL_SHIFT:
                            _replace_largest(heap, (level << LEVEL_SHIFT) + numbers[column + part + at])
