"""Each row's k best neighbours as a max-heap, in a total order, so that arrival order never matters."""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels.compiler import helper, kernel
from dhub.kernels.memory import doubles, layout, longs, shift

TIE_RULES = ("nearest", "index", "random")
NEAREST, INDEX, RANDOM = range(3)
#: An empty slot's index, which loses every tie.
NOBODY = np.iinfo(np.int64).max

#: `ids` are the rows' numbers. With `skip_self`, a row's own number never enters its list.
LISTS = layout("k values primaries indices ids skip_self rule seed")


@helper
def mix(word: Any) -> Any:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@helper
def _salt(lists: Any, row: int) -> Any:
    return mix(mix(np.uint64(lists.seed) + np.uint64(0x9E3779B97F4A7C15)) + np.uint64(longs(lists.ids)[row]))


@helper
def _precedes(lists: Any, row: int, first: tuple, second: tuple) -> bool:
    """Entries are (value, primary distance, index)."""
    if first[0] != second[0]:
        return first[0] < second[0]
    if lists.rule == NEAREST and first[1] != second[1]:
        return first[1] < second[1]
    if lists.rule == RANDOM and max(first[2], second[2]) != NOBODY:
        salt = _salt(lists, row)
        return mix(salt + np.uint64(first[2])) < mix(salt + np.uint64(second[2]))
    return first[2] < second[2]


@helper
def _get(lists: Any, slot: int) -> tuple:
    return doubles(lists.values)[slot], doubles(lists.primaries)[slot], longs(lists.indices)[slot]


@helper
def _put(lists: Any, slot: int, entry: tuple) -> None:
    doubles(lists.values)[slot], doubles(lists.primaries)[slot], longs(lists.indices)[slot] = entry


@helper
def _replace_worst(lists: Any, row: int, size: int, entry: tuple) -> None:
    base, hole = row * lists.k, 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size:
            child += _precedes(lists, row, _get(lists, base + child), _get(lists, base + child + 1))
        if not _precedes(lists, row, entry, _get(lists, base + child)):
            break
        _put(lists, base + hole, _get(lists, base + child))
        hole = child
    _put(lists, base + hole, entry)


@helper
def worst_value(lists: Any, row: int) -> float:
    return doubles(lists.values)[row * lists.k]


@helper
def offer(lists: Any, row: int, value: float, primary: float, copies: Any, count: int) -> None:
    """Offer `count` points at the same distance, whose indices `copies` are ascending."""
    own = longs(lists.ids)[row] if lists.skip_self else -1
    for at in range(count):
        if copies[at] == own:
            continue
        entry = value, primary, copies[at]
        if _precedes(lists, row, entry, _get(lists, row * lists.k)):
            _replace_worst(lists, row, lists.k, entry)
        elif lists.rule != RANDOM or value > worst_value(lists, row):
            return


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
        offer(records[0], rows[at], values[at], primaries[at], shift(first, starts[at]), counts[at])


@kernel
def sort_heaps(records: np.ndarray, count: int) -> None:
    """Leave each row's list best first."""
    lists = records[0]
    for row in range(count):
        for size in range(lists.k - 1, 0, -1):
            worst = _get(lists, row * lists.k)
            _replace_worst(lists, row, size, _get(lists, row * lists.k + size))
            _put(lists, row * lists.k + size, worst)
