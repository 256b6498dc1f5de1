"""Folds over the columns that each row's list names: the left side's attached "partners", with −1 for none."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from dhub.arrays import Arrays, Rows
from dhub.folds.base import Fold, FoldCost
from dhub.folds.panel import Meeting, Panel
from dhub.folds.slices import check_stop

_CENTROID_VALUES = 2**15


def _named(meeting: Meeting) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and the places of the list entries that the right panel holds, and their rows in it."""
    partners, first = meeting.left.attached["partners"], meeting.right.numbers[0]
    rows, places = np.nonzero((partners >= first) & (partners <= meeting.right.numbers[-1]))
    return rows, places, partners[rows, places] - first


@dataclass(frozen=True)
class ListedDistances(Fold):
    """The canonical distance to each partner as "distances", with −inf for none."""

    width: int

    @property
    def cost(self) -> FoldCost:
        return FoldCost(kept=8 * self.width, left=72 * self.width, nanoseconds=0.01, distances=0)

    def start(self, left: Panel) -> Arrays:
        return {"distances": np.full(left.attached["partners"].shape, -np.inf)}

    def update(self, state: Arrays, meeting: Meeting) -> None:
        rows, places, columns = _named(meeting)
        state["distances"][rows, places] = meeting.exact().distances(rows, columns)

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return {"distances": np.maximum(first["distances"], second["distances"])}


@dataclass(frozen=True)
class CentroidGaps(Fold):
    """The squared distance from each row to the mean of its partners, as "statistics". They are loaded with it."""

    layout = "rows"

    @property
    def cost(self) -> FoldCost:
        return FoldCost(fixed=128 * _CENTROID_VALUES, nanoseconds=0.01, distances=0)

    def start(self, left: Panel) -> Arrays:
        assert left.places is not None
        rows, places = left.points.rows, left.places
        step = max(1, _CENTROID_VALUES // (places.shape[1] * rows.shape[1]))
        if left.points.sparse:  # made dense over the features that a step's rows use
            step = max(1, math.isqrt(4 * _CENTROID_VALUES // int(np.diff(rows.indptr).max() + 1)) // places.shape[1])
        with np.errstate(over="ignore"):
            gaps = [_gaps(rows, places[at : at + step]) for at in range(0, len(places), step)]
        return {"statistics": np.concatenate(gaps)[:, None]}

    def update(self, state: Arrays, meeting: Meeting) -> None:
        """The left panel holds all that is needed."""


def _gaps(rows: Rows, places: np.ndarray) -> np.ndarray:
    check_stop()
    values = rows[places.reshape(-1)]
    if not isinstance(values, np.ndarray):
        values = values[:, np.union1d(values.indices, [0])].toarray()
    values = values.reshape(*places.shape, -1)
    # Running sums fix the order of addition: by place in the list, then by feature.
    sums = np.cumsum(values[:, 1:], axis=1, dtype=np.float64)[:, -1]
    return np.cumsum(np.square(values[:, 0] - sums / (places.shape[1] - 1)), axis=1)[:, -1]


@dataclass(frozen=True)
class AmongPartners(Fold):
    """For pairs of places in a row's list, the canonical "distances" of the two partners, or NaN if one is missing."""

    #: Two rows of places.
    pairs: np.ndarray
    layout = "rows"

    @property
    def cost(self) -> FoldCost:
        return FoldCost(kept=8 * self.pairs.shape[1], left=64 * self.pairs.shape[1], nanoseconds=0.01, distances=0)

    def start(self, left: Panel) -> Arrays:
        return {}

    def update(self, state: Arrays, meeting: Meeting) -> None:
        left = meeting.left
        assert left.places is not None
        present = (left.attached["partners"][:, self.pairs] >= 0).all(axis=1)
        ends = (left.places[:, places + 1][present] for places in self.pairs)
        state["distances"] = np.full(present.shape, np.nan)
        state["distances"][present] = replace(meeting, right=left).exact().distances(*ends)
