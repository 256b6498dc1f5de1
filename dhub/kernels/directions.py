"""Rows at length 1, for whitening. One loop does what would take NumPy five passes over memory."""

from __future__ import annotations

import numpy as np

from dhub.kernels.compiler import helper, kernel


@helper(any_order=True)
def _inverse_length(row: np.ndarray) -> float:
    """0 for a zero row. The squares must fit float64."""
    total = 0.0
    for j in range(len(row)):
        total += np.float64(row[j]) * np.float64(row[j])
    return 1 / np.sqrt(total) if total > 0 else 0.0


@kernel
def centred_directions(rows: np.ndarray, centre: np.ndarray, out: np.ndarray) -> int:
    """Write each row at length 1, less `centre`. A zero row stays zero. Returns the number of the others."""
    count = 0
    for i in range(len(rows)):
        factor = _inverse_length(rows[i])
        pull = 1.0 if factor else 0.0
        count += factor > 0
        for j in range(rows.shape[1]):
            out[i, j] = rows[i, j] * factor - centre[j] * pull
    return count


@kernel
def to_unit_length(rows: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        factor = _inverse_length(rows[i])
        for j in range(rows.shape[1]):
            out[i, j] = rows[i, j] * factor
