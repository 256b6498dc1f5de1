"""The sum of −log of two normal upper tails. A row's statistics are the mean and deviation of its distances."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from dhub.kernels.compiler import helper
from dhub.kernels.memory import Pointer, Record, doubles, floats, shift
from dhub.kernels.pair import SLACK, TILE_COLS, TINY, unit_of
from dhub.metrics.operands import Fields
from dhub.metrics.screens import Pairing
from dhub.rescalings.base import DEVICE_SLACK, DEVICE_TINY, DeviceRule, Rescaling, TileBound

if TYPE_CHECKING:
    from torch import Tensor

#: The table of −log tail: its first z, its steps in one unit of z, and its length.
_FIRST, _STEPS, _SIZE = -12.0, 128, 4096
#: The CPU's routine for the tail and PyTorch's agree far better than this.
_DEVICE_ERROR = 1e-8


@helper
def _minus_log_tail(z: float) -> float:
    """−log of the normal upper tail, with full precision at both ends."""
    if z < 0:
        return -math.log1p(-0.5 * math.erfc(-z / math.sqrt(2)))
    if z < 30:
        return -math.log(0.5 * math.erfc(z / math.sqrt(2)))
    w = 1 / (z * z)
    series = 1 - w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w * (1 - 9 * w))))
    return z * z / 2 + math.log(z * math.sqrt(2 * math.pi) / series)


def _tails(d: float, x: Pointer, y: Pointer, width: int) -> float:
    return _minus_log_tail((d - x[0]) / x[1]) + _minus_log_tail((d - y[0]) / y[1])


@cache
def _lower_bounds() -> np.ndarray:
    from scipy.special import log_ndtr

    z = _FIRST + np.arange(_SIZE) / _STEPS
    return (-log_ndtr(-z) * (1 - 4 * SLACK)).astype(np.float32)


def _table(values: np.ndarray, pairing: Pairing) -> Fields:
    return {"table": _lower_bounds()}


@helper
def _looked_up(statistics: Record, row: int, d: float) -> np.float32:
    moments = shift(doubles(statistics.exact), 2 * row)
    place = ((d - moments[0]) / moments[1] - _FIRST) * _STEPS
    return floats(statistics.table)[int(min(place, _SIZE - 1.0))] if place > 0 else np.float32(0)


def _bound(pair: Record, queries: Record, row: int, corpus: Record, column: int, keys: Pointer) -> None:
    for j in range(min(TILE_COLS, pair.right.count - column)):
        d = (keys[j] * (1 - SLACK) - TINY) * unit_of(pair)
        keys[j] = _looked_up(queries, row, d) + _looked_up(corpus, column + j, d)


class _TailRule(DeviceRule):
    """Neither term is negative, so neither may pass the threshold alone."""

    def value(self, d: Tensor, x: Tensor, y: Tensor, direction: int) -> Tensor:
        from torch.special import log_ndtr

        first, second = (log_ndtr((each[:, 0] - d) / each[:, 1]) for each in (x, y))
        return -(first + second) * (1 + direction * _DEVICE_ERROR) + direction * DEVICE_TINY

    def query_terms(self, threshold: Tensor, x: Tensor, unit: float) -> tuple[Tensor, Tensor]:
        from torch.special import ndtri

        threshold = threshold * (1 + 1e-6) + DEVICE_TINY
        z = ndtri(-(-threshold).expm1()).where(threshold < 20, (2 * threshold).sqrt())
        z = z + 1e-6 * (1 + z.abs())
        return (x[:, 0] + DEVICE_SLACK * x[:, 0].abs() + x[:, 1] * z) * unit, z

    def corpus_terms(self, y: Tensor, unit: float) -> tuple[Tensor, Tensor]:
        return y[:, 0] * unit, y[:, 1] * unit


NORMAL_TAILS = Rescaling("mp_gauss", _tails, "nearly", tile_bound=TileBound(_bound, _table), device_rule=_TailRule())
