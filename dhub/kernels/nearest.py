"""The top-k fold: screen tiles against each row's k-th value, and decide the survivors canonically.

Survivors wait in a buffer. When it fills, their upper bounds lower the row's limit. If that frees too
little, and at the end, the most promising are decided first, which discards most of the others unseen.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels import rescale
from dhub.kernels.compiler import helper, kernel
from dhub.kernels.cuts import cut_for, keep_under
from dhub.kernels.lists import LISTS, NEAREST, offer, offer_copies, settle, worst
from dhub.kernels.memory import (
    MASK_BITS,
    call,
    doubles,
    floats,
    ints,
    layout,
    longs,
    lowest_bit,
    prefetch,
    shift,
    under_either,
)
from dhub.kernels.pair import SLACK, TILE, TILE_COLS, TILE_ROWS, first_bits, round_up

#: One side of a sweep. Its panel has one row per group of copies; `starts` delimits each group's
#: `members` (rows of `lists`) and their `numbers` (indices in the corpus).
SEEKER = layout(
    "starts members numbers copies limits waiting keys others capacity batch "
    "picks distances values uppers narrows recheck gain wasted",
    lists=LISTS,
    statistics=rescale.STATISTICS,
)
#: Whether only the left rows collect neighbours, or both sides, or both of a panel paired with itself.
ONE_WAY, BOTH_WAYS, DIAGONAL = range(3)
#: What a canonical distance adds to `wasted`, where a recheck adds 1.
CANONICAL_COST = 3
#: Words for the places of a tile, and one spare, that leave the tile after them aligned.
PLACES = TILE + 16
#: With so many pairs past the sieve, the whole tile is cheaper than each by itself.
_MOST_REFINED = TILE // 7
_LAST_BIT = -(2**63)
#: How far the record of a recheck's gains may swing.
_MEMORY = 1024


@helper
def _set_limit(pair: Any, mine: Any, i: int) -> float:
    """The worst value that the lists of row i's copies hold."""
    value, primary = -np.inf, -np.inf if mine.lists.rule == NEAREST else np.inf
    for at in range(longs(mine.starts)[i], longs(mine.starts)[i + 1]):
        entry = worst(mine.lists, longs(mine.members)[at])
        value, primary = max(value, entry[0]), max(primary, entry[1])
    limit = rescale.threshold(pair, mine.statistics, value, primary)
    floats(mine.limits)[i] = floats(mine.limits)[i] if floats(mine.limits)[i] < limit else limit
    return value


@helper
def _narrow(pair: Any, a: Any, mine: Any, i: int, b: Any) -> None:
    """Lower row i's limit to an upper bound on k of its waiting pairs, and one more in case it is itself."""
    keys, others = shift(floats(mine.keys), i * mine.capacity), shift(ints(mine.others), i * mine.capacity)
    growth, own, wanted = np.float32(pair.growth - 1 + SLACK), floats(a.error)[i], mine.lists.k + 1
    for at in range(mine.capacity):
        upper = keys[at] + abs(keys[at]) * growth + (own + floats(b.error)[others[at]])
        floats(mine.uppers)[at] = upper if upper == upper else np.float32(np.inf)
    limit = min(floats(mine.limits)[i], round_up(cut_for(mine.uppers, mine.capacity, wanted, wanted + wanted // 4)))
    floats(mine.limits)[i], ints(mine.waiting)[i] = limit, keep_under(keys, others, mine.capacity, limit)


@helper
def _keep_hopeful(mine: Any, i: int, theirs: Any, count: int, bar: float) -> int:
    """Keep the picks whose distance, or lower bound on it, gives a value no worse than `bar`."""
    picks, distances, values, kept = ints(mine.picks), doubles(mine.distances), doubles(mine.values), 0
    for at in range(count):
        value = rescale.value(mine.statistics, i, theirs.statistics, np.int64(picks[at]), distances[at])
        picks[kept], distances[kept], values[kept] = picks[at], distances[at], value
        kept += not value > bar
    return kept


@helper
def _offer_picks(pair: Any, a: Any, mine: Any, i: int, b: Any, theirs: Any, count: int, bar: float) -> None:
    picks, distances, offered = ints(mine.picks), doubles(mine.distances), count
    if mine.recheck and bar < np.inf and mine.gain >= 0:
        call(mine.recheck, (pair, a, i, b, picks, count, distances))
        hopeful = _keep_hopeful(mine, i, theirs, count, bar)
        mine.wasted, count = mine.wasted + (count - hopeful), hopeful
    if not count:
        return
    first, last = longs(mine.starts)[i], longs(mine.starts)[i + 1]
    for at in range(0, min(mine.lists.k, 128), 8):
        place = longs(mine.members)[first] * mine.lists.k + at
        prefetch(mine.lists.entries.values + 8 * place)
        prefetch(mine.lists.entries.indices + 4 * place)
    call(pair.exact, (pair, a, i, b, picks, count, distances))
    hopeful = _keep_hopeful(mine, i, theirs, count, bar)
    mine.wasted += CANONICAL_COST * (count - hopeful)
    # A recheck pays only while it would discard enough.
    mine.gain = max(min(mine.gain + CANONICAL_COST * (offered - hopeful) - offered, _MEMORY), -_MEMORY)
    for member in range(first, last):
        row = longs(mine.members)[member]
        for at in range(hopeful):
            value = doubles(mine.values)[at]
            if theirs.copies:
                start, stop = longs(theirs.starts)[picks[at]], longs(theirs.starts)[picks[at] + 1]
                offer_copies(mine.lists, row, value, distances[at], shift(longs(theirs.numbers), start), stop - start)
            else:
                offer(mine.lists, row, value, distances[at], longs(theirs.numbers)[picks[at]])
        settle(mine.lists, row)


@helper
def _decide(pair: Any, a: Any, mine: Any, i: int, b: Any, theirs: Any, leave: int) -> None:
    """Decide row i's waiting pairs, most promising first, until at most `leave` still wait."""
    if leave and mine.narrows:
        _narrow(pair, a, mine, i, b)
    address, others = mine.keys + 4 * i * mine.capacity, shift(ints(mine.others), i * mine.capacity)
    keys, picks, count = floats(address), ints(mine.picks), np.int64(ints(mine.waiting)[i])
    bar = _set_limit(pair, mine, i) if count > leave else np.inf
    while count > leave:
        # A full list's k-th value falls as the batch enters, and about half of the batch would not stay.
        batch, picked, kept = mine.batch if bar == np.inf else max(mine.batch // 2, min(mine.batch, 32)), 0, 0
        cut = cut_for(address, count, batch - batch // 8, batch)
        for at in range(count):
            key, other = keys[at], others[at]
            pick = (key <= cut) & (picked < batch)
            picks[picked], keys[kept], others[kept] = other, key, other
            picked, kept = picked + pick, kept + (not pick)
        _offer_picks(pair, a, mine, i, b, theirs, picked, bar)
        bar = _set_limit(pair, mine, i)
        count = keep_under(keys, others, kept, floats(mine.limits)[i])
    ints(mine.waiting)[i] = count


@helper
def _wait(mine: Any, i: int, key: Any, j: int) -> bool:
    """Add a survivor to row i's buffer, and say whether that filled it."""
    count = ints(mine.waiting)[i]
    floats(mine.keys)[i * mine.capacity + count], ints(mine.others)[i * mine.capacity + count] = key, j
    ints(mine.waiting)[i] = count + 1
    return count + 1 == mine.capacity


@helper
def _passing(pair: Any, left: Any, right: Any, mode: int, row: int, column: int, tile: Any, places: Any) -> int:
    """List the places in a tile whose bounds reach either row's limit."""
    count, rows = 0, min(row + TILE_ROWS, pair.left.count)
    for start in range(column, min(column + TILE_COLS, pair.right.count), MASK_BITS):
        valid, limits = first_bits(pair.right.count - start), shift(floats(right.limits), start)
        for i in range(row, rows):
            first = (i - row) * TILE_COLS + start - column
            survivors = under_either(shift(tile, first), limits, floats(left.limits)[i]) & valid
            if mode == DIAGONAL:
                survivors &= ~first_bits(i - start)
            # Most masks have no bit or one, and a branch on which it is would often be mispredicted.
            places[count], count = first + lowest_bit(survivors | _LAST_BIT), count + (survivors != 0)
            survivors &= survivors - 1
            while survivors:
                places[count], count = first + lowest_bit(survivors), count + 1
                survivors &= survivors - 1
    return count


@helper
def _admit(
    pair: Any, left: Any, right: Any, mode: int, row: int, column: int, tile: Any, places: Any, count: int
) -> None:
    for at in range(count):
        key, i, j = tile[places[at]], row + places[at] // TILE_COLS, column + places[at] % TILE_COLS
        if key <= floats(left.limits)[i] and _wait(left, i, key, j):
            _decide(pair, pair.left, left, i, pair.right, right, left.capacity * 5 // 8)
        if key <= floats(right.limits)[j] and (mode != DIAGONAL or i != j) and _wait(right, j, key, i):
            _decide(pair, pair.right, right, j, pair.left, left, right.capacity * 5 // 8)


@kernel
def sweep(
    pairs: np.ndarray,
    sieves: np.ndarray,
    lefts: np.ndarray,
    rights: np.ndarray,
    mode: int,
    start: int,
    stop: int,
    buffer: np.ndarray,
) -> int:
    """Fold columns [start, stop) into one seeker per plane, and count the pairs that passed their tile.

    `sieves` has no records, or one to fill the tiles in the pair's stead and one per plane to refine what passes.
    `buffer` starts with room for a tile's places.
    A call for no columns comes first, and sets the limits. One-way, the right ones stay NaN. Seekers without lists
    only count.
    """
    pair, places, passed = pairs[0], ints(np.int64(buffer.ctypes.data)), 0
    first, tile, folds = (
        sieves[0] if len(sieves) else pair,
        floats(np.int64(buffer.ctypes.data) + 4 * PLACES),
        lefts[0].capacity,
    )
    if stop == 0 and folds:
        for plane in range(len(pairs)):
            for i in range(pair.left.count):
                _set_limit(pairs[plane], lefts[plane], i)
            for j in range(pair.right.count if mode == BOTH_WAYS else 0):
                _set_limit(pairs[plane], rights[plane], j)
    for column in range(start, stop, TILE_COLS):
        rescale.index_columns(rights[0].statistics, column, min(TILE_COLS, stop - column))
        for row in range(0, min(column + TILE_COLS, stop) if mode == DIAGONAL else pair.left.count, TILE_ROWS):
            call(first.tile, (first, row, column, tile))
            rescale.bound_tile(pair, lefts[0].statistics, row, rights[0].statistics, column, tile)
            loose = len(sieves) > 0
            for plane in range(len(pairs)):
                each, left, right, keys = (
                    pairs[plane],
                    lefts[plane],
                    rights[plane],
                    shift(tile, pairs[plane].plane * TILE),
                )
                count = _passing(each, left, right, mode, row, column, keys, places)
                passed += count
                if count and folds:
                    if loose:
                        loose = count < _MOST_REFINED
                        if loose:
                            call(sieves[1 + plane].tile, (sieves[1 + plane], row, column, places, count, tile))
                        else:
                            call(pair.tile, (pair, row, column, tile))
                        rescale.bound_tile(pair, left.statistics, row, right.statistics, column, tile)
                    _admit(each, left, right, mode, row, column, keys, places, count)
    if stop == pair.right.count and folds:
        for plane in range(len(pairs)):
            each = pairs[plane]
            for i in range(pair.left.count):
                _decide(each, each.left, lefts[plane], i, each.right, rights[plane], np.int64(0))
            for j in range(pair.right.count if mode == BOTH_WAYS else 0):
                _decide(each, each.right, rights[plane], j, each.left, lefts[plane], np.int64(0))
    return passed
