"""Another tool's neighbour lists: checked, and read as dhub's own are."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dhub.analyses.hubness import affinities
from dhub.arrays import Arrays
from dhub.engine.job import Input
from dhub.engine.runners.tasks import with_retries
from dhub.engine.session import Session
from dhub.errors import InputError
from dhub.storage.checkpoints import Field
from dhub.storage.inputs import ArraySource, Dataset, ReadOptions
from dhub.storage.inputs.ids import HASHED, examples, keys_of, repeated
from dhub.storage.locations import absolute, redact
from dhub.storage.results import StoredResult, open_stored, read_manifest, stored_of
from dhub.storage.source import Source
from dhub.storage.subset import take

#: What the entries of lists can mean.
ROWS, IDS, FROM_ONE = "row numbers", "ids", "row numbers from 1"
_UNKNOWN, _INDEX_BYTES, _EDGE_BYTES = -2, 40, 64


def own_graph(given: object) -> StoredResult | None:
    """The lists of dhub's own that `given` is or holds, be it a result or the path that `out` kept one at."""
    stored = stored_of(given)
    if isinstance(given, str | os.PathLike) and with_retries(lambda: read_manifest(absolute(given))):
        stored = with_retries(lambda: open_stored(absolute(given)))
    if stored is None or stored.array("indices"):
        return stored
    if not stored.array("graph.indices"):
        kind = stored.prefix[:-1] or stored.manifest["kind"]
        raise InputError(
            f"This {kind} result holds no neighbour lists. Those of knn do, and of an audit without a sample."
        )
    return stored.within("graph")


def lists_input(given: Input, lists: object) -> Input:
    """`lists` take the place of what was `given`. Among lists, .bin is big-ann's ending for ground truth."""
    is_big_ann = isinstance(lists, str | os.PathLike) and redact(lists).lower().endswith(".bin")
    options = replace(given.options, format=given.options.format or ("ibin" if is_big_ann else None))
    return Input(lists, options, prefix=given.prefix, lists=True)


def any_lists(count: int, k: int, n: int) -> Source:
    """For a dry run on the first `n` rows, beyond which real lists would reach."""
    return ArraySource((np.arange(1, count + 1)[:, None] + np.arange(k)) % n)


def check_lists(dataset: Dataset, called: str) -> None:
    source = dataset.source
    if source.nnz is None and source.dtype.kind not in "iu":
        other = f" Choose another array than {dataset.summary['key']} by its key." if "key" in dataset.summary else ""
        raise InputError(f"{called} must hold integer indices, not {source.dtype}. Were its distances passed?{other}")


def _row_numbers(source: Source, start: int, stop: int) -> np.ndarray:
    values = np.asarray(source.read(start, stop))
    # Libraries with unsigned labels mark an empty slot by the largest one, which is -1 as a signed number.
    signed = values.astype(np.int32) if values.dtype == np.uint32 else values
    return signed.astype(np.int64)


class ForeignLists(Source):
    """The first k entries of each list, without a row's own index if that is to be dropped.

    An entry that repeats an earlier one is an empty slot. `first` is the number that they give to the first row.
    """

    def __init__(self, source: Source, k: int, drop_own: bool, has_repeats: bool = False, first: int = 0) -> None:
        self._first = first
        self._source, self._drop_own, self._has_repeats = source, drop_own, has_repeats
        self.name, self.shape, self.dtype = source.name, (source.shape[0], k), np.dtype(np.int64)

    def read(self, start: int, stop: int) -> np.ndarray:
        lists = _row_numbers(self._source, start, stop)
        if self._first:
            lists = np.maximum(lists - self._first, -1)
        if self._has_repeats:
            order = np.argsort(lists, axis=1, kind="stable")
            ordered = np.take_along_axis(lists, order, axis=1)
            ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = -1
            np.put_along_axis(lists, order, ordered, axis=1)
        if self._drop_own:
            own = lists == np.arange(start, stop)[:, None]
            lists = np.take_along_axis(lists, np.argsort(own, axis=1, kind="stable"), axis=1)
        return lists[:, : self.shape[1]]


@dataclass(frozen=True)
class Inspection:
    #: The largest index, and a row that holds it.
    largest: int
    largest_row: int
    #: The first row that holds an index below -1.
    negative_row: int | None
    has_zero: bool
    #: How many rows hold their own index.
    own: int
    #: How many rows hold an index twice, and the first of them.
    repeating: int
    repeating_row: int | None

    def fits(self, n: int) -> bool:
        return self.negative_row is None and self.largest < n


def _inspect(source: Source, rows: range) -> Inspection:
    lists = np.sort(take(ForeignLists(source, source.shape[1], False), rows), axis=1)
    negative = np.flatnonzero(lists[:, 0] < -1)
    repeating = np.flatnonzero(((lists[:, 1:] == lists[:, :-1]) & (lists[:, 1:] >= 0)).any(axis=1))
    own = int((lists == np.arange(rows.start, rows.stop)[:, None]).any(axis=1).sum())
    first_negative, first_repeating = (rows[each[0]] if len(each) else None for each in (negative, repeating))
    top = int(lists[:, -1].max()), rows[lists[:, -1].argmax()]
    return Inspection(*top, first_negative, not lists.all(), own, len(repeating), first_repeating)


def inspect(session: Session, source: Source) -> Inspection:
    parts = session.scan(source.shape, partial(_inspect, source))
    top = max(parts, key=lambda part: part.largest)
    return Inspection(
        top.largest,
        top.largest_row,
        next((part.negative_row for part in parts if part.negative_row is not None), None),
        any(part.has_zero for part in parts),
        sum(part.own for part in parts),
        sum(part.repeating for part in parts),
        next((part.repeating_row for part in parts if part.repeating), None),
    )


def from_one(source: Source) -> Source:
    return ForeignLists(source, source.shape[1], False, first=1)


def _looked_up(source: Source, index: Source, rows: range) -> Arrays:
    entries, (keys, numbers) = _row_numbers(source, rows.start, rows.stop), index.read(0, index.shape[0]).T
    places = np.searchsorted(keys, entries).clip(max=len(keys) - 1)
    return {"rows": np.where(keys[places] == entries, numbers[places], np.where(entries == -1, -1, _UNKNOWN))}


def from_ids(session: Session, source: Source, ids: np.ndarray) -> Source:
    """The rows that have the listed ids. An id that no row has gives an index below -1."""
    session.reserve_rows(len(ids), _INDEX_BYTES, "looking up the ids of {:,} rows")
    keys = ids.astype(np.int64) if ids.dtype.kind in "iu" else keys_of(ids)
    if len(twice := repeated(keys)):
        raise InputError(
            f"The lists may hold ids, but {len(twice):,} id(s) repeat, such as "
            f"{examples(ids[int(np.argmax(keys == key))] for key in twice)}. Make them unique, or pass --join position "
            "if the lists hold row numbers."
        )
    order = np.argsort(keys)
    index = session.store("listed-ids", np.column_stack([keys[order], order]))
    work = partial(_looked_up, source, index)
    table = session.table("listed-rows", "Looking up the listed ids", source.shape, work, _INDEX_BYTES * len(ids))
    return Field(table, "rows", source.shape[1], np.int64)


def readings(
    session: Session, source: Source, called: str, n: int, ids: np.ndarray | None, options: ReadOptions, one: str
) -> dict[str, Source]:
    """The lists as row numbers, under each meaning that fits all entries. `one` is the flag that counts from 1."""
    seen, found = inspect(session, source), dict[str, Source]()
    if options.first_index == 1:
        if seen.has_zero or not seen.fits(n + 1):
            raise InputError(f"{one} does not apply: {called} holds numbers outside 1 to {n:,}.")
        return {FROM_ONE: from_one(source)}
    unknown = None
    if ids is not None and (not seen.fits(n) or (options.join != "position" and _may_hold(source, ids))):
        by_id = from_ids(session, source, ids)
        if (unknown := inspect(session, by_id).negative_row) is None:
            found[IDS] = by_id
    if seen.fits(n) and not (options.join == "id" and (found or unknown is not None)):
        found[ROWS] = source
    if found:
        return found
    if seen.largest == n and seen.negative_row is None:
        counting = "" if seen.has_zero else f" If the lists count from 1, as R's do, pass {one}."
        raise InputError(
            f"Row {seen.largest_row} of {called} holds {n}, but the corpus has {n:,} rows.{counting} "
            "If that marks an empty slot, as in SciPy's trees, write -1 in its place."
        )
    if ids is not None and unknown is not None:
        raise InputError(
            f"Row {unknown} of {called} holds an entry that is no id of the corpus, whose ids are such as "
            f"{examples(ids[:3])}. Nor are all its entries row numbers from 0 to {n - 1:,}, or -1 for an empty slot."
        )
    if seen.negative_row is not None:
        raise InputError(f"Row {seen.negative_row} of {called} holds an index below -1, the mark of an empty slot.")
    held = "text" if seen.largest >= HASHED else f"the index {seen.largest}"
    raise InputError(
        f"Row {seen.largest_row} of {called} holds {held}, but the corpus has {n:,} rows. "
        "If the lists hold ids, give the corpus's with --ids."
    )


def _may_hold(source: Source, ids: np.ndarray) -> bool:
    """Whether the first lists hold nothing but ids, and those say more than row numbers do."""
    keys, first = keys_of(ids), _row_numbers(source, 0, min(16, source.shape[0]))
    return not np.array_equal(keys, np.arange(len(keys))) and bool(np.isin(first[first != -1], keys).all())


def in_doubt(called: str) -> InputError:
    return InputError(
        f"The numbers in {called} fit both as ids and as row numbers, which name different rows. "
        "Pass --join id if they are ids, or --join position if they are row numbers."
    )


def sparse_to_lists(session: Session, source: Source, options: ReadOptions) -> tuple[Source, bool]:
    """Each row's columns by ascending value, an explicit zero included, and whether all values are equal."""
    entries = source.shape[0] * max(source.max_row_nnz, 1)
    session.reserve(entries * _EDGE_BYTES, f"the {entries:,} entries of a sparse graph")
    graph: Any = source.read(0, source.shape[0])
    unordered = bool((graph.data == graph.data[:1]).all())
    if not unordered and affinities.holds_affinities(graph):
        options.doubt("affinities", affinities.MESSAGE)
    sizes = np.diff(graph.indptr)
    rows = np.repeat(np.arange(graph.shape[0]), sizes)
    lists = np.full((graph.shape[0], max(int(sizes.max(initial=0)), 1)), -1)
    lists[rows, np.arange(len(rows)) - graph.indptr[rows]] = graph.indices[np.lexsort((graph.data, rows))]
    return session.store("sparse-lists", lists), unordered
