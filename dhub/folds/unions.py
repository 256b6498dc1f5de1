"""Mutual proximity from neighbour lists alone. Both sides have theirs attached, as "distances" and "indices"."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dhub.arrays import Arrays, prefixed
from dhub.folds.base import Fold, FoldCost
from dhub.folds.lists import Lists, Ranking
from dhub.folds.panel import Meeting, Panel
from dhub.folds.slices import slices
from dhub.kernels import unions as kernel

#: A union's bound and estimate, and whether they are exact.
FIELDS = {"bounds": np.int32, "estimates": np.int32, "exact": np.bool_}
_ENTRY_BYTES = 9
#: The slots of the kernel's hash table for each entry of a list, at least.
_SLOTS = 4
#: The rows whose lists are made at a time, times the entries of each.
_ENTRIES_AT_ONCE = 2**14


def frontier(width: int, n: int, ranking: Ranking) -> int:
    """The least union of a column that a list of this width lacks: its ball holds the list, and itself."""
    return width + ranking.own_entries + 1 if width + ranking.own_entries < n else n + 1


def ranked(ranking: Ranking, rows: np.ndarray, lists: Arrays, unions: np.ndarray, offered: np.ndarray) -> Arrays:
    """The rows' mutual proximity lists, from the `offered` entries of their plain `lists`."""
    found, count = Lists(ranking, rows), int(offered.sum())
    found.offer(
        np.nonzero(offered)[0],
        unions[offered].astype(np.float64),
        lists["distances"][offered],
        lists["indices"][offered].astype(np.int64),
        (np.arange(count), np.ones(count, np.int64)),
    )
    return prefixed("0/", found.arrays)


@dataclass(frozen=True)
class ListUnions(Fold):
    """The `FIELDS` of each entry in the rows' lists of this `width`. An entry that is not among the columns gets 0."""

    width: int
    n: int
    ranking: Ranking

    layout = "rows"

    @property
    def cost(self) -> FoldCost:
        size = _ENTRY_BYTES * self.width
        return FoldCost(kept=size, left=size, fixed=16 * _SLOTS * self.width, nanoseconds=0.05, distances=0)

    def start(self, left: Panel) -> Arrays:
        state: Arrays = {name: np.zeros((len(left.numbers), self.width), kind) for name, kind in FIELDS.items()}
        return state | {"least": np.empty((len(left.numbers), 0), np.int32)}

    def update(self, state: Arrays, meeting: Meeting) -> None:
        rows, columns = (
            (panel.numbers, panel.attached["distances"], panel.attached["indices"])
            for panel in (meeting.left, meeting.right)
        )
        table = np.empty((1 << (_SLOTS * self.width).bit_length(), 2), np.int32)
        for start, stop in slices(len(rows[0])):
            some, found = tuple(each[start:stop] for each in rows), tuple(state[name][start:stop] for name in FIELDS)
            kernel.list_unions(some, columns, self.n, self.ranking.skip_self, found, state["least"][start:stop], table)

    def finish(self, state: Arrays) -> Arrays:
        return {name: state[name] for name in FIELDS}


@dataclass(frozen=True)
class LeastUnions(ListUnions):
    """Mutual proximity lists, with an estimate for each union that is not exact.

    They are exact but for the rows marked "open". "flat" marks rows whose list shows no ball with k neighbours.
    """

    @property
    def cost(self) -> FoldCost:
        k, size = self.ranking.k, _ENTRY_BYTES * self.width
        fixed = 100 * max(_ENTRIES_AT_ONCE, 2 * self.width) + self.ranking.key_bytes
        return FoldCost(kept=20 * k + 2, left=size + 44 * k, fixed=fixed, nanoseconds=0.05, distances=0)

    def start(self, left: Panel) -> Arrays:
        state = super().start(left) | dict(left.attached) | {"rows": left.numbers}
        state["least"] = np.full((len(left.numbers), self.ranking.k), self.n, np.int32)
        # This stays for the entries that the kernel finds to be too far.
        state["bounds"][:] = state["estimates"][:] = self.n + 1
        return state

    def finish(self, state: Arrays) -> Arrays:
        step = max(1, _ENTRIES_AT_ONCE // self.width)
        parts = [
            self._lists({name: values[start : start + step] for name, values in state.items()})
            for start in range(0, len(state["rows"]), step)
        ]
        return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}

    def _lists(self, state: Arrays) -> Arrays:
        kth, distances = state["least"][:, -1:], state["distances"]
        lists = ranked(self.ranking, state["rows"], state, state["estimates"], state["estimates"] <= kth)
        is_open = ((state["bounds"] <= kth) & ~state["exact"]).any(axis=1)
        is_open |= kth[:, 0] >= frontier(self.width, self.n, self.ranking)
        return lists | {"open": is_open, "flat": distances[:, self.ranking.k - 1] == distances[:, -1]}
