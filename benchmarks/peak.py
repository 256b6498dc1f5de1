"""This machine's ceiling for each screen: its inner loop alone, on one core, with both operands in cache."""

from __future__ import annotations

from functools import cache

import numba
import numpy as np

from benchmarks import data
from benchmarks.timing import best_of
from dhub.kernels.memory import aligned, call, floats
from dhub.kernels.pair import TILE, TILE_COLS, TILE_ROWS
from dhub.metrics.frame import Frame
from dhub.metrics.metric import resolve
from dhub.metrics.points import Points
from dhub.metrics.screens import Pairing

_EXPONENTS = {"integer": 2, "float": 2, "quarters4": 1, "quarters2": 0.5, "power": 0.7, "grid": 1}
_WIDTH = 512


@numba.njit
def _repeat(pairs: np.ndarray, out: np.ndarray, times: int) -> None:
    for _ in range(times):
        call(pairs[0].tile, (pairs[0], np.int64(0), np.int64(0), floats(np.int64(out.ctypes.data))))


@cache
def peak_rate(screen: str) -> float:
    """Pairs × features per second."""
    left, right = (Points(data.synthetic("Gaussian", rows, _WIDTH, rows)) for rows in (TILE_ROWS, TILE_COLS))
    metric = resolve(None, _EXPONENTS[screen])
    pairing = Pairing([metric], left, right, Frame.of(metric, 6, left.rows.astype(np.float64)), screen)
    out, times = aligned((16 * TILE,), np.float32), 20
    return times * TILE * _WIDTH / best_of(lambda: _repeat(pairing.records, out, times), 30)
