"""The one step that matches a second input to the first: rows by their ids, and features by their names."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from dhub.arrays import Rows
from dhub.errors import InputError
from dhub.storage.inputs.ids import IdIndex, counts_from_zero, examples, keys_of, repeated
from dhub.storage.inputs.roles import is_id_column
from dhub.storage.source import Source
from dhub.storage.subset import take

#: Among an input's vectors, what it carries to name its rows: this and a column's name, or this alone for an index.
CARRIED = "@"
_BY_POSITION = "If the order is right as it stands, pass --join position."


@dataclass(frozen=True)
class RowNames:
    """One way in which an input names its rows. Unlike its ids, these may repeat."""

    values: Any
    #: Empty for an index, and for whatever else is no column.
    column: str = ""
    #: False for a column such as `user_id`, which is matched only with one of the same name, or if it is text.
    is_id: bool = True
    #: Whether it is an index 0, 1, 2 and so on, which may name the rows or only count them.
    counts: bool = False


@dataclass(frozen=True)
class Alignment:
    #: For each row or feature of the first input, the second's. None if they are in order already.
    order: np.ndarray | None
    #: In words, such as "by id".
    how: str


def carried_names(vectors: Mapping[str, Any]) -> list[RowNames]:
    """Columns come before the index."""
    found = [(what.removeprefix(CARRIED), values) for what, values in vectors.items() if what.startswith(CARRIED)]
    return [
        RowNames(values, column, is_id_column(column)) if column else _index(values)
        for column, values in sorted(found, key=lambda each: not each[0])
    ]


def _index(values: Any) -> RowNames:
    return RowNames(values, is_id=False, counts=True) if _only_counts(values) else RowNames(values)


def telling(names: Sequence[RowNames]) -> list[RowNames]:
    return [each for each in names if not each.counts]


def _only_counts(values: Any) -> bool:
    return str(values[0]) in ("0", "0.0") and counts_from_zero(keys_of(values))


def join_rows(
    first: Sequence[RowNames], second: Sequence[RowNames], names: tuple[str, str], way: str | None
) -> Alignment:
    """`names` are what messages call the two inputs, and `way` is the user's `join`."""
    every = product(telling(first), telling(second))
    pairs = [(a, b) for a, b in every if _are_meant(a, b) or a.values.dtype == b.values.dtype == object]
    pairs.sort(key=lambda pair: pair[0].column != pair[1].column)
    # A column of ids on both sides has the last word. Beside it, an index may be left over from any shuffle.
    pairs = [pair for pair in pairs if all(each.column and each.is_id for each in pair)] or pairs
    refusals = []
    for own, other in pairs if way != "position" else ():
        try:
            order = _order(own.values, other.values, names, "id")
        except InputError as refusal:
            # AnnData calls rows without names "0", "1" and so on.
            unnamed = any(each.values.dtype == object and _only_counts(each.values) for each in (own, other))
            if (_are_meant(own, other) and not unnamed) or np.isin(keys_of(own.values), keys_of(other.values)).any():
                refusals.append(refusal)
        else:
            return Alignment(order, "by id" + _changes(order, len(other.values), "rows"))
    if refusals:
        raise refusals[0]
    if way != "position" and (order := _by_plain_index(first, second, names)) is not None:
        if way != "id":
            raise InputError(
                f"{names[0]} and {names[1]} have the same index in different orders, and one of the two is 0, 1, 2 and "
                f"so on. To match rows of equal index, as pandas does, pass --join id. {_BY_POSITION}"
            )
        return Alignment(order, "by index, in another order")
    return Alignment(None, "by position")


def _by_plain_index(first: Sequence[RowNames], second: Sequence[RowNames], names: tuple[str, str]) -> np.ndarray | None:
    """The order if one index counts, and the other holds the same numbers shuffled."""
    for own, other in product(first, second):
        if own.counts != other.counts and not (own.column or other.column) and len(own.values) == len(other.values):
            with suppress(InputError):
                return _order(own.values, other.values, names, "id")
    return None


def _are_meant(own: RowNames, other: RowNames) -> bool:
    """Whether two ways to name rows should agree, so that it is an error if they have nothing in common."""
    return own.column == other.column or (own.is_id and other.is_id)


def join_features(
    first: Sequence[str] | None, second: Sequence[str] | None, names: tuple[str, str], way: str | None
) -> Alignment:
    if first is None or second is None or way == "position":
        return Alignment(None, "by position")
    # Without a header, columns are named by position, which a column of labels shifts.
    unnamed = any(all(name.isdecimal() for name in each) for each in (first, second))
    unrelated = set(first).isdisjoint(second) and (_are_numbered(first) or _are_numbered(second))
    if (unrelated or (unnamed and set(first) != set(second))) and not (_are_shuffled(first) or _are_shuffled(second)):
        return Alignment(None, "by position")
    order = _order(np.array(first, object), np.array(second, object), names, "feature name")
    return Alignment(order, "by name" + _changes(order, len(second), "features"))


def _are_numbered(names: Sequence[str]) -> bool:
    """Such as V1, V2, V3, which tell a position and no more."""
    return _numbers_in(names) == list(range(len(names)))


def _are_shuffled(names: Sequence[str]) -> bool:
    """Such as V2, V3, V1, whose positions are not the ones that they tell."""
    return (numbers := _numbers_in(names)) != sorted(numbers) == list(range(len(names)))


def _numbers_in(names: Sequence[str]) -> list[int]:
    """The last number of each name that has one, counted from the least."""
    numbers = [int(found[-1]) for name in names if (found := re.findall(r"\d+", name))]
    least = min(numbers, default=0)
    return [number - least for number in numbers]


def _changes(order: np.ndarray | None, count: int, what: str) -> str:
    if order is None:
        return ""
    return f", without {count - len(order):,} further {what}" if count > len(order) else ", in another order"


def _order(wanted: Any, offered: Any, names: tuple[str, str], what: str) -> np.ndarray | None:
    own, other = keys_of(wanted), keys_of(offered)
    if np.array_equal(own, other):
        return None
    for values, keys, name in ((wanted, own, names[0]), (offered, other, names[1])):
        if len(twice := repeated(keys)):
            shown = examples(values[int(np.argmax(keys == key))] for key in twice)
            raise InputError(
                f"{names[1]} cannot be joined to {names[0]}: in {name}, {len(twice):,} {what}(s) repeat, such as "
                f"{shown}. Make them unique. {_BY_POSITION}"
            )
    index = IdIndex(other)
    del keys, other
    order = index.rows_of(own)
    if len(absent := np.flatnonzero(order < 0)):
        raise InputError(
            f"{names[1]} lacks {len(absent):,} of the {len(own):,} {what}s of {names[0]}, such as "
            f"{examples(wanted[int(row)] for row in absent[:3])}. Its own are such as {examples(offered[:3])}. "
            f"Give both the same {what}s. {_BY_POSITION}"
        )
    return order


def rearranged(source: Source, rows: np.ndarray | None, columns: np.ndarray | None, memory: int) -> Iterator[Rows]:
    """The chosen rows and columns, in their order. The source is read once for each band that fits in memory."""
    count = source.shape[0] if rows is None else len(rows)
    step = max(1, (memory // 8 if rows is not None else min(memory // 8, 2**24)) // (source.longest_row_bytes + 16))
    for start in range(0, count, step):
        if rows is None:
            band = source.read(start, min(start + step, count))
        else:
            ascending, places = np.unique(rows[start : start + step], return_inverse=True)
            band = take(source, ascending)[places]
        yield band if columns is None else band[:, columns]
