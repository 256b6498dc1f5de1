"""Hubness group by group: how often each is listed, who lists whom, and the hubs of each one's lists."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dhub.analyses.grouping import Grouping
from dhub.arrays import Arrays
from dhub.engine.session import Session
from dhub.storage.checkpoints import Checkpoints
from dhub.storage.results import Part
from dhub.storage.source import Source
from dhub.storage.subset import take

HUBS_PER_GROUP = 5
KeyCounts = tuple[np.ndarray, np.ndarray]
#: A group and a row that it lists, in two tallies while they are merged.
_PAIR_BYTES = 160


class _Tally:
    """Counts by key, from parts that are each sorted. Merging as they come keeps it near its final size."""

    def __init__(self) -> None:
        self._parts: list[KeyCounts] = []

    def add(self, part: KeyCounts) -> None:
        self._parts.append(part)
        if sum(len(keys) for keys, _ in self._parts[1:]) > len(self._parts[0][0]):
            self.total()

    def total(self) -> KeyCounts:
        if len(self._parts) > 1:
            keys, counts = map(np.concatenate, zip(*self._parts, strict=True))
            self._parts.clear()
            order = np.argsort(keys, kind="stable")
            keys, counts = keys[order], counts[order]
            starts = np.flatnonzero(np.diff(keys, prepend=-1))
            self._parts.append((keys[starts], np.add.reduceat(counts, starts)))
        return self._parts[0]


def _count(
    lists: Source, codes: Source, query_codes: Source, groups: range, rows: range
) -> tuple[KeyCounts, KeyCounts]:
    """For the lists of these groups, each (lister's group, row) and each (lister's group, row's group)."""
    own = take(query_codes, rows).reshape(-1).astype(np.int64)
    chosen = (own >= groups.start) & (own < groups.stop)
    indices, listers = take(lists, rows)[chosen], own[chosen, None] << 32
    listed = take(codes, range(codes.shape[0])).reshape(-1)[indices]
    to_rows, to_groups = (listers | indices)[indices >= 0], (listers | listed)[(indices >= 0) & (listed >= 0)]
    return np.unique(to_rows, return_counts=True), np.unique(to_groups, return_counts=True)


def _split(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


def _most_listed(keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Rows of group, row and count: each group's top rows, of equal ones the lower. The keys are sorted."""
    groups, rows = _split(keys)
    starts, scores = np.flatnonzero(np.diff(groups, prepend=-1)), counts << 32 | (0xFFFFFFFF - rows)
    found = []
    for _ in range(HUBS_PER_GROUP):
        best = np.repeat(np.maximum.reduceat(scores, starts), np.diff(starts, append=len(keys)))
        found.append(np.flatnonzero((scores == best) & (scores >> 32 > 0)))
        scores[found[-1]] = 0
    picks = np.concatenate(found)
    picks = picks[np.argsort(groups[picks], kind="stable")]
    return np.column_stack([groups[picks], rows[picks], counts[picks]])


def _of_batch(session: Session, lists: Source, codes: Source, query_codes: Source, groups: range) -> Arrays:
    to_rows, to_groups = _Tally(), _Tally()

    def receive(found: tuple[KeyCounts, KeyCounts]) -> None:
        to_rows.add(found[0])
        to_groups.add(found[1])

    session.scan(lists.shape, partial(_count, lists, codes, query_codes, groups), receive=receive, whole=[codes])
    keys, places = to_groups.total()
    kind = np.int32 if places.max(initial=0) < 2**31 else np.int64
    return {"hubs": _most_listed(*to_rows.total()), "mixing": np.array([*_split(keys), places], kind).T}


class _Mixing(Source):
    """The batches' rows of lister's group, listed group and places, one batch after another."""

    def __init__(self, checkpoints: Checkpoints, names: Sequence[str], lengths: Sequence[int], dtype: np.dtype) -> None:
        self._checkpoints, self._names, self._starts = checkpoints, names, np.cumsum([0, *lengths]).tolist()
        self.name, self.shape, self.dtype = "the mixing", (self._starts[-1], 3), dtype

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        return zip(self._starts, self._starts[1:], strict=False)

    def read(self, start: int, stop: int) -> np.ndarray:
        name = self._names[self._starts.index(start)]
        return np.ascontiguousarray(self._checkpoints.load(name, "mixing")[""], self.dtype)


def _pairs_at_once(session: Session) -> int:
    """Twice as many would fit."""
    return max(session.resources.driver_bytes // (2 * _PAIR_BYTES), 1)


def _by_lister(session: Session, lists: Source, grouping: Grouping) -> tuple[np.ndarray, np.ndarray, Source]:
    """Each group's most listed rows, its own places and the mixing, for as many groups at a time as fit."""
    n, count = len(grouping.codes), len(grouping.names)
    pairs = np.minimum(grouping.count(grouping.query_codes) * lists.shape[1], n)
    session.reserve(int(pairs.max()) * _PAIR_BYTES, f"the {int(pairs.max()):,} rows that one group lists")

    def plan() -> Arrays:
        most = _pairs_at_once(session)
        return {"starts": np.flatnonzero(np.diff(np.cumsum(pairs) // most, prepend=-1))}

    bounds = [*session.remember("groups.plan", plan)["starts"].tolist(), count]
    codes = session.store("groups.codes", grouping.codes)
    query_codes = codes if grouping.query_codes is grouping.codes else session.store("groups.own", grouping.query_codes)
    hubs, own, lengths, dtype = [], np.zeros(count), dict[str, int](), np.dtype(np.int32)
    for groups in map(range, bounds, bounds[1:]):
        name = f"groups.{groups.start}"
        found = session.remember(name, partial(_of_batch, session, lists, codes, query_codes, groups))
        lister, listed, places = found["mixing"].T
        own[lister[lister == listed]] = places[lister == listed]
        hubs.append(found["hubs"])
        lengths |= {name: len(places)} if len(places) else {}
        dtype = np.result_type(dtype, places)
    return np.concatenate(hubs), own, _Mixing(session.checkpoints, list(lengths), list(lengths.values()), dtype)


def _of_members(grouping: Grouping, counts: np.ndarray, threshold: float) -> dict[str, np.ndarray]:
    mean = grouping.means(counts)
    deviation = counts - mean[grouping.codes]
    second, third = grouping.means(deviation * deviation), grouping.means(deviation * deviation * deviation)
    return {
        "mean_k_occurrence": mean,
        "skewness": third / np.where(second == 0, 1, second) ** 1.5,
        "hub_share": grouping.means(counts >= threshold),
        "antihub_share": grouping.means(counts == 0),
    }


def by_group(session: Session, lists: Source, grouping: Grouping, counts: np.ndarray, threshold: float) -> Part:
    """`counts` are the k-occurrences. Where the queries have no groups, a group's hubs are its most listed members."""
    columns, codes, nowhere = _of_members(grouping, counts, threshold), grouping.codes, np.nan * grouping.sizes
    owned, arrays = grouping.count(grouping.query_codes), {}
    if owned.any():
        hubs, own, arrays["mixing"] = _by_lister(session, lists, grouping)
        both = (owned > 0) & (grouping.sizes > 0)
        columns["own_share"] = np.divide(own, owned * lists.shape[1], out=nowhere, where=both)
        columns |= {} if grouping.query_codes is codes else {"queries": owned}
    else:
        members = np.flatnonzero(codes >= 0)
        members = members[np.argsort(codes[members], kind="stable")]
        hubs = _most_listed(codes[members].astype(np.int64) << 32 | members, counts[members])
        columns["own_share"] = nowhere
    part = grouping.part(columns)
    part.arrays |= arrays | {"hubs": np.column_stack([hubs, counts[hubs[:, 1]], codes[hubs[:, 1]]])}
    return part
