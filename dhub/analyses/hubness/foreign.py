"""Another tool's neighbour lists: checked, and read as dhub's own are."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dhub.engine.job import Input
from dhub.engine.runners.tasks import with_retries
from dhub.engine.session import Session
from dhub.errors import InputError
from dhub.storage.inputs import ArraySource, Dataset
from dhub.storage.locations import absolute, redact
from dhub.storage.results import StoredResult, open_stored, read_manifest, stored_of
from dhub.storage.source import Source
from dhub.storage.subset import take

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def own_graph(given: object) -> StoredResult | None:
    """The lists of dhub's own that `given` is or holds, be it a result or the path that `out` kept one at."""
    stored = stored_of(given)
    if isinstance(given, str | os.PathLike) and with_retries(lambda: read_manifest(absolute(given))):
        stored = with_retries(lambda: open_stored(absolute(given)))
    if stored is None or stored.array("indices"):
        return stored
    if not stored.array("graph.indices"):
        kind = stored.prefix[:-1] or stored.manifest["kind"]
        raise InputError(f"This {kind} result holds no neighbour lists. Those of knn and of an exact audit do.")
    return stored.within("graph")


def lists_input(given: Input, lists: object) -> Input:
    """`lists` take the place of what was `given`. Among lists, .bin is big-ann's ending for ground truth."""
    is_big_ann = isinstance(lists, str | os.PathLike) and redact(lists).lower().endswith(".bin")
    options = replace(given.options, format=given.options.format or ("ibin" if is_big_ann else None))
    return Input(lists, options, lists=True)


def any_lists(count: int, k: int, n: int) -> Source:
    """For a dry run on the first `n` rows, beyond which real lists would reach."""
    return ArraySource((np.arange(1, count + 1)[:, None] + np.arange(k)) % n)


def check_lists(dataset: Dataset, called: str) -> None:
    """Text has no number type, so there the values must show that they are whole."""
    source = dataset.source
    if source.nnz is not None:
        raise InputError("Pass a sparse graph as the SciPy matrix itself, such as adata.obsp['distances'].")
    if source.dtype.kind not in "iu" and dataset.summary["format"] != "csv":
        other = f" Choose another array than {dataset.summary['key']} by its key." if "key" in dataset.summary else ""
        raise InputError(f"{called} must hold integer indices, not {source.dtype}. Were its distances passed?{other}")


def _row_numbers(source: Source, start: int, stop: int) -> np.ndarray:
    values = np.asarray(source.read(start, stop))
    if values.dtype.kind == "f":
        wrong = (values != np.round(values)) | (np.abs(values) > 2.0 ** (np.finfo(values.dtype).nmant + 1))
        if wrong.any():
            row, place = np.argwhere(wrong)[0]
            raise InputError(
                f"Row {start + row} of {source.name} holds {values[row, place]:g}, which is no exact row number. "
                "Were its distances passed?"
            )
    # Libraries with unsigned labels mark an empty slot by the largest one, which is -1 as a signed number.
    signed = values.astype(np.int32) if values.dtype == np.uint32 else values
    return signed.astype(np.int64)


class ForeignLists(Source):
    """The first k entries of each list, without a row's own index if that is to be dropped.

    An entry that repeats an earlier one is an empty slot.
    """

    def __init__(self, source: Source, k: int, drop_own: bool, has_repeats: bool = False) -> None:
        self._source, self._drop_own, self._has_repeats = source, drop_own, has_repeats
        self.name, self.shape, self.dtype = source.name, (source.shape[0], k), np.dtype(np.int64)

    def read(self, start: int, stop: int) -> np.ndarray:
        lists = _row_numbers(self._source, start, stop)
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
    #: How many rows hold their own index.
    own: int
    #: How many rows hold an index twice, and the first of them.
    repeating: int
    repeating_row: int | None


def _inspect(source: Source, called: str, rows: range) -> Inspection:
    lists = np.sort(take(ForeignLists(source, source.shape[1], False), rows), axis=1)
    if len(below := np.flatnonzero(lists[:, 0] < -1)):
        raise InputError(f"Row {rows[below[0]]} of {called} holds an index below -1, the mark of an empty slot.")
    repeating = np.flatnonzero(((lists[:, 1:] == lists[:, :-1]) & (lists[:, 1:] >= 0)).any(axis=1))
    own = int((lists == np.arange(rows.start, rows.stop)[:, None]).any(axis=1).sum())
    first = rows[repeating[0]] if len(repeating) else None
    return Inspection(int(lists[:, -1].max()), rows[lists[:, -1].argmax()], own, len(repeating), first)


def inspect(session: Session, source: Source, called: str) -> Inspection:
    parts = session.scan(source.shape, partial(_inspect, source, called))
    top = max(parts, key=lambda part: part.largest)
    first = next((part.repeating_row for part in parts if part.repeating), None)
    own, repeating = sum(part.own for part in parts), sum(part.repeating for part in parts)
    return Inspection(top.largest, top.largest_row, own, repeating, first)


def sparse_to_lists(graph: csr_array) -> np.ndarray:
    """Each row's columns by ascending value, an explicit zero included."""
    graph = graph.tocsr()
    sizes = np.diff(graph.indptr)
    rows = np.repeat(np.arange(graph.shape[0]), sizes)
    lists = np.full((graph.shape[0], max(int(sizes.max(initial=0)), 1)), -1)
    lists[rows, np.arange(len(rows)) - graph.indptr[rows]] = graph.indices[np.lexsort((graph.data, rows))]
    return lists
