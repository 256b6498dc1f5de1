"""The per-row statistics by which secondary distances rescale a metric."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.panels import RowSet
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.engine.validation import Data
from dhub.folds.listed import CentroidGaps
from dhub.folds.moments import Moments
from dhub.search.graph import Graph
from dhub.search.reductions.softmax import Softmax
from dhub.storage.checkpoints import Field
from dhub.storage.source import Source
from dhub.storage.subset import take

FIELD = "statistics"


@dataclass(frozen=True)
class Fitting:
    """What is needed to take the statistics of `rows`, measured against `among`."""

    session: Session
    name: str
    space: Space
    rows: Data
    among: Data
    #: Finds each row's `reduction_k` nearest.
    graph: Callable[[], Graph]
    softmax: Callable[[], Softmax]
    #: None for the default.
    temperature: float | None


def _summarised(lists: Source, summarise: Callable[[np.ndarray], np.ndarray], rows: range) -> Arrays:
    return {FIELD: summarise(take(lists, rows))}


def _of_lists(fitting: Fitting, lists: Source, summarise: Callable[[np.ndarray], np.ndarray], width: int = 1) -> Field:
    return Field(
        fitting.session.table(fitting.name, "Scales", lists.shape, partial(_summarised, lists, summarise)), FIELD, width
    )


def last_distance(fitting: Fitting) -> Field:
    return _of_lists(fitting, fitting.graph().distances, partial(np.max, axis=1))


def mean_distance(fitting: Fitting) -> Field:
    return _of_lists(fitting, fitting.graph().distances, lambda distances: distances.mean(axis=1))


def soft_nearest(fitting: Fitting) -> Source:
    softmax = fitting.softmax()
    return softmax.inverted(softmax.temperature(fitting.temperature))


def balanced_nearest(fitting: Fitting) -> Source:
    softmax = fitting.softmax()
    return softmax.balanced(softmax.temperature(fitting.temperature))


def neighbor_set(fitting: Fitting) -> Field:
    lists = fitting.graph().indices
    return _of_lists(fitting, lists, partial(np.sort, axis=1), lists.shape[1])


def centroid_gap(fitting: Fitting) -> Field:
    among = fitting.among.source
    rows = RowSet(fitting.rows.source, attached={"partners": fitting.graph().indices}, partners=among)
    # A row is loaded with its neighbours, so a single column is enough to have it visited.
    column = RowSet(among, picked=np.zeros(1, np.int64))
    return Field(fitting.session.run(fitting.name, "Centroids", CentroidGaps(), fitting.space, rows, column), FIELD)


def mean_and_deviation(fitting: Fitting) -> Field:
    fold, sides = Moments(fitting.rows is fitting.among), (RowSet(fitting.rows.source), RowSet(fitting.among.source))
    return Field(fitting.session.run(fitting.name, "Means and deviations", fold, fitting.space, *sides), FIELD, 2)


class _Floored(Source):
    """Statistics whose last value is a scale that is divided by."""

    def __init__(self, statistics: Source, floor: float) -> None:
        self._statistics, self._floor = statistics, floor
        self.name, self.shape, self.dtype = statistics.name, statistics.shape, statistics.dtype

    def read(self, start: int, stop: int) -> np.ndarray:
        values = np.array(self._statistics.read(start, stop))
        values[values[:, -1] == 0, -1] = self._floor
        return values


def _zeros_and_least(statistics: Source, rows: range) -> tuple[int, float]:
    scales = take(statistics, rows)[:, -1]
    return int((scales == 0).sum()), float(scales[scales > 0].min(initial=np.inf))


def without_zeros(session: Session, sides: Sequence[Source], reduction: str, cause: str) -> list[Source]:
    """The last side is the corpus. It alone sets the stand-in, so that no query depends on another."""
    found = [session.scan(side.shape, partial(_zeros_and_least, side)) for side in sides]
    least = min(part[1] for part in found[-1])
    floor = least if least < np.inf else 1.0
    if zeros := sum(part[0] for side in found for part in side):
        session.warn(f"{reduction}: {zeros:,} points have a scale of 0, as {cause}; {floor:g} stands in.")
    return [_Floored(side, floor) for side in sides]
