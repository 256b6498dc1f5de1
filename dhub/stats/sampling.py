"""Estimates for all n rows from m rows drawn without replacement. docs/sampling.md gives the method."""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dhub.stats.sampled_distortion import check_sample, estimate_sigma
from dhub.stats.sampled_hubs import top_hubs
from dhub.stats.sampled_skewness import estimate_skewness

__all__ = ["CONFIDENCE", "draw", "estimate_hubness", "estimate_sigma"]

CONFIDENCE = 0.95


def draw(n: int, size: int, seed: int) -> np.ndarray:
    """The ascending rows of a sample. All estimates of one job rest on the same ones."""
    return np.sort(np.random.default_rng(seed).choice(n, min(size, n), replace=False))


def estimate_hubness(
    lists: ArrayLike, n: int, *, top: int = 20, confidence: float = CONFIDENCE, seed: int = 0
) -> dict[str, Any]:
    """The whole self-join's skewness and largest hubs, from m of its n full lists, in O(mk) memory.

    `skewness` and `skewness_interval` are None when the sample does not determine them, and
    `sample_needed` then gives an m that would. Nothing here is random, so `seed` has no effect.
    """
    lists = np.asarray(lists)
    m, k = lists.shape
    n = int(n)
    check_sample(m, n, confidence)
    points, positions, hits = np.unique(lists.ravel(), return_inverse=True, return_counts=True)
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    return {
        **estimate_skewness(positions.reshape(m, k), hits, n, z),
        "confidence": float(confidence),
        "top_hubs": top_hubs(points, hits, n=n, m=m, k=k, top=top, confidence=confidence),
    }
