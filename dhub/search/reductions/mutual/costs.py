"""The steps' rough costs, in nanoseconds. They choose the way, and no result depends on them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dhub.search.reductions.mutual.counts import MutualSearch

#: For each pair, beside its distances: of a sketch, of the rounds that follow, and of a count's centre and witness.
_SKETCH, _ROUNDS, _CENTRE = 6.5, 5, 0.7
#: A union and a witness, and an entry of a deep list with its share of the unions.
_UNION, _ENTRY = 0.4, 500
#: What a pair holds of memory while it is counted.
_PAIR_BYTES = 200


@dataclass(frozen=True)
class StepCosts:
    search: MutualSearch
    #: The rows of the corpus.
    n: int

    def lists(self, rows: float, depth: int) -> float:
        space = self.search.space
        return rows * (
            1.5 * space.nanoseconds("screen") * self.n + depth * (_ENTRY + 4 * space.nanoseconds("canonical"))
        )

    def sketches(self, rows: float) -> float:
        return rows * self.n * (self.search.space.nanoseconds("tight") + _SKETCH)

    def rounds(self, rows: float) -> float:
        return rows * self.n * (2 * self.search.space.nanoseconds("tight") + _ROUNDS)

    def counts(self, pairs: float) -> float:
        """In two passes. Pairs share their centres if those fit in memory together."""
        space, n = self.search.space, self.n
        held = n * space.panel_cost("tight", lean=False).left_bytes + pairs * _PAIR_BYTES
        fits = held < self.search.session.resources.pool_bytes / 2
        centres = -2 * n * math.expm1(-pairs / n / 4) if fits else pairs
        return n * (centres * (space.nanoseconds("tight") + _CENTRE) + pairs * _UNION)


def counts_beat_sketches(search: MutualSearch, stage: str, pairs: int) -> bool:
    """Whether counting so many unions costs less than ruling most of them out. A resumed run keeps its choice."""
    costs = StepCosts(search, search.corpus.n)
    choice = {"counts": np.array(costs.counts(pairs) < costs.sketches(costs.n))}
    return bool(search.session.remember(f"{stage}-choice", lambda: choice)["counts"])
