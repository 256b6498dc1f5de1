"""Hubness measures from the histogram of the k-occurrence N, and their values under chance.

A histogram is sparse: `values` are the distinct N in ascending order and `counts` the points with each.
Everything is summed in float64, because n·ΣN overflows int64 on large data.
"""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Verdict = Literal["low", "moderate", "strong", "extreme"]

_NEGLIGIBLE_POINTS = 1e-12


def hub_threshold(k: int, n_queries: int, n: int, hub_size: float) -> float:
    """The least k-occurrence of a hub."""
    # Dividing last keeps a threshold that is a whole number exact.
    return float(hub_size) * int(k) * int(max(n, n_queries)) / int(n)


def measures(values: ArrayLike, counts: ArrayLike, *, k: int, n_queries: int, hub_size: float) -> dict[str, float]:
    """Every measure that the histogram determines. Lists with empty slots may sum to less than kQ."""
    occurrence, points = _occupied(values, counts)
    is_hub = occurrence >= hub_threshold(k, n_queries, round(points.sum()), hub_size)
    return {
        "skewness": skewness(occurrence, points),
        "antihub_occurrence": float(points[occurrence == 0].sum() / points.sum()),
        "hub_occurrence": float(occurrence[is_hub] @ points[is_hub] / k / n_queries),
        **_inequality(occurrence, points),
        "groupie_ratio": float(occurrence[-1] / n_queries),
    }


def skewness(values: ArrayLike, counts: ArrayLike) -> float:
    """The population skewness of N; 0 when N is constant."""
    occurrence, points = _occupied(values, counts)
    if len(occurrence) == 1:
        return 0.0
    deviation = occurrence - np.average(occurrence, weights=points)
    return float(np.average(deviation**3, weights=points) / np.average(deviation**2, weights=points) ** 1.5)


def lorenz(values: ArrayLike, counts: ArrayLike) -> tuple[Floats, Floats]:
    """The corners of the Lorenz curve from (0, 0) to (1, 1): share of points, share of occurrences."""
    occurrence, points = _occupied(values, counts)
    points_below = np.append(0.0, np.cumsum(points))
    held = np.append(0.0, np.cumsum(occurrence * points))
    if held[-1] == 0:  # Empty lists treat all points alike.
        held = points_below
    return points_below / points_below[-1], held / held[-1]


def chance_histogram(n: int, n_queries: int, k: int) -> tuple[NDArray[np.int64], Floats]:
    """The expected histogram of N ~ Binomial(Q, k/n), without its negligible tails."""
    if k >= n:
        return np.array([n_queries], dtype=np.int64), np.array([float(n)])
    mean = n_queries * (k / n)
    reach = 12 * math.sqrt(mean) + 40
    values = np.arange(max(0, int(mean - reach)), min(n_queries, int(mean + reach)) + 1, dtype=np.int64)
    # Ratios of neighbouring terms stay accurate where differences of huge log-factorials do not.
    log_ratios = np.log((n_queries - values[:-1]) / values[1:] * (k / (n - k)))
    log_mass = np.append(0.0, np.cumsum(log_ratios))
    mass = np.exp(log_mass - log_mass.max())
    expected = mass / mass.sum() * n
    kept = expected > _NEGLIGIBLE_POINTS
    return values[kept], expected[kept]


def chance(n: int, n_queries: int, k: int, hub_size: float) -> dict[str, float]:
    """The measures that random lists give. `groupie_ratio` uses the median of the largest N."""
    values, expected = chance_histogram(n, n_queries, k)
    points_above = np.append(np.cumsum(expected[:0:-1])[::-1], 0.0)
    none_above = (1 - points_above / n) ** n
    typical_maximum = values[np.argmax(none_above >= 0.5)]
    return measures(values, expected, k=k, n_queries=n_queries, hub_size=hub_size) | {
        "groupie_ratio": float(typical_maximum / n_queries)
    }


def verdict(skewness: float, chance_skewness: float) -> Verdict:
    """Name how far the skewness lies above chance. The bands are a convention."""
    excess = skewness - chance_skewness
    if excess < 1:
        return "low"
    if excess <= 3:
        return "moderate"
    return "strong" if excess <= 10 else "extreme"


def _occupied(values: ArrayLike, counts: ArrayLike) -> tuple[Floats, Floats]:
    points = np.asarray(counts, dtype=np.float64)
    return np.asarray(values, dtype=np.float64)[points > 0], points[points > 0]


def _inequality(occurrence: Floats, points: Floats) -> dict[str, float]:
    if len(occurrence) == 1:  # Constant N, which covers lists that are all empty.
        return {"robin_hood": 0.0, "gini": 0.0, "atkinson": 0.0}
    n, total = points.sum(), occurrence @ points
    below = np.cumsum(points)[:-1]
    roots = np.sqrt(occurrence)
    return {
        "robin_hood": float(np.abs(occurrence - total / n) @ points / (2 * total)),
        # A gap between two values separates every point below it from every point above.
        "gini": float(np.diff(occurrence) @ (below * (n - below)) / (n * total)),
        # 1 − mean(√N)² / mean(N), written as a variance so that it cannot round below 0.
        "atkinson": float((roots - roots @ points / n) ** 2 @ points / total),
    }
