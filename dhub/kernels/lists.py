"""Each row's k best neighbours, best first, in a total order, so that arrival order never matters.

Offers to one row gather in a short queue, which `settle` sorts and merges in. That has few branches
to mispredict, where a heap has one per level. An entry offered again changes nothing.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels.compiler import helper, kernel
from dhub.kernels.memory import Pointer, Record, doubles, ints, layout, longs, shift

TIE_RULES = ("nearest", "index", "random", "hash")
NEAREST, INDEX, RANDOM, HASH = range(4)
#: An empty slot's index, which loses every tie.
NOBODY = np.iinfo(np.int32).max
#: So many entries are sorted by counting their ranks, and a queue has room for no fewer.
RUN = 128
#: The values that a hash's 30 leading bits take.
_BANDS = 2**30

#: Where the values are the primary distances, both are one array.
ENTRIES = layout("values primaries indices")
#: `ids` are the rows' numbers. With `skip_self`, a row's own number never enters its list.
#: `keys` are what is hashed of each row to break ties, and `corpus_keys` of each index, or 0 for the index itself.
#: `spare` holds the queue and the queue in order, with `room` entries each,
#: and the part of a list that a merge rewrites.
LISTS = layout("k room ids keys corpus_keys skip_self rule seed queued places marks", entries=ENTRIES, spare=ENTRIES)


@helper
def mix(word: Any) -> Any:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@helper
def _salt(lists: Record, row: int) -> Any:
    return mix(mix(np.uint64(lists.seed) + np.uint64(0x9E3779B97F4A7C15)) + np.uint64(longs(lists.keys)[row]))


@helper
def _is_hashed(lists: Record) -> bool:
    return lists.rule >= RANDOM


@helper
def _hash(lists: Record, salt: Any, index: int) -> Any:
    return mix(salt + np.uint64(longs(lists.corpus_keys)[index] if lists.corpus_keys else np.int64(index)))


@helper
def _wins_tie(lists: Record, row: int, first: tuple, second: tuple) -> bool:
    if lists.rule in (NEAREST, HASH) and first[1] != second[1]:
        return first[1] < second[1]
    if _is_hashed(lists) and max(first[2], second[2]) != NOBODY:
        salt = _salt(lists, row)
        return _hash(lists, salt, first[2]) < _hash(lists, salt, second[2])
    return first[2] < second[2]


@helper
def _precedes(lists: Record, row: int, first: tuple, second: tuple) -> bool:
    """Entries are (value, primary distance, index)."""
    return _wins_tie(lists, row, first, second) if first[0] == second[0] else first[0] < second[0]


@helper
def _get(entries: Record, slot: int) -> tuple:
    return doubles(entries.values)[slot], doubles(entries.primaries)[slot], ints(entries.indices)[slot]


@helper
def _put(entries: Record, slot: int, entry: tuple) -> None:
    doubles(entries.values)[slot], doubles(entries.primaries)[slot], ints(entries.indices)[slot] = entry


@helper
def _count_below(values: Pointer, count: int, value: float) -> int:
    below = 0
    for at in range(count):
        below += values[at] < value
    return below


@helper
def _sort_run(lists: Record, row: int, start: int, count: int) -> None:
    """Each entry goes to the place of its value's rank, or among those after it that tie."""
    spare, first = lists.spare, lists.room + start
    for at in range(count):
        ints(spare.indices)[first + at] = NOBODY
    for at in range(count):
        entry = _get(spare, start + at)
        slot = first + _count_below(shift(doubles(spare.values), start), count, entry[0])
        while ints(spare.indices)[slot] != NOBODY:
            other = _get(spare, slot)
            if _wins_tie(lists, row, entry, other):
                _put(spare, slot, entry)
                entry = other
            slot += 1
        _put(spare, slot, entry)


@helper
def _sort_queue(lists: Record, row: int) -> None:
    """Sort short runs, and merge them back and forth between the queue and the room after it."""
    spare, count, run, source = lists.spare, lists.queued, RUN, lists.room
    for start in range(0, count, RUN):
        _sort_run(lists, row, start, min(RUN, count - start))
    while run < count or not source:
        for start in range(0, count, 2 * run):
            first, middle, stop = source + start, source + min(start + run, count), source + min(start + 2 * run, count)
            second, target = middle, lists.room - source + start
            while first < middle and second < stop:
                later = np.int64(_precedes(lists, row, _get(spare, second), _get(spare, first)))
                _put(spare, target, _get(spare, first + ((second - first) & -later)))
                first, second, target = first + 1 - later, second + later, target + 1
            rest = first if first < middle else second
            for at in range(middle - first + stop - second):
                _put(spare, target + at, _get(spare, rest + at))
        run, source = 2 * run, lists.room - source


@helper
def _merge(lists: Record, row: int, count: int) -> None:
    """Merge the sorted queue into a row's list: find each new entry's slot, then fill the slots in turn."""
    entries, spare, k = lists.entries, lists.spare, lists.k
    room, values = lists.room, shift(doubles(entries.values), row * k)
    places, marks = longs(lists.places), ints(lists.marks)
    offered, span = shift(doubles(spare.values), room), k
    for at in range(count):
        places[at] = 0
    while span > 1:
        half = span // 2
        for at in range(count):
            places[at] += half * (values[places[at] + half - 1] < offered[at])
        span -= half
    first, fresh, place = places[0], 0, 0
    for slot in range(first, k):
        marks[slot] = 0
        _put(spare, 2 * room + slot, _get(entries, row * k + slot))
    for at in range(count):
        entry = _get(spare, room + at)
        place = max(place, places[at] + (values[places[at]] < entry[0]))
        while place < k and values[place] == entry[0] and _wins_tie(lists, row, _get(entries, row * k + place), entry):
            place += 1
        if place + fresh >= k:
            break
        if ints(entries.indices)[row * k + place] != entry[2]:
            _put(spare, room + fresh, entry)
            marks[place + fresh], fresh = 1, fresh + 1
    new, old = room, 2 * room + first
    for slot in range(first, k):
        mark = marks[slot]
        _put(entries, row * k + slot, _get(spare, old + ((new - old) & -mark)))
        new, old = new + mark, old + 1 - mark


@helper
def settle(lists: Record, row: int) -> None:
    """Must follow a row's offers, before its list is read or another row gets any."""
    if lists.queued:
        _sort_queue(lists, row)
        _merge(lists, row, lists.queued)
        lists.queued = 0


@helper
def worst(lists: Record, row: int) -> tuple:
    return _get(lists.entries, (row + 1) * lists.k - 1)


@helper
def offer(lists: Record, row: int, value: float, primary: float, index: int) -> None:
    _put(lists.spare, lists.queued, (value, primary, index))
    lists.queued += not lists.skip_self or index != longs(lists.ids)[row]
    if lists.queued == lists.room:
        settle(lists, row)


@helper
def _band(word: Any) -> Any:
    return np.int64(word >> np.uint64(34))


@helper
def _offer_by_hash(lists: Record, row: int, value: float, primary: float, copies: Any, count: int) -> None:
    """Any copy may win, but only the k + 1 with the least hashes can. Those lie in a low band, which widens if not."""
    salt, last, ceiling = _salt(lists, row), worst(lists, row), _BANDS
    if last[2] != NOBODY and value == last[0] and (lists.rule == RANDOM or primary == last[1]):
        ceiling = _band(_hash(lists, salt, last[2])) + 1
    elif not _precedes(lists, row, (value, primary, np.int32(copies[0])), last):
        return
    low, width, found = 0, _BANDS * (2 * lists.k + 4) // count + 1, 0
    while low < ceiling and found <= lists.k:
        high = min(low + width, ceiling)
        for at in range(count):
            # One comparison, which seldom holds, so that the loop has no branch to mispredict.
            if np.uint64(_band(_hash(lists, salt, copies[at])) - low) < np.uint64(high - low):
                offer(lists, row, value, primary, copies[at])
                found += 1
        low, width = high, 2 * width


@helper
def offer_copies(lists: Record, row: int, value: float, primary: float, copies: Any, count: int) -> None:
    """Offer `count` points at the same distance, whose indices `copies` are ascending."""
    if count > 1 and _is_hashed(lists):
        _offer_by_hash(lists, row, value, primary, copies, count)
        return
    for at in range(min(count, lists.k + 1)):
        if not _precedes(lists, row, (value, primary, np.int32(copies[at])), worst(lists, row)):
            return
        offer(lists, row, value, primary, copies[at])


@kernel
def offer_all(
    records: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    primaries: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Entry e offers `indices[starts[e]:][:counts[e]]` to `rows[e]`."""
    first = longs(np.int64(indices.ctypes.data))
    for at in range(len(rows)):
        offer_copies(records[0], rows[at], values[at], primaries[at], shift(first, starts[at]), counts[at])
        if at + 1 == len(rows) or rows[at + 1] != rows[at]:
            settle(records[0], rows[at])


@kernel
def merge_all(records: np.ndarray, new: np.ndarray, counts: np.ndarray) -> None:
    """`new` has, row after row, `counts` sorted entries."""
    start, room = 0, records[0].room
    for row in range(len(counts)):
        for first in range(start, start + counts[row], room):
            count = min(room, start + counts[row] - first)
            for at in range(count):
                _put(records[0].spare, room + at, _get(new[0], first + at))
            _merge(records[0], row, count)
        start += counts[row]


@kernel
def collect(records: np.ndarray, low: int, high: int, out: np.ndarray, counts: np.ndarray) -> None:
    """The entries with indices in [low, high), as `merge_all` takes them. `out` needs one spare slot."""
    lists, taken = records[0], 0
    for row in range(len(counts)):
        before = taken
        for slot in range(row * lists.k, (row + 1) * lists.k):
            entry = _get(lists.entries, slot)
            _put(out[0], taken, entry)
            taken += (entry[2] >= low) & (entry[2] < high)
        counts[row] = taken - before
