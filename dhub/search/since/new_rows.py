"""In a self-join, one pass of the new rows over all rows gives both their own lists and the others' gains."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from dhub.arrays import Arrays, prefixed
from dhub.engine.session import Session
from dhub.folds.base import FoldCost
from dhub.folds.lists import Lists, Ranking
from dhub.folds.panel import Meeting
from dhub.folds.search import Nearer
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.source import Source
from dhub.storage.subset import take

#: Each task fills the new rows' lists from nothing, which fewer columns than this do not repay.
_FEWEST_COLUMNS = 20_000
#: The share of a task's memory that the lists of either side get.
_LIST_SHARE = 1 / 3


@dataclass
class _Side:
    """Only a meeting tells which side of the pass some rows are, and so how their lists start."""

    numbers: np.ndarray
    lists: list[Lists] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class BothWays(Nearer):
    """The columns' lists are those of `Nearer`. Each checkpoint also has the rows' lists among its own columns."""

    layout = "columns"  # type: ignore[assignment]

    @property
    def cost(self) -> FoldCost:
        cost = super().cost
        return replace(cost, right=cost.right + cost.mirrored)

    def suits(self, session: Session, new: int, n: int) -> bool:
        most = _LIST_SHARE * session.resources.task_bytes / (4 * self.cost.kept)
        return not session.devices and max(new, min(n, _FEWEST_COLUMNS)) <= most

    def open(self, numbers: np.ndarray, earlier: Arrays | None) -> _Side:  # type: ignore[override]
        return _Side(numbers)

    def meet(self, meeting: Meeting, left_state: _Side, right_state: _Side) -> None:  # type: ignore[override]
        if not left_state.lists:
            left_state.lists = [Lists(self.ranking, left_state.numbers)]
            right_state.lists = super().open(right_state.numbers, None)
        super().meet(meeting, left_state.lists, right_state.lists)

    def close(self, state: _Side) -> Arrays:  # type: ignore[override]
        return self.finished(state.lists)

    def combine(self, numbers: np.ndarray, earlier: Arrays | None, partials: Iterator[Arrays]) -> Arrays:
        return next(partials)


def _merged(table: CheckpointTable, ranking: Ranking, new: Source, rows: range) -> Arrays:
    numbers = take(new, rows)[:, 0]
    lists = Lists(ranking, numbers)
    for name in table.names:
        lists.merge(Lists(ranking, numbers, table.checkpoints.load(name, "rows/0/", rows=rows)).entries())
    return prefixed("0/", lists.arrays)


def own_lists(session: Session, name: str, table: CheckpointTable, ranking: Ranking, new: Source) -> CheckpointTable:
    """The `new` rows' lists, from the result of `BothWays`."""
    merge, fixed = partial(_merged, table, ranking, new), Field.read_overhead + ranking.key_bytes
    return session.table(name, "Lists of the new rows", (new.shape[0], ranking.k), merge, fixed)
