"""Bring one search's lists up to date.

A row's old runner-up is its threshold: no old column outside the list is nearer. So the old entries that are left, with
the new columns that clear the threshold, begin the true list. If they fill it, and no tie leaves doubt, they are the
list. Every other row is searched afresh.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dhub.arrays import Arrays, prefixed
from dhub.engine.panels import RowSet
from dhub.engine.session import Session, reading_bytes
from dhub.engine.space import Space
from dhub.folds.lists import Lists, Ranking
from dhub.folds.search import Nearer
from dhub.kernels.lists import NOBODY
from dhub.rescalings.base import Rescaling
from dhub.search.exact import search
from dhub.search.overlay import replaced
from dhub.search.since.basis import EarlierLists, gathered
from dhub.search.since.matching import Match
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.source import Source
from dhub.storage.subset import numbers, take

#: From this share of a fresh search's pairs on, an update saves nothing.
WORTH_IT = 0.9


def _whole(source: Source) -> np.ndarray:
    return source.read(0, source.shape[0])[:, 0]


def _same_statistics(then: Source, now: Source, earlier: Source, later: Source | None, rows: range) -> np.ndarray:
    """`later` renumbers statistics that are sets of rows."""
    old_rows = take(earlier, rows)[:, 0]
    same = old_rows >= 0
    old = gathered(then, old_rows[same])
    if later:
        old = np.sort(_whole(later)[old.astype(np.int64)], axis=1)
    same[same] = (old == take(now, rows)[same]).all(axis=1)
    return same


def _tied(lists: EarlierLists, rows: range) -> int:
    values = lists.read_rows(numbers(rows), "indices", "primaries")["values"]
    return int((values[:, -2] == values[:, -1]).sum())


def _thresholds(kept: np.ndarray, old: Arrays, width: int) -> Arrays:
    thresholds = {name: np.full((len(kept), width), np.inf) for name in old if name != "indices"}
    for name, values in thresholds.items():
        values[kept] = old[name][:, -1:]
    return thresholds


def _filled(thresholds: dict[str, Field], width: int, rows: np.ndarray) -> Arrays:
    return {name: gathered(each, rows).repeat(width, axis=1) for name, each in thresholds.items()}


@dataclass(frozen=True)
class _Carried:
    """The earlier lists, as tasks see them under today's numbers."""

    lists: EarlierLists
    ranking: Ranking
    #: For each row now, its earlier row. For each earlier column, its column now.
    earlier: Source
    later: Source
    #: Marks the earlier columns that break ties among one another as they did.
    steady: Source
    #: Marks the rows now that are hashed as they were, if the order of ties depends on that.
    same_key: Source | None = None

    def thresholds(self, rows: range) -> Arrays:
        old_rows = take(self.earlier, rows)[:, 0]
        return _thresholds(old_rows >= 0, self.lists.read_rows(old_rows[old_rows >= 0], "indices"), 1)

    def joined(self, gains: CheckpointTable | None, rows: range) -> Arrays:
        old_rows = take(self.earlier, rows)[:, 0]
        kept = np.flatnonzero(old_rows >= 0)
        old = self.lists.read_rows(old_rows[kept])
        start = gains.read_rows(rows, "0/") if gains else _thresholds(old_rows >= 0, old, self.ranking.k)
        lists = Lists(self.ranking, numbers(rows), {name: np.array(values) for name, values in start.items()})
        columns = _whole(self.later)[old["indices"]]
        left = columns >= 0
        values, primaries = old["values"][left], old.get("primaries", old["values"])[left]
        singles = np.arange(len(values)), np.ones(len(values), np.int64)
        lists.offer(np.repeat(kept, left.sum(axis=1)), values, primaries, columns[left].astype(np.int64), singles)
        new = {name: array[kept] for name, array in lists.arrays.items()}
        trusted = take(self.same_key, rows)[kept, 0] if self.same_key else np.ones(len(kept), bool)
        sure = np.zeros(len(rows), bool)
        sure[kept] = (new["indices"][:, -1] != NOBODY) & self._wins_ties(old, new, columns[:, -2], trusted)
        return prefixed("0/", lists.arrays) | {"sure": sure}

    def _wins_ties(self, old: Arrays, new: Arrays, last: np.ndarray, trusted: np.ndarray) -> np.ndarray:
        """Whether the k-th entry surely precedes the old columns outside the list, which may lie at the threshold.

        Those came after the old k-th entry, `last`. If that is steady they still do, or they were met again.
        """
        by_primary = self.ranking.ties in ("nearest", "hash")
        keys = [name for name in old if name == "values" or (name == "primaries" and by_primary)]
        level = np.all([new[name][:, -2] == old[name][:, -1] for name in keys], axis=0)
        advanced = (new["indices"][:, :-2] == last[:, None]).any(axis=1)
        return ~level | (trusted & _whole(self.steady)[old["indices"][:, -2]] & ~advanced)


@dataclass(frozen=True)
class Update:
    session: Session
    name: str
    space: Space
    rows: RowSet
    columns: RowSet
    ranking: Ranking
    rescaling: Rescaling | None
    lists: EarlierLists

    def run(self, rows: Match, columns: Match) -> tuple[CheckpointTable, dict[str, float]] | None:
        """The lists and what they cost, or None if so much has changed that a fresh search is as fast."""
        session, n, fresh = self.session, self.rows.count, 0.5 if self.rows is self.columns else 1
        spared = (columns.later >= 0).mean() ** self.ranking.k
        if self.rescaling:
            rows, columns = self._with_same_statistics(rows, columns)
        steady, offered = self._offered(rows, columns)
        share = len(offered) / self.columns.count
        if share + 1 - (rows.earlier >= 0).mean() * spared >= WORTH_IT * fresh:
            return None
        maps = {"earlier": rows.earlier, "later": columns.later, "steady": steady}
        if rows.same_key is not None:
            maps["same_key"] = rows.same_key
        carried = _Carried(self.lists, self.ranking, **{key: self._store(key, each) for key, each in maps.items()})
        joined = partial(carried.joined, self._gains(carried, offered) if len(offered) else None)
        shape, fixed = (
            (n, 2 * self.lists.stored_width),
            self._reading(carried.later, carried.steady) + self.ranking.key_bytes,
        )
        table = session.table(f"{self.name}.joined", "Carrying the lists over", shape, joined, fixed)
        unsure = np.flatnonzero(~table.read("sure"))
        if len(unsure) >= WORTH_IT * fresh * n:
            return None
        cost = {"lists_searched": len(unsure), "share_of_pairs": (share + len(unsure) / n) / fresh}
        return self._with_fresh_lists(table, unsure) if len(unsure) else table, cost

    def _reading(self, *whole: Source) -> int:
        return reading_bytes(self.lists.arrays, whole)

    def _store(self, what: str, values: np.ndarray) -> Source:
        return self.session.store(f"{self.name}.{what}", values)

    def _with_same_statistics(self, rows: Match, columns: Match) -> tuple[Match, Match]:
        """A row whose statistics have changed has other distances to everything, like a new one."""
        later = self._store("renumbered", columns.later) if self.rescaling and self.rescaling.of_row_numbers else None
        fixed, found = self._reading(*filter(None, [later])), []
        for at, (row_set, match) in enumerate([(self.rows, rows), (self.columns, columns)]):
            then, now = self.lists.statistics[at], row_set.statistics
            same = partial(_same_statistics, then, now, self._store(f"matched{at}", match.earlier), later)
            found.append(match.only(np.concatenate(self.session.scan(now.shape, same, fixed))))
        return found[0], found[1]

    def _offered(self, rows: Match, columns: Match) -> tuple[np.ndarray, np.ndarray]:
        """The steady earlier columns, and the columns that every row must meet.

        A column that has moved may now win a tie that it lost. Either it meets every row again, or the rows with
        a tie at place k are searched afresh: whichever are fewer.
        """
        later, new = columns.later, np.flatnonzero(columns.earlier < 0)
        steady = columns.steady()
        if not len(moved := later[(later >= 0) & ~steady]):
            return steady, new
        shape = rows.n_before, self.lists.stored_width
        tied = sum(self.session.scan(shape, partial(_tied, self.lists), self._reading()))
        if len(moved) / self.columns.count < tied / rows.n_before:
            return steady, np.union1d(new, moved)
        return np.zeros_like(steady), new

    def _gains(self, carried: _Carried, offered: np.ndarray) -> CheckpointTable:
        shape = self.rows.count, self.lists.stored_width
        table = self.session.table(f"{self.name}.bars", "Reading the lists", shape, carried.thresholds, self._reading())
        thresholds = {name: Field(table, name) for name in self.lists.fields if name != "indices"}
        fold = Nearer(
            [self.space.metric], self.ranking, self.rescaling, thresholds=partial(_filled, thresholds, self.ranking.k)
        )
        columns, title = replace(self.columns, picked=offered), f"Distances to {len(offered):,} new rows"
        return self.session.run(f"{self.name}.gains", title, fold, self.space, self.rows, columns)

    def _with_fresh_lists(self, table: CheckpointTable, unsure: np.ndarray) -> CheckpointTable:
        picked, title = self._store("unsure", unsure), f"Neighbours of {len(unsure):,} rows"
        how = [self.space.metric], replace(self.rows, picked=picked), self.columns, self.ranking, self.rescaling
        found = search(self.session, f"{self.name}.fresh", title, self.space, *how)
        return replaced(self.session, f"{self.name}.lists", table, [(picked, found)], self.ranking.k)
