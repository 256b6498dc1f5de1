"""σ and the average ratio of all pairs, from m sampled rows that are each paired with every other row."""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dhub.errors import InputError
from dhub.stats.occurrence import Floats


def estimate_sigma(
    pairs: ArrayLike,
    ratio_sum: ArrayLike,
    weight: ArrayLike,
    weighted_first: ArrayLike,
    weighted_second: ArrayLike,
    *,
    pivot: float,
    n: int,
    confidence: float = 0.95,
    columns: Iterable[ArrayLike] = (),
) -> dict[str, Any]:
    """`sigma` and `average`, each with an interval, for m of n rows drawn without replacement.

    The arrays hold, per sampled row u and over its pairs (u, v) with w = w(u)·w(v):
    the count, Σ(ρ − pivot), Σw, Σw(ρ − pivot) and Σw(ρ − pivot)².

    `columns` yields the same five sums for each of the n rows v, over the sampled u, in blocks of shape
    (5, any). Without them the intervals cannot allow for outlying rows that the sample misses.
    """
    rows = np.array([pairs, ratio_sum, weight, weighted_first, weighted_second], dtype=np.float64)
    m = rows.shape[1]
    check_sample(m, n, confidence)
    totals = rows.sum(axis=1, keepdims=True)
    estimates = _sigma_and_average(totals, pivot)
    replicates = estimates if m == n else _sigma_and_average(totals - rows, pivot)
    if not (np.isfinite(estimates).all() and np.isfinite(replicates).all()):
        raise InputError(
            f"A sample of {m} of {n} rows has too few pairs that are apart in both spaces. Sample more rows."
        )
    least = NormalDist().inv_cdf((1 + confidence) / 2) * _errors_from_columns(columns, totals, pivot, m / n)
    found: dict[str, Any] = {}
    for index, name in enumerate(("sigma", "average")):
        estimate = float(estimates[index, 0])
        below, above = np.maximum(_margins(replicates[index], m / n, confidence), least[index]).tolist()
        found |= {name: estimate, f"{name}_interval": [max(0.0, estimate - below), estimate + above]}
    return found


def check_sample(m: int, n: int, confidence: float) -> None:
    """Refuse a sample size or a confidence that has no meaning."""
    if not 1 <= m <= n:
        raise InputError(f"sample must be between 1 and the {n} rows, not {m}.")
    if not 0 < confidence < 1:
        raise InputError(f"confidence must be between 0 and 1, not {confidence}.")


def _sigma_and_average(sums: Floats, pivot: float) -> Floats:
    pairs, ratio_sum, weight, first, second = sums
    with np.errstate(divide="ignore", invalid="ignore"):
        shift = ratio_sum / pairs
        spread = (second - 2 * shift * first) / weight + shift**2
        return np.array([np.maximum(spread, 0) / (pivot + shift) ** 2, pivot + shift])


def _errors_from_columns(columns: Iterable[ArrayLike], totals: Floats, pivot: float, sampled: float) -> Floats:
    """Standard errors from all n rows. Ratios are symmetric, so a column is a sample of its own row."""
    estimates = _sigma_and_average(totals, pivot)
    squares = np.zeros(2)
    for block in columns:
        squares += ((_sigma_and_average(totals + np.asarray(block), pivot) - estimates) ** 2).sum(axis=1)
    return np.sqrt(squares * (1 - sampled) / sampled)


def _margins(replicates: Floats, sampled: float, confidence: float) -> tuple[float, float]:
    """The reach of a jackknife interval below and above the estimate, stretched along the longer tail."""
    from scipy.special import stdtrit

    m = len(replicates)
    influence = (replicates.mean() - replicates) * (m - 1) / m
    size = math.sqrt(influence @ influence)
    if size == 0:
        return 0.0, 0.0
    influence /= size
    # An error that rests on a few rows has few degrees of freedom.
    freedom = 2 / max(2 / (m - 1), (1 - sampled) * (float((influence**4).sum()) - 1 / m))
    t = float(stdtrit(freedom, (1 + confidence) / 2))
    margin = t * size * math.sqrt((1 - sampled) * m / (m - 1))
    # A sample that misses the long tail has both a low estimate and a low error. So that side's bound
    # uses the error as it would be at the bound, as a score interval does.
    growth = t * float((influence**3).sum()) * math.sqrt(1 - sampled)
    stretch = growth / 2 + math.hypot(1, growth / 2)
    return margin * max(1, 1 / stretch), margin * max(1, stretch)
