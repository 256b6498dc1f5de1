"""An interval for the mean of a finite population of shares, from a sample without replacement."""

import math

import numpy as np


def _least(values: np.ndarray, tail: float) -> float:
    """A quantile of the mean under flat Dirichlet weights, with one further value of 0, by a beta of equal moments.

    That value stands for rare failures that the sample missed. On 0s and 1s this is Clopper and Pearson's bound.
    """
    from scipy.special import betaincinv

    padded = np.append(values, 0.0)
    if not (mean := padded.mean()):
        return 0.0
    weight = mean * (1 - mean) * (len(padded) + 1) / padded.var() - 1
    return float(betaincinv(mean * weight, (1 - mean) * weight, tail))


def interval(values: np.ndarray, population: int, confidence: float) -> list[float]:
    """`values` lie between 0 and 1."""
    mean, tail, unseen = float(values.mean()), (1 - confidence) / 2, math.sqrt(1 - len(values) / population)
    return [mean + unseen * (end - mean) for end in (_least(values, tail), 1 - _least(1 - values, tail))]


def difference_interval(differences: np.ndarray, population: int, confidence: float) -> list[float]:
    """The same for the differences of two shares of the same rows, which lie between −1 and 1."""
    return [2 * end - 1 for end in interval((differences + 1) / 2, population, confidence)]
