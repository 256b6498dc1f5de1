"""The distance less an offset for each row: 2d − x − y, and d² − x − y."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dhub.kernels.memory import Pointer, Record, floats, shift
from dhub.kernels.pair import SLACK, TILE_COLS, unit_of
from dhub.metrics.operands import Fields
from dhub.metrics.screens import Pairing
from dhub.rescalings.base import DEVICE_SLACK, DEVICE_TINY, DeviceRule, Rescaling, TileBound

if TYPE_CHECKING:
    from torch import Tensor

_LARGE = 2.0**120


def _difference(d: float, x: Pointer, y: Pointer, width: int) -> float:
    return 2 * d - x[0] - y[0]


def _squared_difference(d: float, x: Pointer, y: Pointer, width: int) -> float:
    return d * d - x[0] - y[0]


def _offsets(values: np.ndarray, pairing: Pairing) -> Fields:
    offsets = np.maximum(values[:, 0] / pairing.unit, -_LARGE)
    offsets[offsets > _LARGE] = np.inf
    return {"fast": offsets + abs(offsets) * SLACK}


def _squared_offsets(values: np.ndarray, pairing: Pairing) -> Fields:
    return _offsets(values / pairing.unit, pairing)


def _bound(pair: Record, queries: Record, row: int, corpus: Record, column: int, keys: Pointer) -> None:
    x, ys = floats(queries.fast)[row], shift(floats(corpus.fast), column)
    for j in range(TILE_COLS):
        keys[j] = np.float32(2) * (keys[j] - abs(keys[j]) * np.float32(SLACK)) - (x + ys[j])


def _bound_squares(pair: Record, queries: Record, row: int, corpus: Record, column: int, keys: Pointer) -> None:
    x, ys = floats(queries.fast)[row], shift(floats(corpus.fast), column)
    for j in range(TILE_COLS):
        keys[j] = keys[j] * keys[j] * np.float32(1 - SLACK) - (x + ys[j])


def _in_unit(pair: Record, statistics: Record, worst: float, primary: float) -> float:
    return worst / unit_of(pair)


def _in_squared_unit(pair: Record, statistics: Record, worst: float, primary: float) -> float:
    # The small term covers a square that underflowed.
    return (worst + 1e-320) / unit_of(pair) / unit_of(pair)


@dataclass(frozen=True)
class _DifferenceRule(DeviceRule):
    weight: float
    squared: bool

    def value(self, d: Tensor, x: Tensor, y: Tensor, direction: int) -> Tensor:
        term, x, y = self.weight * (d * d if self.squared else d), x[:, 0], y[:, 0]
        return term - x - y + direction * (DEVICE_SLACK * (term.abs() + x.abs() + y.abs()) + DEVICE_TINY)

    def query_terms(self, threshold: Tensor, x: Tensor, unit: float) -> tuple[float, Tensor]:
        reach = threshold + x[:, 0] + DEVICE_SLACK * (threshold.abs() + x[:, 0].abs()) + DEVICE_TINY
        return math.inf, reach * (unit / self.weight)

    def corpus_terms(self, y: Tensor, unit: float) -> tuple[Tensor, float]:
        return y[:, 0] * (unit / self.weight), 1.0


DIFFERENCE = Rescaling(
    "csls",
    _difference,
    "exactly",
    signed=True,
    tile_bound=TileBound(_bound, _offsets, _in_unit),
    device_rule=_DifferenceRule(2, squared=False),
)
SQUARED_DIFFERENCE = Rescaling(
    "dsl",
    _squared_difference,
    "exactly",
    tile_bound=TileBound(_bound_squares, _squared_offsets, _in_squared_unit),
    device_rule=_DifferenceRule(1, squared=True),
)
