"""UMAP's weights for a graph's edges, after McInnes, Healy and Melville (2018).

umap-learn has the same, but compiles for about a minute when it is first used.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from dhub.analyses.knn.sparse import as_csr

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

#: UMAP's least bandwidth, as a share of a row's mean distance.
_NARROWEST = 1e-3
_HALVINGS, _BLOCK_ENTRIES = 24, 2**16


def _weights(distances: np.ndarray) -> np.ndarray:
    """exp(−(d − ρ) / σ), where ρ is a row's least distance above 0, and σ makes its weights add up to log₂(k + 1)."""
    count = distances.shape[1] + 1  # UMAP takes a row for its own first neighbour
    gaps = np.maximum(distances - np.where(distances > 0, distances, np.inf).min(axis=1, keepdims=True), 0)
    low = np.maximum(_NARROWEST * distances.sum(axis=1, keepdims=True) / count, np.finfo(float).tiny)
    high = np.maximum(low, 4 * gaps.max(axis=1, keepdims=True))
    for _ in range(_HALVINGS):
        middle = np.sqrt(low) * np.sqrt(high)
        too_wide = np.exp(-gaps / middle).sum(axis=1, keepdims=True) > np.log2(count)
        low, high = np.where(too_wide, low, middle), np.where(too_wide, middle, high)
    return np.exp(-gaps / high).astype(np.float32)


def connectivities(indices: np.ndarray, distances: np.ndarray) -> csr_matrix:
    """Of a self-join. An edge's two weights a and b become a + b − ab."""
    step = max(1, _BLOCK_ENTRIES // indices.shape[1])
    weights = np.concatenate([_weights(distances[start : start + step]) for start in range(0, len(indices), step)])
    directed = as_csr(indices, weights, len(indices)).sorted_indices()
    return directed + directed.T - directed.multiply(directed.T)
