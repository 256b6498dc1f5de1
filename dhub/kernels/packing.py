"""Centre, scale and round rows for the product kernels, and measure what the rounding lost."""

from __future__ import annotations

import numpy as np

from dhub.kernels.compiler import helper, kernel
from dhub.kernels.memory import bits_of

#: Columns of the `sums` that `round_rows` writes.
SQUARES, ALONG_CENTRE, LOST_SQUARES, STEP_SIZE, ROUNDED_SUM = range(5)


@helper(any_order=True)
def _sums(u: np.ndarray, centre: np.ndarray) -> tuple[float, float, int]:
    squares, along, largest = 0.0, 0.0, 0
    for at in range(len(u)):
        squares += u[at] * u[at]
        along += u[at] * centre[at]
        # An integer maximum vectorises where a floating-point one does not.
        largest = max(largest, bits_of(abs(u[at])))
    return squares, along, largest


@helper(any_order=True)
def _quantise(u: np.ndarray, step: float, out: np.ndarray) -> tuple[float, float]:
    lost, total, inverse = 0.0, 0.0, 1 / step
    for at in range(len(u)):
        level = np.rint(u[at] * inverse)
        out[at] = np.int32(level)
        lost += (u[at] - level * step) ** 2
        total += level
    return lost, total


@kernel
def round_rows(
    rows: np.ndarray,
    factors: np.ndarray,
    centre: np.ndarray,
    levels: int,
    u: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Write u = row × factor − centre to `out`: as it is, or as integers within ±levels times a step."""
    for i in range(len(rows)):
        row, factor, rounded = rows[i], factors[i], out[i]
        for at in range(len(u)):
            u[at] = row[at] * factor - centre[at]
        sums[i, SQUARES], sums[i, ALONG_CENTRE], largest = _sums(u, centre)
        if levels:
            step = np.float64(np.float32(max(np.int64(largest).view(np.float64) / levels, 2.0**-60)))
            sums[i, LOST_SQUARES], sums[i, ROUNDED_SUM] = _quantise(u, step, rounded)
            sums[i, STEP_SIZE] = step
        else:
            for at in range(len(u)):
                rounded[at] = u[at]
