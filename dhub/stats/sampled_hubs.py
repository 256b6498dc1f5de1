"""The largest hubs that a sample of neighbour lists shows, with intervals for their k-occurrence.

A point that N of the n lists hold is hit Hypergeometric(n, N, m) times by m sampled lists.
"""

import math
from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The share of the lower bound's error rate that goes to a bound that holds for all n points at once.
_SIMULTANEOUS_SHARE = 0.1


def top_hubs(
    points: NDArray[np.integer],
    hits: NDArray[np.integer],
    *,
    n: int,
    m: int,
    k: int,
    top: int,
    confidence: float,
) -> list[dict[str, Any]]:
    """The `top` most hit of `points`, as far as random lists would not hit any of n points so often."""
    if top == 0:
        return []
    error_rate = 1 - confidence
    beyond_chance = _least_hits_beyond_chance(n, m, k, error_rate)
    candidates = np.flatnonzero(hits >= beyond_chance)
    ranked = candidates[np.argsort(-hits[candidates], kind="stable")]
    cutoff = int(hits[ranked[top]]) + 1 if len(ranked) > top else beyond_chance
    chosen = list(zip(points[ranked[:top]].tolist(), hits[ranked[:top]].tolist(), strict=True))
    intervals = {h: _interval(h, min(h, cutoff), n, m, error_rate / 2) for h in {h for _, h in chosen}}
    return [
        {"row": row, "hits": h, "k_occurrence": min(h * n / m, n - 1.0), "interval": list(intervals[h])}
        for row, h in chosen
    ]


def _least_hits_beyond_chance(n: int, m: int, k: int, error_rate: float) -> int:
    from scipy.special import betainc

    return 1 + bisect_left(range(1, m + 1), True, key=lambda h: n * betainc(h, m - h + 1, k / n) <= error_rate)


def _interval(hits: int, cutoff: int, n: int, m: int, tail: float) -> tuple[int, int]:
    """Bounds on N for a point that is listed only because it has at least `cutoff` hits."""

    def large_enough(occurrence: int) -> bool:
        log_tail = _log_at_least(hits, occurrence, n, m)
        # Conditioning on the cutoff removes the winner's curse, but says nothing close to the cutoff.
        # There the bound for all n points takes over.
        given_cutoff = log_tail - _log_at_least(cutoff, occurrence, n, m)
        return given_cutoff > math.log(tail * (1 - _SIMULTANEOUS_SHARE)) and log_tail > math.log(
            tail * _SIMULTANEOUS_SHARE / n
        )

    def too_large(occurrence: int) -> bool:
        return _log_at_least(m - hits, n - occurrence, n, m) <= math.log(tail)

    possible = range(hits, min(n - 1, n - m + hits) + 1)
    low = hits + bisect_left(possible, True, key=large_enough)
    high = hits + bisect_left(possible, True, key=too_large) - 1
    return min(low, high), high


def _log_at_least(hits: int, occurrence: int, n: int, m: int) -> float:
    """log P(H ≥ hits) for H ~ Hypergeometric(n, occurrence, m), where hits ≤ min(occurrence, m)."""
    if hits <= max(0, m + occurrence - n):
        return 0.0
    if hits * n > occurrence * m:
        return _log_far_tail(hits, occurrence, n, m)
    return math.log1p(-math.exp(_log_far_tail(m - hits + 1, n - occurrence, n, m)))


def _log_far_tail(hits: int, occurrence: int, n: int, m: int) -> float:
    """The same above the mean, where the terms fall so fast that a few standard deviations suffice."""
    reach = int(8 * math.sqrt(min(hits, m - hits))) + 20
    h = np.arange(hits, min(occurrence, m, hits + reach), dtype=np.float64)
    ratios = (occurrence - h) * (m - h) / ((h + 1) * (n - occurrence - m + h + 1))
    first = _log_choose(occurrence, hits) + _log_choose(n - occurrence, m - hits) - _log_choose(n, m)
    return first + math.log1p(ratios.cumprod().sum())


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)
