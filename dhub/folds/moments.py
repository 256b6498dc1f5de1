"""The mean and standard deviation of all of a row's distances."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dhub.arrays import Arrays
from dhub.folds.base import Fold, FoldCost, Layout
from dhub.folds.panel import Meeting, Panel
from dhub.kernels import blocks
from dhub.kernels.listed import add_moments


@dataclass(frozen=True)
class Moments(Fold):
    """Both as "statistics". In the layout "rows" no cut of the data changes a bit of them, as a ranking needs."""

    skip_self: bool
    layout: Layout = "rows"
    #: Whether angular distances are taken as chords, √(2d).
    chords: bool = False

    @property
    def cost(self) -> FoldCost:
        return FoldCost(kept=24, left=160, right=32 * blocks.ROWS, nanoseconds=3)

    def _values(self, distances: np.ndarray) -> np.ndarray:
        return np.sqrt(2 * distances) if self.chords else distances

    def start(self, left: Panel) -> Arrays:
        count = len(left.numbers)
        return {"sums": np.zeros((count, 4)), "counts": np.zeros(count), "own": np.full((count, 1), np.nan)}

    def update(self, state: Arrays, meeting: Meeting) -> None:
        """Sums are taken about a pivot that copies share. The row itself is added, and taken out at the end."""
        pairing, rows, columns = meeting.exact(), meeting.left.numbers, meeting.right.numbers
        if "pivots" not in state:
            first = np.arange(min(2, len(columns)))
            opening = pairing.distances(np.repeat(np.arange(len(rows)), len(first)), np.tile(first, len(rows)))
            state["pivots"] = self._values(opening.reshape(len(rows), -1).max(axis=1))
        for part, distances in meeting.tiles(blocks.ROWS):
            add_moments(self._values(distances), state["pivots"][part], 1.0, state["sums"][part])
        inside = np.flatnonzero((rows >= columns[0]) & (rows <= columns[-1]) & self.skip_self)
        state["own"][inside, 0] = self._values(pairing.distances(inside, rows[inside] - columns[0]))
        state["counts"] += len(columns)

    def finish(self, state: Arrays) -> Arrays:
        pivots, sums, counted = state["pivots"], state["sums"], ~np.isnan(state["own"][:, 0])
        corrected, counts = sums[counted], state["counts"] - counted
        add_moments(state["own"][counted], pivots[counted], -1.0, corrected)
        sums[counted] = corrected
        first, second = (sums[:, ::2] + sums[:, 1::2]).T / np.maximum(counts, 1)
        unit = np.where(pivots > 0, pivots, 1)
        both = [pivots + first * unit, np.sqrt(np.maximum(second - first * first, 0)) * unit]
        return {"statistics": np.column_stack(both), "counts": counts}

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        (mean, deviation), (other_mean, other_deviation) = first["statistics"].T, second["statistics"].T
        counts = first["counts"] + second["counts"]
        share, gap = second["counts"] / np.maximum(counts, 1), other_mean - mean
        within = np.hypot(deviation * np.sqrt(1 - share), other_deviation * np.sqrt(share))
        both = [mean + gap * share, np.hypot(within, gap * np.sqrt(share * (1 - share)))]
        return {"statistics": np.column_stack(both), "counts": counts}
