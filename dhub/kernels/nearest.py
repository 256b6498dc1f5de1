"""The top-k fold: screen tiles against each row's k-th value, and decide the survivors canonically.

Survivors wait in a buffer. When it fills, their upper bounds lower the row's threshold. If that frees too
little, and at the end, the most promising are decided first, which discards most of the others unseen.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels import rescale
from dhub.kernels.compiler import helper, inlined, kernel
from dhub.kernels.lists import LISTS, NEAREST, offer, offer_copies, settle, worst
from dhub.kernels.memory import (
    MASK_BITS,
    Pointer,
    Record,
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
from dhub.kernels.splits import cut_for, keep_under

#: One side of a sweep. Its panel has one row per group of copies; `starts` delimits each group's
#: `members` (rows of `lists`) and their `numbers` (indices in the corpus).
TOP_K = layout(
    "starts members numbers copies thresholds waiting keys others capacity batch "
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
def _set_threshold(pair: Record, queries: Record, i: int) -> float:
    """The worst value that the lists of row i's copies hold."""
    value, primary = -np.inf, -np.inf if queries.lists.rule == NEAREST else np.inf
    for at in range(longs(queries.starts)[i], longs(queries.starts)[i + 1]):
        entry = worst(queries.lists, longs(queries.members)[at])
        value, primary = max(value, entry[0]), max(primary, entry[1])
    threshold = rescale.threshold(pair, queries.statistics, value, primary)
    floats(queries.thresholds)[i] = (
        floats(queries.thresholds)[i] if floats(queries.thresholds)[i] < threshold else threshold
    )
    return value


@helper
def _narrow(pair: Record, a: Record, queries: Record, i: int, b: Record) -> None:
    """Lower row i's threshold to an upper bound on k of its waiting pairs, and one more in case it is itself."""
    keys, others = shift(floats(queries.keys), i * queries.capacity), shift(ints(queries.others), i * queries.capacity)
    growth, own, wanted = np.float32(pair.growth - 1 + SLACK), floats(a.error)[i], queries.lists.k + 1
    for at in range(queries.capacity):
        upper = keys[at] + abs(keys[at]) * growth + (own + floats(b.error)[others[at]])
        floats(queries.uppers)[at] = upper if upper == upper else np.float32(np.inf)
    threshold = min(
        floats(queries.thresholds)[i], round_up(cut_for(queries.uppers, queries.capacity, wanted, wanted + wanted // 4))
    )
    floats(queries.thresholds)[i], ints(queries.waiting)[i] = (
        threshold,
        keep_under(keys, others, queries.capacity, threshold),
    )


@helper
def _keep_hopeful(queries: Record, i: int, corpus: Record, count: int, kth_value: float) -> int:
    """Keep the picks whose distance, or lower bound on it, gives a value no worse than `kth_value`."""
    picks, distances, values, kept = ints(queries.picks), doubles(queries.distances), doubles(queries.values), 0
    for at in range(count):
        value = rescale.value(queries.statistics, i, corpus.statistics, np.int64(picks[at]), distances[at])
        picks[kept], distances[kept], values[kept] = picks[at], distances[at], value
        kept += not value > kth_value
    return kept


@helper
def _offer_picks(
    pair: Record, a: Record, queries: Record, i: int, b: Record, corpus: Record, count: int, kth_value: float
) -> None:
    picks, distances, offered = ints(queries.picks), doubles(queries.distances), count
    if queries.recheck and kth_value < np.inf and queries.gain >= 0:
        call(queries.recheck, (pair, a, i, b, picks, count, distances))
        hopeful = _keep_hopeful(queries, i, corpus, count, kth_value)
        queries.wasted, count = queries.wasted + (count - hopeful), hopeful
    if not count:
        return
    first, last = longs(queries.starts)[i], longs(queries.starts)[i + 1]
    for at in range(0, min(queries.lists.k, 128), 8):
        place = longs(queries.members)[first] * queries.lists.k + at
        prefetch(queries.lists.entries.values + 8 * place)
        prefetch(queries.lists.entries.indices + 4 * place)
    call(pair.exact, (pair, a, i, b, picks, count, distances))
    hopeful = _keep_hopeful(queries, i, corpus, count, kth_value)
    queries.wasted += CANONICAL_COST * (count - hopeful)
    # A recheck pays only while it would discard enough.
    queries.gain = max(min(queries.gain + CANONICAL_COST * (offered - hopeful) - offered, _MEMORY), -_MEMORY)
    for member in range(first, last):
        row = longs(queries.members)[member]
        for at in range(hopeful):
            value = doubles(queries.values)[at]
            if corpus.copies:
                start, stop = longs(corpus.starts)[picks[at]], longs(corpus.starts)[picks[at] + 1]
                offer_copies(
                    queries.lists, row, value, distances[at], shift(longs(corpus.numbers), start), stop - start
                )
            else:
                offer(queries.lists, row, value, distances[at], longs(corpus.numbers)[picks[at]])
        settle(queries.lists, row)


@helper
def _decide(pair: Record, a: Record, queries: Record, i: int, b: Record, corpus: Record, leave: int) -> None:
    """Decide row i's waiting pairs, most promising first, until at most `leave` still wait."""
    if leave and queries.narrows:
        _narrow(pair, a, queries, i, b)
    address, others = queries.keys + 4 * i * queries.capacity, shift(ints(queries.others), i * queries.capacity)
    keys, picks, count = floats(address), ints(queries.picks), np.int64(ints(queries.waiting)[i])
    kth_value = _set_threshold(pair, queries, i) if count > leave else np.inf
    while count > leave:
        # A full list's k-th value falls as the batch enters, and about half of the batch would not stay.
        batch, picked, kept = (
            queries.batch if kth_value == np.inf else max(queries.batch // 2, min(queries.batch, 32)),
            0,
            0,
        )
        cut = cut_for(address, count, batch - batch // 8, batch)
        for at in range(count):
            key, other = keys[at], others[at]
            pick = (key <= cut) & (picked < batch)
            picks[picked], keys[kept], others[kept] = other, key, other
            picked, kept = picked + pick, kept + (not pick)
        _offer_picks(pair, a, queries, i, b, corpus, picked, kth_value)
        kth_value = _set_threshold(pair, queries, i)
        count = keep_under(keys, others, kept, floats(queries.thresholds)[i])
    ints(queries.waiting)[i] = count


@helper
def _wait(queries: Record, i: int, key: Any, j: int) -> bool:
    """Add a survivor to row i's buffer, and say whether that filled it."""
    count = ints(queries.waiting)[i]
    floats(queries.keys)[i * queries.capacity + count], ints(queries.others)[i * queries.capacity + count] = key, j
    ints(queries.waiting)[i] = count + 1
    return count + 1 == queries.capacity


@inlined
def wait_or_decide(
    pair: Record, a: Record, queries: Record, i: int, b: Record, corpus: Record, j: int, key: Any
) -> None:
    """Let a pair wait if its bound reaches row i's threshold, and make room if that fills the row's buffer."""
    if key <= floats(queries.thresholds)[i] and _wait(queries, i, key, j):
        _decide(pair, a, queries, i, b, corpus, queries.capacity * 5 // 8)


@helper
def passing(
    pair: Record, left: Record, right: Record, mode: int, row: int, column: int, tile: Pointer, places: Pointer
) -> int:
    """List the places in a tile whose bounds reach either row's threshold."""
    count, rows = 0, min(row + TILE_ROWS, pair.left.count)
    for start in range(column, min(column + TILE_COLS, pair.right.count), MASK_BITS):
        valid, thresholds = first_bits(pair.right.count - start), shift(floats(right.thresholds), start)
        for i in range(row, rows):
            first = (i - row) * TILE_COLS + start - column
            survivors = under_either(shift(tile, first), thresholds, floats(left.thresholds)[i]) & valid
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
    pair: Record,
    left: Record,
    right: Record,
    mode: int,
    row: int,
    column: int,
    tile: Pointer,
    places: Pointer,
    count: int,
) -> None:
    for at in range(count):
        key, i, j = tile[places[at]], row + places[at] // TILE_COLS, column + places[at] % TILE_COLS
        wait_or_decide(pair, pair.left, left, i, pair.right, right, j, key)
        if mode != DIAGONAL or i != j:
            wait_or_decide(pair, pair.right, right, j, pair.left, left, i, key)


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
    """Fold columns [start, stop) into one top-k state per metric, and count the pairs that passed their tile.

    `sieves` has no records, or one to fill the tiles in the pair's stead and one per metric to refine what passes.
    `buffer` starts with room for a tile's places.
    A call for no columns comes first, and sets the thresholds. One-way, the right ones stay NaN.
    States without lists only count.
    """
    pair, places, passed = pairs[0], ints(np.int64(buffer.ctypes.data)), 0
    first, tile, folds = (
        sieves[0] if len(sieves) else pair,
        floats(np.int64(buffer.ctypes.data) + 4 * PLACES),
        lefts[0].capacity,
    )
    if stop == 0 and folds:
        for metric_index in range(len(pairs)):
            for i in range(pair.left.count):
                _set_threshold(pairs[metric_index], lefts[metric_index], i)
            for j in range(pair.right.count if mode == BOTH_WAYS else 0):
                _set_threshold(pairs[metric_index], rights[metric_index], j)
    for column in range(start, stop, TILE_COLS):
        rescale.index_columns(rights[0].statistics, column, min(TILE_COLS, stop - column))
        for row in range(0, min(column + TILE_COLS, stop) if mode == DIAGONAL else pair.left.count, TILE_ROWS):
            call(first.tile, (first, row, column, tile))
            rescale.bound_tile(pair, lefts[0].statistics, row, rights[0].statistics, column, tile)
            loose = len(sieves) > 0
            for metric_index in range(len(pairs)):
                each, left, right, keys = (
                    pairs[metric_index],
                    lefts[metric_index],
                    rights[metric_index],
                    shift(tile, pairs[metric_index].metric_index * TILE),
                )
                count = passing(each, left, right, mode, row, column, keys, places)
                passed += count
                if count and folds:
                    if loose:
                        loose = count < _MOST_REFINED
                        if loose:
                            call(
                                sieves[1 + metric_index].tile,
                                (sieves[1 + metric_index], row, column, places, count, tile),
                            )
                        else:
                            call(pair.tile, (pair, row, column, tile))
                        rescale.bound_tile(pair, left.statistics, row, right.statistics, column, tile)
                    _admit(each, left, right, mode, row, column, keys, places, count)
    if stop == pair.right.count and folds:
        for metric_index in range(len(pairs)):
            each = pairs[metric_index]
            for i in range(pair.left.count):
                _decide(each, each.left, lefts[metric_index], i, each.right, rights[metric_index], np.int64(0))
            for j in range(pair.right.count if mode == BOTH_WAYS else 0):
                _decide(each, each.right, rights[metric_index], j, each.left, lefts[metric_index], np.int64(0))
    return passed
