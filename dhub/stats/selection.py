"""What it gains to pick the best of several candidates, judged on queries that had no part in the pick."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

FOLDS, CONFIDENCE = 5, 0.95
#: Stricter than the interval, because random signs only approximate a world where no candidate helps.
_LUCK = 0.99
_FLIPS, _FLIPPED_VALUES = 1999, 2**20


@dataclass(frozen=True)
class Gain:
    mean: float
    interval: tuple[float, float]
    #: The candidate that each fold was scored with.
    picks: list[int]


def _held_out(sums: np.ndarray, squares: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Picks, mean and standard error, from sums by [..., fold, candidate]. Of equals the first is picked."""
    picks = (sums.sum(axis=-2, keepdims=True) - sums).argmax(axis=-1)
    mean = np.take_along_axis(sums, picks[..., None], -1).sum(axis=(-1, -2)) / count
    variance = np.maximum(squares[np.arange(FOLDS), picks].sum(axis=-1) / count - mean**2, 0)
    return picks, mean, np.sqrt(variance / (count - 1))


def held_out_gain(scores: np.ndarray, seed: int) -> Gain:
    """`scores`, from 0 to 1, has a row per query and a column per candidate. The first column is the baseline.

    The folds share most of the queries that they pick on, so a lucky candidate wins in all of them, and Student's
    interval is too narrow. It is widened to what the whole procedure reaches when the signs of each query's
    differences are drawn at random, which makes all candidates as good as the baseline.
    """
    from scipy.special import stdtrit

    rng, count, tail = np.random.default_rng(seed), len(scores), (1 + CONFIDENCE) / 2
    folds = [scores[rows] - scores[rows, :1] for rows in np.array_split(rng.permutation(count), FOLDS)]
    squares = np.array([np.square(fold).sum(axis=0) for fold in folds])
    picks, mean, error = _held_out(np.array([fold.sum(axis=0) for fold in folds]), squares, count)
    flipped = np.zeros((_FLIPS, *squares.shape))
    for at, fold in enumerate(folds):
        differing = fold[fold.any(axis=1)]
        for part in np.array_split(differing, 1 + len(differing) * _FLIPS // _FLIPPED_VALUES):
            flipped[:, at] += (2.0 * rng.integers(0, 2, (_FLIPS, len(part)), np.int8) - 1) @ part
    _, means, errors = _held_out(flipped, squares, count)
    floor = 1e-9  # for queries that all differ alike
    by_luck = np.quantile(means / (errors + floor), _LUCK, method="higher")
    # The margin lets luck win a tie, which few distinct scores make likely.
    reach = float(max(by_luck * (1 + 1e-6), stdtrit(count - 1, tail)) * (error + floor if mean else error))
    return Gain(float(mean), (max(float(mean) - reach, -1.0), min(float(mean) + reach, 1.0)), picks.tolist())


def once_each(scores: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """The mean row of each group of queries that have the same number in `repeats`."""
    groups = np.unique(repeats, return_inverse=True)[1]
    return np.column_stack([np.bincount(groups, column) for column in scores.T]) / np.bincount(groups)[:, None]


def paired_interval(differences: np.ndarray, repeats: np.ndarray) -> tuple[float, float]:
    """Student's interval for the mean of differences between −1 and 1. The repeats of a query are one observation."""
    from scipy.special import stdtrit

    mean = float(differences.mean())
    residuals = np.bincount(np.unique(repeats, return_inverse=True)[1], differences - mean)
    if (count := len(residuals)) < 2:
        return -1.0, 1.0
    error = np.sqrt(np.square(residuals).sum() * count / (count - 1)) / len(differences)
    reach = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * error)
    return max(mean - reach, -1.0), min(mean + reach, 1.0)
