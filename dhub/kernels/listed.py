"""Canonical values of pairs that the caller names, with no screen."""

from __future__ import annotations

import numpy as np

from dhub.kernels.compiler import helper, kernel
from dhub.kernels.memory import call, doubles, floats, ints, shift
from dhub.kernels.pair import fill_upper


@kernel
def distances(pairs: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Fastest when equal rows stand together. `columns` are int32, and `out` needs BATCH spare values."""
    pair, start = pairs[0], 0
    picks, values = ints(np.int64(columns.ctypes.data)), doubles(np.int64(out.ctypes.data))
    for stop in range(1, len(rows) + 1):
        if stop == len(rows) or rows[stop] != rows[start]:
            call(
                pair.exact,
                (
                    pair,
                    pair.left,
                    rows[start],
                    pair.right,
                    shift(picks, start),
                    stop - start,
                    shift(values, start),
                ),
            )
            start = stop


@kernel
def matrix(pairs: np.ndarray, start: int, stop: int, columns: np.ndarray, out: np.ndarray) -> None:
    """Rows [start, stop) against all `columns`, into the flat `out`, which needs BATCH spare values."""
    pair, picks, values = pairs[0], ints(np.int64(columns.ctypes.data)), doubles(np.int64(out.ctypes.data))
    for row in range(start, stop):
        of_row = shift(values, (row - start) * len(columns))
        call(pair.exact, (pair, pair.left, row, pair.right, picks, len(columns), of_row))


@kernel
def add_unions(radii: np.ndarray, from_rows: np.ndarray, from_columns: np.ndarray, out: np.ndarray) -> None:
    """Mutual proximity by its definition: for every pair, the witnesses within its distance of either point."""
    for i in range(radii.shape[0]):
        for j in range(radii.shape[1]):
            inside = 0
            for at in range(from_rows.shape[1]):
                inside += (from_rows[i, at] <= radii[i, j]) | (from_columns[j, at] <= radii[i, j])
            out[i, j] += inside


@kernel
def first_tile(pairs: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
    pair, origin = pairs[0], np.int64(0)
    call(pair.tile, (pair, origin, origin, floats(np.int64(lower.ctypes.data))))
    fill_upper(pair, origin, origin, floats(np.int64(upper.ctypes.data)))


@helper
def _two_sum(total: float, rest: float, term: float) -> tuple[float, float]:
    new = total + term
    part = new - total
    return new, rest + ((total - (new - part)) + (term - part))


@kernel
def add_moments(values: np.ndarray, pivots: np.ndarray, sign: float, sums: np.ndarray) -> None:
    """Add z = value / pivot − 1 and z² to double-double sums, one value at a time, so panels leave no trace."""
    for i in range(values.shape[0]):
        unit = pivots[i] if pivots[i] > 0 else 1.0
        first, first_rest, second, second_rest = sums[i, 0], sums[i, 1], sums[i, 2], sums[i, 3]
        for j in range(values.shape[1]):
            z = (values[i, j] - pivots[i]) / unit
            first, first_rest = _two_sum(first, first_rest, sign * z)
            second, second_rest = _two_sum(second, second_rest, sign * z * z)
        sums[i, 0], sums[i, 1], sums[i, 2], sums[i, 3] = first, first_rest, second, second_rest
