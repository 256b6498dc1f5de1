"""The skewness of a whole self-join's k-occurrence N, from m of its n neighbour lists.

With h a point's hits in the sample, E[h(h−1)] = N(N−1)·m(m−1) / (n(n−1)), and likewise for three factors.
The mean of N is k, so these two sums fix the skewness. Both are U-statistics over the sampled rows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dhub.stats import occurrence
from dhub.stats.occurrence import Floats

_LEAST_TRIPLE_HITS = 30
# An interval above this tells the user enough, however wide it is.
_EXTREME_SKEWNESS = 10


@dataclass(frozen=True)
class HitSums:
    """Σh(h−1) and Σh(h−1)(h−2) of m lists: numbers, or arrays with one entry per row left out."""

    pairs: Any
    triples: Any
    m: int
    n: int
    k: int

    @property
    def pair_scale(self) -> float:
        return (self.n - 1) / (self.m * (self.m - 1))

    @property
    def triple_scale(self) -> float:
        return self.pair_scale * (self.n - 2) / (self.m - 2)

    @property
    def variance(self) -> Any:
        return self.pairs * self.pair_scale - self.k * (self.k - 1)

    @property
    def skewness(self) -> Any:
        k = self.k
        third = self.triples * self.triple_scale - 3 * (k - 1) * self.variance - k * (k - 1) * (k - 2)
        return third / self.variance**1.5


def estimate_skewness(lists: NDArray[np.integer], hits: NDArray[np.integer], n: int, z: float) -> dict[str, Any]:
    """`lists` index into `hits`, which counts them; `z` is the normal quantile of the interval."""
    m, k = lists.shape
    values, counts = np.unique(hits, return_counts=True)
    histogram = list(zip(values.tolist(), counts.tolist(), strict=True))  # Python integers cannot overflow.
    pair_hits, triple_hits = (sum(math.comb(h, size) * count for h, count in histogram) for size in (2, 3))
    sums = HitSums(2.0 * pair_hits, 6.0 * triple_hits, m, n, k)
    estimate = interval = None
    if m == n:
        estimate = occurrence.skewness(np.append(0, values), np.append(n - len(hits), counts))
        interval = [estimate, estimate]
    elif m > 3 and triple_hits >= _LEAST_TRIPLE_HITS and (bounds := _bounds(lists, hits, sums, z)):
        ceiling = (n - 2) / math.sqrt(n - 1)  # No n numbers are more skewed.
        low, middle, high = np.clip(bounds, -ceiling, ceiling).tolist()
        if middle - low <= max(1.0, middle / 2) or low >= _EXTREME_SKEWNESS:
            estimate, interval = middle, [low, high]
    return {
        "skewness": estimate,
        "skewness_interval": interval,
        "sample_needed": _sample_needed(sums, z) if estimate is None else None,
        "triple_hits": triple_hits,
    }


def _bounds(
    lists: NDArray[np.integer], hits: NDArray[np.integer], sums: HitSums, z: float
) -> tuple[float, float, float] | None:
    """Lower bound, estimate and upper bound; None unless the sample shows that N varies."""
    m, n, k = sums.m, sums.n, sums.k
    others = hits[lists] - 1.0
    left_out = HitSums(
        sums.pairs - 2 * others.sum(axis=1),
        sums.triples - 3 * (others * (others - 1)).sum(axis=1),
        m - 1,
        n,
        k,
    )
    if left_out.variance.min() <= 1e-9 * k * k:  # Rounding can lift a variance of 0 a little.
        return None
    estimate, replicates = sums.skewness, left_out.skewness
    unsampled = 1 - m / n
    bias = unsampled * (m - 1) * (replicates.mean() - estimate)
    influence = (replicates.mean() - replicates) * (m - 1) / m
    jackknife = float(influence @ influence)

    # What a third row, and a second one, add to the estimate by holding the same point.
    per_triple = 6 * sums.triple_scale / sums.variance**1.5
    per_pair = per_triple * (hits - 2) - sums.pair_scale * (
        6 * (k - 1) / sums.variance**1.5 + 3 * estimate / sums.variance
    )

    variance = unsampled * jackknife
    lopsidedness = float((influence**3).sum())
    # Rows pull down harder than up once one hub dominates. The skewness then flattens out against its
    # ceiling, which the linear terms above do not describe, so the plain jackknife stands.
    if lopsidedness > 0:
        twice, thrice = _overcounted(lists, hits, per_pair)
        corrected = variance - unsampled**2 * twice + unsampled**3 * per_triple**2 * thrice
        variance = max(corrected, variance / 3)
    margin = z * math.sqrt(variance)

    # A sample that misses hits has both a low estimate and a low error. So the upper bound uses the
    # error as it would be at that bound, from its slope along the rows' influence.
    by_slot = np.repeat(influence, k)
    shared = np.bincount(lists.ravel(), by_slot) ** 2 - np.bincount(lists.ravel(), by_slot**2)
    slope = unsampled * (lopsidedness / 2 + per_pair @ shared) / jackknife**1.5 if jackknife else 0.0
    upper_margin = margin * (1 + z * min(max(slope, 0.0), 0.5))
    return estimate - max(bias, 0) - margin, estimate, estimate - min(bias, 0) + upper_margin


def _overcounted(lists: NDArray[np.integer], hits: NDArray[np.integer], per_pair: Floats) -> tuple[float, float]:
    """The jackknife counts the variance of each pair of rows twice and of each triple three times.

    Returns the sums that undo this: over pairs of rows, (Σ `per_pair` of the points they share)²;
    over triples of rows, (the number of points they share)².
    """
    twice = thrice = 0.0
    for first, second, together in _co_occurrences(lists, hits):
        row_pairs = together * (together - 1) / 2
        twice += float(row_pairs @ (per_pair[first] * per_pair[second]))
        thrice += float(row_pairs @ (together - 2)) / 3
    return twice, thrice


def _co_occurrences(
    lists: NDArray[np.integer], hits: NDArray[np.integer]
) -> Iterator[tuple[NDArray[np.integer], NDArray[np.integer], Floats]]:
    """Two points and the number of lists that hold both, in blocks of O(mk) entries."""
    from scipy.sparse import csr_array

    m, k = lists.shape
    repeated = hits[lists] > 1
    row_starts = np.append(0, np.cumsum(repeated.sum(axis=1)))
    by_row = csr_array((np.ones(row_starts[-1]), lists[repeated], row_starts), shape=(m, len(hits)))
    by_point = by_row.T.tocsr()
    starts = np.unique(np.searchsorted(by_point.indptr, np.arange(k) * m))
    for start, stop in zip(starts, [*starts[1:], len(hits)], strict=True):
        if start < stop:
            block = (by_point[start:stop] @ by_row).tocoo()
            yield start + block.row, block.col, block.data


def _sample_needed(sums: HitSums, z: float) -> int:
    """The m at which the noise of the triple hits falls well below one unit of skewness."""
    m, n, k = sums.m, sums.n, sums.k
    # Assume N as even as the pair hits allow, down to the k/3 of data in very few dimensions.
    variance = k / 3
    if sums.pairs:
        variance = max(variance, sums.variance - 3 * math.sqrt(2 * sums.pairs) * sums.pair_scale)
    third_moment = (variance + k * k) ** 2 / k
    standard_error = 0.6 / z
    odds = math.cbrt(6 * third_moment / (n * variance**3 * standard_error**2))
    odds = max(odds, 3 * m / (n - m))
    return math.ceil(n * odds / (1 + odds))
