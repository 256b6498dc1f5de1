"""The fold that finds each row's nearest columns, under one or several metrics."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from dhub.arrays import Arrays, by_plane, under
from dhub.folds import nearest
from dhub.folds.base import BlockFold, Needs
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
    #: Takes the place of `fold_nearest`. The engine sets it to run the pass on a card.
    back_end: Callable[..., None] | None = None

    layout = "symmetric"
    groups_copies = True
    prunes_by = ("values", "primaries")

    @property
    def needs(self) -> Needs:
        planes, k = len(self.metrics), self.ranking.k
        swept, waiting = nearest.bytes_per_row(planes), nearest.waiting_bytes(k, planes)
        refill = planes * k * _REFILL_NANOSECONDS * (k >= _LONG_LIST)
        sizes = {"kept": planes * k * 24, "left": swept + waiting, "right": swept, "mirrored": waiting}
        return Needs("screen", **sizes, nanoseconds=0, distances=self.distances, refill_nanoseconds=refill)

    def open(self, numbers: np.ndarray, earlier: Arrays | None) -> list[Lists]:
        return [Lists(self.ranking, numbers, earlier and under(f"{at}/", earlier)) for at in range(len(self.metrics))]

    def meet(self, meeting: Meeting, mine: list[Lists], theirs: list[Lists] | None) -> None:
        fold = self.back_end or nearest.fold_nearest
        fold(self.metrics, meeting.frames[0], meeting.left, meeting.right, mine, theirs, self.rescaling)

    def close(self, state: list[Lists]) -> Arrays:
        return by_plane([lists.entries() for lists in state])

    def combine(self, numbers: np.ndarray, earlier: Arrays | None, partials: Iterator[Arrays]) -> Arrays:
        planes = self.open(numbers, earlier)
        for found in partials:
            for at, lists in enumerate(planes):
                lists.merge(under(f"{at}/", found))
        return by_plane([lists.arrays for lists in planes])

    @property
    def has_bounds(self) -> bool:
        """Whether a lower bound on a distance gives one on its value, so that `may_reach` can be asked."""
        return len(self.metrics) == 1 and (self.rescaling is None or self.rescaling.monotone is not None)

    def may_reach(self, floors: np.ndarray, mine: np.ndarray, theirs: np.ndarray, bars: np.ndarray) -> np.ndarray:
        """Whether pairs at least `floors` apart can be as good as their rows' `bars`.

        The two sides' statistics lie in boxes, with a line per row or column for each of their corners.
        """
        if self.rescaling:
            corners = (self.rescaling.matrix(floors.copy(), *each) for each in product(mine, theirs))
            # The functions are monotone only up to their rounding.
            floors, bars = reduce(np.minimum, corners), bars + abs(bars) * 2.0**-30 + 1e-300
        return ~(floors > bars[:, None])

    def worst(self, state: list[Lists]) -> np.ndarray:
        """The worst value in each row's list."""
        return state[0].arrays["values"][:, -1]

    def finished(self, state: list[Lists]) -> Arrays:
        """The result, if the state has met all columns that matter."""
        return by_plane([lists.arrays for lists in state])


@dataclass(frozen=True, kw_only=True)
class Nearer(Nearest):
    """Only the columns that are no farther than each row's bar. The rest of a list keeps the bar, without an index."""

    #: For some rows' numbers, lists without indices that hold the bar throughout.
    bars: Callable[[np.ndarray], Arrays]

    def open(self, numbers: np.ndarray, earlier: Arrays | None) -> list[Lists]:
        return super().open(numbers, earlier) if earlier else [Lists(self.ranking, numbers, self.bars(numbers))]
