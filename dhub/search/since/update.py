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
from dhub.engine.overlay import replaced
from dhub.engine.panels import RowSet
from dhub.engine.session import Session, reading_bytes
from dhub.engine.space import Space
from dhub.folds.lists import Lists, Ranking
from dhub.folds.search import Nearer
from dhub.kernels.lists import NOBODY
from dhub.rescalings.base import Rescaling
from dhub.search.exact import search
from dhub.search.since.basis import EarlierLists, gathered
from dhub.search.since.matching import Match
from dhub.search.since.new_rows import BothWays, own_lists
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.source import Source
from dhub.storage.subset import numbers, take

#: From this share of a fresh search's pairs on, an update saves nothing.
WORTH_IT = 0.9
#: Some rows, and their lists.
_Patch = tuple[Source, CheckpointTable]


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
    values = lists.last("values", numbers(rows), 2)
    return int((values[:, 0] == values[:, 1]).sum())


def _thresholds(kept: np.ndarray, old: Arrays, width: int) -> Arrays:
    """A new row's list is found otherwise, so it gets the threshold that lets the fewest pairs through."""
    thresholds = {}
    for name in old.keys() - {"indices"}:
        thresholds[name] = np.full((len(kept), width), old[name][:, -1].min(initial=np.inf))
        thresholds[name][kept] = old[name][:, -1:]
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
        kept, names = old_rows >= 0, self.lists.fields.keys() - {"indices"}
        return _thresholds(kept, {name: self.lists.last(name, old_rows[kept], 1) for name in names}, 1)

    def joined(self, gains: CheckpointTable | None, rows: range) -> Arrays:
        old_rows = take(self.earlier, rows)[:, 0]
        kept = np.flatnonzero(old_rows >= 0)
        old = self.lists.read_rows(old_rows[kept])
        start = gains.read_rows(rows, "0/") if gains else _thresholds(old_rows >= 0, old, self.ranking.k)
        lists = Lists(
            self.ranking, numbers(rows), {name: np.require(each, None, ["C", "W"]) for name, each in start.items()}
        )
        columns = _whole(self.later)[old["indices"]]
        self._enter(lists, kept, old | {"indices": columns})
        new = {name: array[kept] for name, array in lists.arrays.items()}
        trusted = take(self.same_key, rows)[kept, 0] if self.same_key else np.ones(len(kept), bool)
        sure = np.zeros(len(rows), bool)
        sure[kept] = (new["indices"][:, -1] != NOBODY) & self._wins_ties(old, new, columns[:, -2], trusted)
        return prefixed("0/", lists.arrays) | {"sure": sure}

    @staticmethod
    def _enter(lists: Lists, kept: np.ndarray, old: Arrays) -> None:
        """Add the old entries that are left. Most lists have no gain, loss or tie, and are only copied."""
        values, columns = old["values"], old["indices"]
        changed = (lists.arrays["indices"][kept, 0] != NOBODY) | (columns < 0).any(axis=1)
        changed |= (values[:, 1:] == values[:, :-1]).any(axis=1)
        for name, array in lists.arrays.items():
            array[kept[~changed]] = old[name][~changed]
        at = np.nonzero((columns >= 0) & changed[:, None])
        singles = np.arange(len(at[0])), np.ones(len(at[0]), np.int64)
        lists.offer(kept[at[0]], values[at], old.get("primaries", values)[at], columns[at].astype(np.int64), singles)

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
        gains, patches = self._gains(carried, offered, rows) if len(offered) else (None, [])
        joined = partial(carried.joined, gains)
        shape, fixed = (
            (n, 2 * self.lists.stored_width),
            self._reading(carried.later, carried.steady) + self.ranking.key_bytes,
        )
        table = session.table(f"{self.name}.joined", "Carrying the lists over", shape, joined, fixed)
        unsure = np.flatnonzero(~table.read("sure"))
        if len(unsure) >= WORTH_IT * fresh * n:
            return None
        pending = np.setdiff1d(unsure, offered, assume_unique=True) if patches else unsure
        if len(pending):
            patches.append(self._fresh_lists(pending))
        cost = {"lists_searched": len(unsure), "share_of_pairs": (share + len(pending) / n) / fresh}
        return replaced(session, f"{self.name}.lists", table, patches, self.ranking.k) if patches else table, cost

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

    def _gains(self, carried: _Carried, offered: np.ndarray, rows: Match) -> tuple[CheckpointTable, list[_Patch]]:
        """The offered columns that clear each row's threshold, and their own lists if the same pass can find those."""
        session, shape, reading = self.session, (self.rows.count, self.lists.stored_width), self._reading()
        table = session.table(f"{self.name}.bars", "Reading the lists", shape, carried.thresholds, reading)
        thresholds = {name: Field(table, name) for name in self.lists.fields if name != "indices"}
        how, filled = ([self.space.metric], self.ranking, self.rescaling), partial(_filled, thresholds, self.ranking.k)
        picked, title = self._store("offered", offered), f"Distances to {len(offered):,} new rows"
        name, columns, both = (
            f"{self.name}.gains",
            replace(self.columns, picked=picked),
            BothWays(*how, thresholds=filled),
        )
        are_new = self.rows is self.columns and np.array_equal(offered, np.flatnonzero(rows.earlier < 0))
        choice = {"both": np.array(are_new and both.suits(session, len(offered), self.rows.count))}
        if not session.remember(f"{self.name}.ways", lambda: choice)["both"]:
            return session.run(name, title, Nearer(*how, thresholds=filled), self.space, self.rows, columns), []
        gains = session.run(name, title, both, self.space, columns, self.rows)
        return gains, [(picked, own_lists(session, f"{self.name}.new", gains, self.ranking, picked))]

    def _fresh_lists(self, rows: np.ndarray) -> _Patch:
        picked, title = self._store("unsure", rows), f"Neighbours of {len(rows):,} rows"
        how = [self.space.metric], replace(self.rows, picked=picked), self.columns, self.ranking, self.rescaling
        return picked, search(self.session, f"{self.name}.fresh", title, self.space, *how)
