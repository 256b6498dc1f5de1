"""The top-k fold: screen tiles against each row's k-th value, and decide the survivors canonically.

Survivors wait in a buffer. When it fills, the most promising are decided first, which lowers the
row's limit and so discards most of the others unseen.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels import rescale
from dhub.kernels.compiler import helper, kernel
from dhub.kernels.lists import LISTS, NEAREST, offer, worst_value
from dhub.kernels.memory import (
    MASK_BITS,
    call,
    doubles,
    floats,
    ints,
    layout,
    longs,
    lowest_bit,
    shift,
    under_either,
)
from dhub.kernels.pair import TILE, TILE_COLS, TILE_ROWS, first_bits

#: One side of a sweep. Its panel has one row per group of copies; `starts` delimits each group's
#: `members` (rows of `lists`) and their `numbers` (indices in the corpus).
SEEKER = layout(
    "starts members numbers limits waiting keys others capacity batch picks distances wasted",
    lists=LISTS,
    statistics=rescale.STATISTICS,
)
#: Whether only the left rows collect neighbours, or both sides, or both of a panel paired with itself.
ONE_WAY, BOTH_WAYS, DIAGONAL = range(3)


@helper
def _set_limit(pair: Any, mine: Any, i: int) -> float:
    lists, worst, primary = mine.lists, -np.inf, -np.inf
    for at in range(longs(mine.starts)[i], longs(mine.starts)[i + 1]):
        row = longs(mine.members)[at]
        worst = max(worst, worst_value(lists, row))
        primary = max(primary, doubles(lists.primaries)[row * lists.k] if lists.rule == NEAREST else np.inf)
    floats(mine.limits)[i] = rescale.limit(pair, mine.statistics, worst, primary)
    return worst


@helper
def _count_under(keys: Any, count: int, cut: Any) -> int:
    under = np.int32(0)
    for at in range(count):
        under = np.int32(under + (keys[at] <= cut))
    return under


@helper
def _cut_for(keys: Any, count: int, wanted: int) -> Any:
    """A key with about `wanted` keys at or under it, by bisection."""
    if count <= wanted:
        return np.float32(np.inf)
    low = high = keys[0]
    for at in range(count):
        low, high = min(low, keys[at]), max(high, keys[at])
    for _ in range(16):
        middle = np.float32(0.5) * low + np.float32(0.5) * high
        under = _count_under(keys, count, middle)
        if under < wanted - wanted // 8:
            low = middle
        elif under <= wanted:
            return middle
        else:
            high = middle
    return high


@helper
def _decide(pair: Any, a: Any, mine: Any, i: int, b: Any, theirs: Any, leave: int) -> None:
    """Decide row i's waiting pairs, most promising first, until at most `leave` still wait."""
    keys, others = shift(floats(mine.keys), i * mine.capacity), shift(ints(mine.others), i * mine.capacity)
    picks, distances, count = ints(mine.picks), doubles(mine.distances), np.int64(ints(mine.waiting)[i])
    first, last = longs(mine.starts)[i], longs(mine.starts)[i + 1]
    worst = _set_limit(pair, mine, i)
    while count > leave:
        cut, batch, picked, kept = _cut_for(keys, count, mine.batch), mine.batch, 0, 0
        for at in range(count):
            key, other = keys[at], others[at]
            pick = (key <= cut) & (picked < batch)
            picks[picked], keys[kept], others[kept] = other, key, other
            picked, kept = picked + pick, kept + (not pick)
        call(pair.exact, (pair, a, i, b, picks, picked, distances))
        for at in range(picked):
            j = np.int64(picks[at])
            value = rescale.value(mine.statistics, i, theirs.statistics, j, distances[at])
            if value > worst:
                mine.wasted += 1
                continue
            start, stop = longs(theirs.starts)[j], longs(theirs.starts)[j + 1]
            for member in range(first, last):
                row = longs(mine.members)[member]
                offer(mine.lists, row, value, distances[at], shift(longs(theirs.numbers), start), stop - start)
        worst, count = _set_limit(pair, mine, i), 0
        limit = floats(mine.limits)[i]
        for at in range(kept):
            key = keys[at]
            keys[count], others[count] = key, others[at]
            count += key <= limit
    ints(mine.waiting)[i] = count


@helper
def _wait(mine: Any, i: int, key: Any, j: int) -> bool:
    """Add a survivor to row i's buffer, and say whether that filled it."""
    count = ints(mine.waiting)[i]
    floats(mine.keys)[i * mine.capacity + count], ints(mine.others)[i * mine.capacity + count] = key, j
    ints(mine.waiting)[i] = count + 1
    return count + 1 == mine.capacity


@helper
def _scan(pair: Any, left: Any, right: Any, mode: int, row: int, column: int, tile: Any) -> None:
    row_limits, column_limits = floats(left.limits), floats(right.limits)
    rows = min(row + TILE_ROWS, pair.left.count)
    for start in range(column, min(column + TILE_COLS, pair.right.count), MASK_BITS):
        valid, limits = first_bits(pair.right.count - start), shift(column_limits, start)
        for i in range(row, rows):
            keys = shift(tile, (i - row) * TILE_COLS + start - column)
            survivors = under_either(keys, limits, row_limits[i]) & valid
            if survivors and mode == DIAGONAL:
                survivors &= ~first_bits(i - start)
            while survivors:
                at = lowest_bit(survivors)
                survivors &= survivors - 1
                key, j = keys[at], start + at
                if key <= row_limits[i] and _wait(left, i, key, j):
                    _decide(pair, pair.left, left, i, pair.right, right, left.capacity // 2)
                if key <= limits[at] and (mode != DIAGONAL or i != j) and _wait(right, j, key, i):
                    _decide(pair, pair.right, right, j, pair.left, left, right.capacity // 2)


@kernel
def sweep(
    pairs: np.ndarray,
    lefts: np.ndarray,
    rights: np.ndarray,
    mode: int,
    start: int,
    stop: int,
    buffer: np.ndarray,
) -> None:
    """Fold columns [start, stop) into one seeker per plane. One-way, the right limits stay NaN."""
    pair, tile = pairs[0], floats(np.int64(buffer.ctypes.data))
    if start == 0:
        for plane in range(len(pairs)):
            for i in range(pair.left.count):
                _set_limit(pairs[plane], lefts[plane], i)
            for j in range(pair.right.count if mode == BOTH_WAYS else 0):
                _set_limit(pairs[plane], rights[plane], j)
    for column in range(start, stop, TILE_COLS):
        rescale.index_columns(rights[0].statistics, column, min(TILE_COLS, stop - column))
        for row in range(0, min(column + TILE_COLS, stop) if mode == DIAGONAL else pair.left.count, TILE_ROWS):
            call(pair.tile, (pair, row, column, tile))
            if lefts[0].statistics.kind != rescale.PLAIN:
                rescale.bound_tile(pair, lefts[0].statistics, row, rights[0].statistics, column, tile)
            for plane in range(len(pairs)):
                keys = shift(tile, pairs[plane].plane * TILE)
                _scan(pairs[plane], lefts[plane], rights[plane], mode, row, column, keys)
    if stop == pair.right.count:
        for plane in range(len(pairs)):
            each = pairs[plane]
            for i in range(pair.left.count):
                _decide(each, each.left, lefts[plane], i, each.right, rights[plane], np.int64(0))
            for j in range(pair.right.count if mode == BOTH_WAYS else 0):
                _decide(each, each.right, rights[plane], j, each.left, lefts[plane], np.int64(0))
