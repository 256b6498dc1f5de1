"""The distance over the geometric mean of two scales, d / √(x y), and its square."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dhub.kernels.compiler import helper
from dhub.kernels.memory import Pointer, Record, floats, shift
from dhub.kernels.pair import SLACK, TILE_COLS, TINY
from dhub.metrics.operands import Fields
from dhub.metrics.screens import Pairing
from dhub.rescalings.base import DEVICE_SLACK, DEVICE_TINY, DeviceRule, Rescaling, TileBound

if TYPE_CHECKING:
    from torch import Tensor


@helper
def _in_range(d: float, product: float) -> bool:
    return 1e-290 < product < 1e290 and (1e-145 < d < 1e145 or d == 0)


def _ratio(d: float, x: Pointer, y: Pointer, width: int) -> float:
    if _in_range(d, x[0] * y[0]):
        return d / math.sqrt(x[0] * y[0])
    return d / (math.sqrt(x[0]) * math.sqrt(y[0]))


def _squared_ratio(d: float, x: Pointer, y: Pointer, width: int) -> float:
    if _in_range(d, x[0] * y[0]):
        return d * d / (x[0] * y[0])
    ratio = d / (math.sqrt(x[0]) * math.sqrt(y[0]))
    return ratio * ratio


def _inverse_roots(scales: np.ndarray, pairing: Pairing) -> Fields:
    fast = np.minimum(np.sqrt(pairing.unit) / np.sqrt(scales[:, 0]) * (1 - SLACK), 2.0**60)
    return {"fast": np.where(fast < 2.0**-60, 0, fast)}


def _bound_ratios(pair: Record, queries: Record, row: int, corpus: Record, column: int, keys: Pointer) -> None:
    x, ys = floats(queries.fast)[row], shift(floats(corpus.fast), column)
    for j in range(TILE_COLS):
        keys[j] = max(keys[j] - np.float32(TINY), np.float32(0)) * (x * ys[j])


def _root(pair: Record, statistics: Record, worst: float, primary: float) -> float:
    return math.sqrt(worst)


@dataclass(frozen=True)
class _RatioRule(DeviceRule):
    power: int

    def value(self, d: Tensor, x: Tensor, y: Tensor, direction: int) -> Tensor:
        ratio = d / (x[:, 0].sqrt() * y[:, 0].sqrt()) * (1 + direction * DEVICE_SLACK)
        return ratio**self.power + direction * DEVICE_TINY

    def query_terms(self, threshold: Tensor, x: Tensor, unit: float) -> tuple[float, Tensor]:
        roots = (x[:, 0] + DEVICE_TINY).sqrt() * math.sqrt(unit)
        return math.inf, (threshold + DEVICE_TINY) ** (1 / self.power) * roots

    def corpus_terms(self, y: Tensor, unit: float) -> tuple[float, Tensor]:
        return 0.0, (y[:, 0] + DEVICE_TINY).sqrt() * math.sqrt(unit)


RATIO = Rescaling(
    "nicdm", _ratio, "exactly", tile_bound=TileBound(_bound_ratios, _inverse_roots), device_rule=_RatioRule(1)
)
SQUARED_RATIO = Rescaling(
    "ls",
    _squared_ratio,
    "exactly",
    tile_bound=TileBound(_bound_ratios, _inverse_roots, _root),
    device_rule=_RatioRule(2),
)
