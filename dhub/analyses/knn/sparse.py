"""Neighbour lists in the sparse form that scikit-learn's metric="precomputed" takes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


def shift_for(distances: np.ndarray) -> float:
    """What to add so that none is negative. Twice the least, since other tools take a 0 for a copy or no edge."""
    return 2 * abs(float(distances.min(initial=0)))


def with_self(indices: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A self-join's lists, each led by its own row at distance 0."""
    return np.insert(indices, 0, np.arange(len(indices)), axis=1), np.insert(distances, 0, 0, axis=1)


def as_csr(indices: np.ndarray, values: np.ndarray, n_corpus: int) -> csr_matrix:
    """Built from its three arrays, which alone keeps explicit zeros and the order within rows."""
    from scipy.sparse import csr_matrix

    rows, k = indices.shape
    return csr_matrix((values.ravel(), indices.ravel(), np.arange(rows + 1) * k), shape=(rows, n_corpus))
