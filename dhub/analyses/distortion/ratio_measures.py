"""From a sweep's sums, extremes and histogram to the measures of Chennuru Vankadara and von Luxburg (2018)."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from dhub.errors import InputError
from dhub.folds.ratios import State, Wanted
from dhub.kernels.ratios import FIRST, PAIRS, PLAIN_FIRST, SECOND, WEIGHT

_BARS = 60


def spread(sums: np.ndarray, mean: float) -> np.ndarray:
    """The weighted mean of (ρ / ρ̄ − 1)², from sums of z = ρ / pivot − 1 whose plain mean is `mean`."""
    weight, first, second = sums[..., WEIGHT], sums[..., FIRST], sums[..., SECOND]
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.maximum(second - 2 * mean * first + mean * mean * weight, 0) / weight / (1 + mean) ** 2


def plain_mean(sums: np.ndarray, collapsed: int, name: str) -> float:
    if not sums[PAIRS]:
        raise InputError("All points of X are equal, so no pair has a distance to distort.")
    if collapsed == sums[PAIRS]:
        raise InputError(f"All points of {name} are equal, so every pair collapses.")
    if not np.isfinite(sums).all():
        raise InputError(f"The distances of {name}, or their ratios, overflow float64. Rescale the data.")
    return float(sums[PLAIN_FIRST] / sums[PAIRS])


def by_chance(totals: State, sums: np.ndarray, pivot: float) -> dict[str, Any]:
    """σ and the average from the mean sums of all shuffles, in which a pair's dY is independent of its dX."""
    inverse, weighted, weighted_squares, lengths, squares = totals["marginals"]
    pairs = sums[PAIRS] + totals["counts"][0]
    with np.errstate(all="ignore"):
        inverse, lengths = inverse / sums[PAIRS], lengths / pairs
        second = weighted_squares / sums[WEIGHT] / inverse**2 * (squares / pairs / lengths**2)
        sigma = np.maximum(second - 2 * weighted / sums[WEIGHT] / inverse + 1, 0)
        return {"sigma": sigma, "average": pivot * inverse * lengths}


def _best_window(ratios: np.ndarray, tallies: np.ndarray, epsilon: float) -> float:
    """The least max / min over ⌈(1 − ε)M⌉ of the sorted ratios, with ε taken as written in decimal."""
    below = np.cumsum(tallies)
    ends = np.searchsorted(below, below - tallies + math.ceil((1 - Fraction(repr(epsilon))) * int(below[-1])))
    possible = (ends < len(ratios)) & (ratios > 0)
    return float((ratios[ends[possible]] / ratios[possible]).min(initial=np.inf))


def _bars(ratios: np.ndarray, tallies: np.ndarray) -> dict[str, Any]:
    ratios, tallies = ratios[ratios > 0], tallies[ratios > 0]
    edges = np.geomspace(ratios[0] * (1 - 1e-9), ratios[-1] * (1 + 1e-9), _BARS + 1)
    return {
        "edges": edges,
        "counts": np.diff(np.append(0, np.cumsum(tallies))[np.searchsorted(ratios, edges)]),
    }


def measures(totals: State, sums: np.ndarray, mean: float, wanted: Wanted, q: float, epsilon: float) -> dict[str, Any]:
    """All that the sweep determines. `sums` are over all pairs."""
    pivot, first, second = wanted.pivot, sums[FIRST] / sums[WEIGHT], sums[SECOND] / sums[WEIGHT]
    found: dict[str, Any] = {"sigma": spread(sums, mean), "average": pivot * (1 + mean)}
    if wanted.q:
        largest, power_sum = totals["powers"]
        found["lq"] = largest * (power_sum / sums[WEIGHT]) ** (1 / q)
    else:
        found["lq"] = pivot * (1 + first if q == 1 else math.sqrt(max(1 + 2 * first + second, 0)))
    if wanted.extremes:
        high, low = totals["extremes"][0, 0, 0], -totals["extremes"][1, 0, 0]
        found["worst_case"], found["normalized_average"] = (
            top / low if low else np.inf for top in (high, found["average"])
        )
        for name, sign, ends in zip(("most_stretched", "most_shrunk"), (1, -1), totals["extremes"], strict=True):
            found[name] = [{"rows": [int(i), int(j)], "ratio": sign * score + 0.0} for score, i, j in ends if i >= 0]
    if wanted.stress:
        weight, scale, scatter = totals["stress"]
        deviation = math.sqrt(scatter / weight)
        found["stress"] = math.hypot(pivot * deviation, pivot * scale - 1)
        found["scale_normalized_stress"] = deviation / math.hypot(deviation, scale)
    if wanted.distribution:
        found["epsilon"] = _best_window(totals["ratios"], totals["tallies"], epsilon)
        found["histogram"] = _bars(totals["ratios"], totals["tallies"])
    return found
