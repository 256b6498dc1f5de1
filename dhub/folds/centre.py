"""The centre of some rows, and how near each row is to a centre. Both look only at the left panel."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from dhub.arrays import Arrays, Rows
from dhub.folds.base import BlockFold, Fold, FoldCost
from dhub.folds.panel import Meeting, Panel
from dhub.folds.slices import check_stop

_STEP_VALUES = 2**15
#: A centre is dense, so wider rows get none.
WIDEST = 2**20


@dataclass(frozen=True)
class Nearness:
    """What it means under a metric to be near the centre: a large product with it, or else a short Euclidean gap."""

    product: bool = True
    #: Whether rows are first scaled to length 1, less their own means, and made 0 or 1.
    unit: bool = False
    centred: bool = False
    binary: bool = False


#: By a metric's form.
NEARNESS = {
    **dict.fromkeys(("l2", "l1", "max", "quarters", "power", "hamming"), Nearness(product=False)),
    "dot": Nearness(),
    "cosine": Nearness(unit=True),
    "correlation": Nearness(unit=True, centred=True),
    "jaccard": Nearness(unit=True, binary=True),
}


def _squares(rows: Rows) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows) if isinstance(rows, np.ndarray) else _times(rows.power(2), None)


def _times(rows: Rows, vector: np.ndarray | None) -> np.ndarray:
    """Each row's product with a vector, or its sum. Unlike BLAS, einsum adds in one order and starts no threads."""
    if vector is None:
        return np.asarray(rows.sum(axis=1)).reshape(-1)
    return np.einsum("ij,j->i", rows, vector) if isinstance(rows, np.ndarray) else rows @ vector


@dataclass(frozen=True)
class Vectors:
    """Rows as float64, in a unit that keeps their squares in range."""

    nearness: Nearness
    features: int
    magnitude: float

    @property
    def unit(self) -> float:
        exponent = math.frexp(self.magnitude)[1]
        return math.ldexp(0.5, exponent) if abs(exponent) > 200 else 1

    def cost(self, width: float) -> FoldCost:
        fixed = 32 * (_STEP_VALUES + self.features)
        return FoldCost(kept=16, left=96, fixed=fixed, nanoseconds=3 * width, distances=0)

    def steps(self, panel: Panel) -> Iterator[Rows]:
        rows = panel.points.rows
        step = rows.shape[0] if panel.points.sparse else max(1, _STEP_VALUES // self.features)
        for start in range(0, rows.shape[0], step):
            check_stop()
            part = rows[start : start + step].astype(np.float64)
            if self.unit != 1:
                values = part.data if panel.points.sparse else part
                values /= self.unit
            yield part

    def weighted(self, rows: Rows, squares: np.ndarray | None = None) -> tuple[Rows, np.ndarray]:
        """The rows as the metric sees them, but for their means, and a factor for each."""
        if not self.nearness.unit:
            return rows, np.ones(rows.shape[0])
        if self.nearness.binary:
            rows, squares = (rows != 0).astype(np.float64), None
        squares = own = _squares(rows) if squares is None else squares
        if self.nearness.centred:
            own = squares - _times(rows, None) ** 2 / self.features
        return rows, 1 / np.sqrt(np.where(own > 1e-13 * squares, own, np.inf))


@dataclass(frozen=True)
class Sum(BlockFold):
    """Of a block's rows, as "sum". `centre` makes the mean of all blocks."""

    vectors: Vectors
    #: Values per row.
    width: float
    layout = "rows"

    @property
    def cost(self) -> FoldCost:
        return self.vectors.cost(self.width)

    def open(self, numbers: np.ndarray, earlier: Arrays | None) -> np.ndarray:
        return np.zeros(self.vectors.features)

    def meet(self, meeting: Meeting, left_state: np.ndarray, right_state: None) -> None:
        for rows, factors in map(self.vectors.weighted, self.vectors.steps(meeting.left)):
            left_state += np.einsum("i,ij->j", factors, rows) if isinstance(rows, np.ndarray) else factors @ rows

    def close(self, state: np.ndarray) -> Arrays:
        return {"sum": state}

    def combine(self, numbers: np.ndarray, earlier: Arrays | None, partials: Iterator[Arrays]) -> Arrays:
        return next(partials)

    def centre(self, blocks: Iterator[Arrays], count: int) -> np.ndarray:
        mean = reduce(np.add, (block["sum"] for block in blocks)) / count
        return mean - mean.mean() if self.vectors.nearness.centred else mean


@dataclass(frozen=True)
class ToCentre(Fold):
    """Each row's "nearness" to the centre, in the vectors' own unit, and its Euclidean "norm"."""

    vectors: Vectors
    width: float
    centre: np.ndarray
    layout = "rows"

    @property
    def cost(self) -> FoldCost:
        return self.vectors.cost(self.width)

    def start(self, left: Panel) -> Arrays:
        nearness, squares = map(np.concatenate, zip(*map(self._measure, self.vectors.steps(left)), strict=True))
        with np.errstate(over="ignore"):
            return {"nearness": nearness, "norm": np.sqrt(squares) * self.vectors.unit}

    def _measure(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        squares, centre = _squares(rows), self.centre
        if self.vectors.nearness.product:
            rows, factors = self.vectors.weighted(rows, squares)
            return factors * _times(rows, centre), squares
        if isinstance(rows, np.ndarray):
            return -np.sqrt(_squares(np.subtract(rows, centre, out=rows))), squares
        return -np.sqrt(np.maximum(squares - 2 * _times(rows, centre) + _squares(centre[None]), 0)), squares

    def update(self, state: Arrays, meeting: Meeting) -> None:
        """The left panel holds all that is needed."""
