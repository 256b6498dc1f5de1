"""How many times more often than by chance two lists share a row, and the verdict that this supports.

Skewness grows with the number of queries. Crowding is a mean over pairs of lists, so its own mean does not.
"""

from __future__ import annotations

import math

import numpy as np

#: Where "moderate", "strong" and "extreme" begin. They are a convention, like the bands of skewness.
BANDS = (1.5, 3.0, 10.0)
_VERDICTS = ("low", "moderate", "strong", "extreme")
_TAIL = 0.025
#: Fewer lists do not show how much they vary.
_FEWEST_LISTS = 20


def _by_chance(lists: int, k: int, n: int) -> float:
    """The rows that all pairs of random lists share."""
    return math.comb(lists, 2) * k * k / n


def crowding(counts: np.ndarray, lists: int, k: int) -> float | None:
    """From each row's k-occurrence."""
    return float((counts * (counts - 1.0)).sum()) / 2 / _by_chance(lists, k, len(counts)) if lists > 1 else None


def interval(shared: np.ndarray, k: int, n: int) -> list[float] | None:
    """The 95% interval for the stream that the queries come from. `shared` is what each list shares with all others.

    It is Fay and Feuer's (1997) gamma interval around the jackknife's variance. Its upper end allows for one more
    list like the most crowded one, so it holds where the lists share few rows or none.
    """
    from scipy.special import gammaincinv

    if (lists := len(shared)) < _FEWEST_LISTS:
        return None
    total, one_more = float(shared.sum()) / 2, float(max(shared.max(), k))
    variance = max(lists * float(shared.var(ddof=1)), total)

    def quantile(mean: float, variance: float, level: float) -> float:
        count = gammaincinv(mean**2 / variance, level) * variance / mean if mean else 0
        return float(count / _by_chance(lists, k, n))

    return [quantile(total, variance, _TAIL), quantile(total + one_more, variance + one_more**2, 1 - _TAIL)]


def band(value: float) -> str:
    return _VERDICTS[np.searchsorted(BANDS, value, "right")]


def verdict(bounds: list[float] | None) -> str:
    """That of the whole interval, if it has one."""
    return band(bounds[0]) if bounds and band(bounds[0]) == band(bounds[1]) else "undetermined"
