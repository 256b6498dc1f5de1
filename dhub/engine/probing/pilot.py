"""Whether probing will beat the exact search, judged by where the neighbours of a few rows lie."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dhub.engine.grid import Blocks
from dhub.engine.probing.forecast import WORTH_IT, ProbingCost, missed_after_neighbours
from dhub.engine.pruning.centres import pairing
from dhub.engine.space import Space
from dhub.metrics.triangle import Triangle

#: The neighbours of a pilot's row that are looked at, and the distances to centres that are held at a time.
NEIGHBOURS, _AT_ONCE = 8, 2**17
#: Of the neighbours that may be missed, the share that the samples' margin leaves.
_LEFT_BY_MARGIN = 0.8
#: The pilot's rows are few, so more centres are ranked than they seem to need.
_SPARE = 1.5


@dataclass(frozen=True)
class Pilot:
    """For some rows and a few of the neighbours of each."""

    #: How many of its nearest centres a row must probe to meet each neighbour, or that neighbour to meet it.
    needed: np.ndarray
    #: The mean share of the corpus in a row's nearest region, in its two nearest, and so on.
    shares: np.ndarray
    #: The mean share in the regions that the triangle inequality cannot rule out.
    unbounded: float

    @classmethod
    def of(
        cls,
        space: Space,
        centres: np.ndarray,
        sizes: np.ndarray,
        rows: np.ndarray,
        neighbours: np.ndarray,
        self_join: bool,
        has_bounds: bool,
    ) -> Pilot:
        """`neighbours` has the same number for each row, with the farthest last. `sizes` are the regions' shares."""
        needed, shares, unbounded = [], np.zeros(len(centres)), 0.0
        for part in Blocks(len(rows), max(_AT_ONCE // len(centres) // neighbours.shape[1], 1)):
            some, theirs = rows[part.start : part.stop], neighbours[part.start : part.stop]
            own = pairing(space, some, centres).matrix()
            others = pairing(space, np.concatenate(theirs), centres).matrix().reshape(*theirs.shape[:2], -1)
            ranks = (own[:, None] < np.take_along_axis(own, others.argmin(axis=2), 1)[..., None]).sum(axis=2)
            if self_join:
                back = others[np.arange(len(some)), :, own.argmin(axis=1)]
                ranks = np.minimum(ranks, (others < back[..., None]).sum(axis=2))
            needed.append(ranks + 1)
            shares += sizes[np.argsort(own, axis=1, kind="stable")].cumsum(axis=1).sum(axis=0)
            unbounded += _unbounded(space, some, theirs[:, -1].copy(), own, sizes) if has_bounds else len(some)
        return cls(np.concatenate(needed), shares / len(rows), unbounded / len(rows))

    def _width(self, missed: np.ndarray, cost: ProbingCost) -> int:
        """The fewest probes that miss few enough, if each number of them from 1 on has `missed` so many."""
        return int(np.argmax(missed <= _LEFT_BY_MARGIN * (1 - cost.min_recall))) + 1

    def width(self, cost: ProbingCost) -> int:
        """How many of its nearest centres to rank for each row, or 0 if the exact search is faster."""
        rows = self.shares * cost.work.columns.count
        missed = 1 - np.bincount(self.needed.ravel() - 1, minlength=len(rows)).cumsum() / self.needed.size
        alone = self._width(missed, cost)
        ways = {min(math.ceil(_SPARE * alone) + 2, len(rows)): cost.total(alone, rows[alone - 1])}
        if cost.work.self_join:
            fewer = self._width(missed_after_neighbours(missed), cost)
            ways.setdefault(fewer, cost.total(fewer, rows[fewer - 1]) + cost.neighbour_round)
        best = min(ways, key=ways.__getitem__)
        return best if ways[best] < WORTH_IT * min(cost.exact, cost.exact_in_regions(self.unbounded)) else 0


def _unbounded(
    space: Space, rows: np.ndarray, farthest: np.ndarray, to_centres: np.ndarray, sizes: np.ndarray
) -> float:
    triangle, each = Triangle(space.metric, rows.shape[1]), np.arange(len(rows))
    lengths, reach = triangle.lengths(to_centres), pairing(space, rows, farthest).distances(each, each)
    bounds = triangle.lower_bounds(lengths, np.full(1, np.inf), lengths.min(axis=1, keepdims=True), np.zeros(1))
    return float(np.where(bounds <= reach[:, None], sizes, 0).sum())
