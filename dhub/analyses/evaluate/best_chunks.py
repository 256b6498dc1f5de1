"""The fold that keeps each query's best documents, for documents with more chunks than a list should hold."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dhub.arrays import Arrays
from dhub.folds.base import Fold, FoldCost
from dhub.folds.panel import TILE_VALUES, Meeting, Panel
from dhub.rescalings.base import Rescaling
from dhub.stats.relevance import first_distinct

#: A chunk is better by the first of these in which it differs.
_ORDER = ("values", "primaries", "rows")
#: A pair's entry, with the copies and the indices that sorting makes of it.
_ENTRY_BYTES = 160


@dataclass(frozen=True)
class BestChunks(Fold):
    """The best chunk of each of k documents, from exact distances. The columns have their "documents" attached."""

    k: int
    rescaling: Rescaling | None

    @property
    def cost(self) -> FoldCost:
        sizes = {"kept": 32 * self.k, "left": _ENTRY_BYTES * self.k, "fixed": _ENTRY_BYTES * TILE_VALUES}
        return FoldCost("canonical", **sizes, right=_ENTRY_BYTES, nanoseconds=30)

    def start(self, left: Panel) -> Arrays:
        shape = len(left.numbers), self.k
        return {name: np.full(shape, np.inf) for name in _ORDER} | {"documents": np.full(shape, -1)}

    def update(self, state: Arrays, meeting: Meeting) -> None:
        left, right = meeting.left, meeting.right
        order = np.argsort(of_columns := right.attached["documents"][:, 0], kind="stable")
        documents, starts, sizes = np.unique(of_columns[order], return_index=True, return_counts=True)
        for rows, distances in meeting.tiles():
            values = distances
            if self.rescaling and left.statistics is not None and right.statistics is not None:
                values = self.rescaling.matrix(distances.copy(), left.statistics[rows], right.statistics)
            best, is_best = {"documents": np.tile(documents, (len(values), 1))}, np.ones(values.shape, bool)
            for name, keys in zip(_ORDER, (values, distances, right.numbers[None]), strict=True):
                keys = np.where(is_best, keys[:, order], np.inf)
                best[name] = np.minimum.reduceat(keys, starts, axis=1)
                is_best &= keys == np.repeat(best[name], sizes, axis=1)
            for name, merged in self.merge({name: kept[rows] for name, kept in state.items()}, best).items():
                state[name][rows] = merged

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        both = {name: np.hstack([first[name], second[name]]) for name in first}
        order = np.lexsort([both[name] for name in reversed(_ORDER)])
        documents, places = first_distinct(np.take_along_axis(both["documents"], order, 1), self.k)
        kept = np.take_along_axis(order, places, 1)
        return {name: np.take_along_axis(both[name], kept, 1) for name in _ORDER} | {"documents": documents}
