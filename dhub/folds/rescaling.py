"""Per-point statistics of a secondary distance, in the form that its kernels take."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from dhub.kernels import listed, rescale
from dhub.kernels.memory import Struct
from dhub.kernels.pair import SLACK, TILE_COLS
from dhub.metrics.operands import line

_LARGE = 2.0**120


@cache
def _tail_floors() -> np.ndarray:
    """Under −log tail for each step of z."""
    from scipy.special import log_ndtr

    z = rescale.TAIL_FIRST + np.arange(rescale.TAIL_SIZE) / rescale.TAIL_STEPS
    return (-log_ndtr(-z) * (1 - 4 * SLACK)).astype(np.float32)


def statistics_struct(kind: str | None, values: np.ndarray | None, unit: float = 1, spread: float = 1) -> Struct:
    """`unit` is the pairing's. `spread` is a typical distance in that unit, where snn's key is most precise."""
    if values is None:
        return Struct(rescale.STATISTICS, {})
    fields: dict[str, Any] = {"kind": rescale.KINDS.index(kind), "width": values.shape[1], "spread": spread}
    fields["exact"] = np.ascontiguousarray(values, np.float64)
    fast: Any = 0
    # Every rounding and clipping goes the way that lowers the bound.
    with np.errstate(over="ignore", under="ignore"):
        if kind in ("ls", "nicdm"):
            fast = np.minimum(np.sqrt(unit) / np.sqrt(values[:, 0]) * (1 - SLACK), 2.0**60)
            fast[fast < 2.0**-60] = 0
        elif kind in ("csls", "dsl"):
            scales = np.clip(values[:, 0] / unit / (unit if kind == "dsl" else 1), -_LARGE, _LARGE)
            fast = scales + abs(scales) * SLACK
        elif kind == "mp_gauss":
            fields["table"] = _tail_floors()
        else:
            fields["table"] = np.empty(5 * TILE_COLS * values.shape[1], np.int32)
    return Struct(rescale.STATISTICS, fields | {"fast": line(len(values), fast)})


def rescale_matrix(kind: str, distances: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The values ranked, in place of `distances`."""
    left, right = statistics_struct(kind, rows), statistics_struct(kind, columns)
    listed.rescale_matrix(left.array, right.array, distances)
    return distances


def reported(kind: str | None, values: np.ndarray, n: int) -> np.ndarray:
    """The secondary distance of a ranked value: a count of n points for mp, or what would saturate."""
    if kind == "mp":
        return 1 - (n - values) / n
    return -np.expm1(-values) if kind in ("ls", "mp_gauss") else values
