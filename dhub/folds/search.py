"""The fold that finds each row's nearest columns, under one or several metrics."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from dhub.arrays import Arrays, numbered, under
from dhub.folds import nearest
from dhub.folds.base import BlockFold, FoldCost
from dhub.folds.lists import Lists, Ranking
from dhub.folds.panel import Meeting
from dhub.metrics.metric import Metric
from dhub.rescalings.base import Rescaling

#: From this length on, the entries that a later block pushes out again cost about this much per kept one.
_LONG_LIST, _REFILL_NANOSECONDS = 32, 400


@dataclass(frozen=True)
class Nearest(BlockFold):
    """Lists for each metric, as the fields "0/indices", "0/values", "1/indices" and so on."""

    metrics: Sequence[Metric]
    ranking: Ranking
    #: What the sides' statistics are for.
    rescaling: Rescaling | None = None
    #: What all the metrics cost together, as a multiple of the first.
    distances: float = 1
    #: Takes the place of `fold_nearest`. The engine sets it to run the pass on a GPU.
    back_end: Callable[..., None] | None = None

    layout = "symmetric"
    groups_copies = True
    prunes_by = ("values", "primaries")

    @property
    def cost(self) -> FoldCost:
        metric_count, k = len(self.metrics), self.ranking.k
        swept, waiting = nearest.bytes_per_row(metric_count), nearest.waiting_bytes(k, metric_count)
        refill = metric_count * k * _REFILL_NANOSECONDS if k >= _LONG_LIST else 0
        sizes = {"kept": metric_count * k * 24, "left": swept + waiting, "right": swept, "mirrored": waiting}
        sizes["fixed"] = int(FoldCost.fixed) + self.ranking.key_bytes
        return FoldCost("screen", **sizes, nanoseconds=0, distances=self.distances, refill_nanoseconds=refill)

    def open(self, numbers: np.ndarray, earlier: Arrays | None) -> list[Lists]:
        return [Lists(self.ranking, numbers, earlier and under(f"{at}/", earlier)) for at in range(len(self.metrics))]

    def meet(self, meeting: Meeting, left_state: list[Lists], right_state: list[Lists] | None) -> None:
        fold = self.back_end or nearest.fold_nearest
        fold(self.metrics, meeting.frames[0], meeting.left, meeting.right, left_state, right_state, self.rescaling)

    def close(self, state: list[Lists]) -> Arrays:
        return numbered([lists.entries() for lists in state])

    def combine(self, numbers: np.ndarray, earlier: Arrays | None, partials: Iterator[Arrays]) -> Arrays:
        state = self.open(numbers, earlier)
        for found in partials:
            for at, lists in enumerate(state):
                lists.merge(under(f"{at}/", found))
        return numbered([lists.arrays for lists in state])

    @property
    def has_bounds(self) -> bool:
        """Whether a lower bound on a distance gives one on its value, so that `may_reach` can be asked."""
        return len(self.metrics) == 1 and (self.rescaling is None or self.rescaling.monotone is not None)

    def may_reach(
        self, lower_bounds: np.ndarray, queries: np.ndarray, corpus: np.ndarray, thresholds: np.ndarray
    ) -> np.ndarray:
        """Whether pairs at least `lower_bounds` apart can be as good as their rows' `thresholds`.

        The two sides' statistics lie in boxes, with an entry per row or column for each of their corners.
        """
        if self.rescaling:
            corners = (self.rescaling.matrix(lower_bounds.copy(), *each) for each in product(queries, corpus))
            # The functions are monotone only up to their rounding.
            lower_bounds, thresholds = reduce(np.minimum, corners), thresholds + abs(thresholds) * 2.0**-30 + 1e-300
        return ~(lower_bounds > thresholds[:, None])

    def worst(self, state: list[Lists]) -> np.ndarray:
        """The worst value in each row's list."""
        return state[0].arrays["values"][:, -1]

    def finished(self, state: list[Lists]) -> Arrays:
        """The result, if the state has met all columns that matter."""
        return numbered([lists.arrays for lists in state])


@dataclass(frozen=True, kw_only=True)
class Nearer(Nearest):
    """Only the columns within each row's threshold. The rest of a list keeps the threshold, without an index."""

    #: For some rows' numbers, lists without indices that hold the threshold throughout.
    thresholds: Callable[[np.ndarray], Arrays]

    def open(self, numbers: np.ndarray, earlier: Arrays | None) -> list[Lists]:
        return super().open(numbers, earlier) if earlier else [Lists(self.ranking, numbers, self.thresholds(numbers))]
