"""Votes of neighbours, and tests of whether two sets of predictions differ."""

import math

import numpy as np
from numpy.typing import NDArray


def majority_vote(neighbor_classes: NDArray[np.integer]) -> NDArray[np.integer]:
    """Each row's most frequent class. Columns run nearest first; the nearest of tied classes wins.

    A negative class casts no vote, and wins only in a row that has no other.
    """
    classes = np.asarray(neighbor_classes)
    # Runs in sorted rows count the votes without a table of rows × classes.
    order = np.argsort(classes, axis=1)
    ordered = np.take_along_axis(classes, order, axis=1)
    starts_run = np.ones(classes.shape, dtype=bool)
    starts_run[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    run = np.cumsum(starts_run) - 1
    votes = np.empty(classes.shape, dtype=np.intp)
    np.put_along_axis(votes, order, np.bincount(run)[run].reshape(classes.shape), axis=1)
    return classes[np.arange(len(classes)), (np.where(classes >= 0, votes, 0)).argmax(axis=1)]


def mcnemar(b: int, c: int, exact: bool = False) -> float:
    """The two-sided p-value, where b rows are right only for one classifier and c only for the other."""
    b, c = int(b), int(c)
    if b == c:
        return 1.0
    if not exact:
        return math.erfc(abs(b - c) / math.sqrt(2 * (b + c)))
    from scipy.special import betainc

    return min(1.0, 2 * float(betainc(max(b, c), min(b, c) + 1, 0.5)))


def holm(p_values: dict[str, float]) -> dict[str, float]:
    """Holm's step-down adjusted p-values, in the order given."""
    adjusted = {}
    floor = 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        floor = max(floor, float(p_values[name]) * (len(p_values) - rank))
        adjusted[name] = min(1.0, floor)
    return {name: adjusted[name] for name in p_values}


def paired_p_value(base: np.ndarray, other: np.ndarray, exact: bool = False) -> float:
    """McNemar's test, from whether each row is right under either of two classifiers."""
    return mcnemar(int((base & ~other).sum()), int((other & ~base).sum()), exact)


def balancing_weights(classes: np.ndarray) -> np.ndarray:
    """A weight for each row, so that the weights add up to 1 and every class has the same share of that."""
    sizes = np.bincount(classes)
    return 1 / (sizes[classes] * np.count_nonzero(sizes))


def weighted_p_value(base: np.ndarray, other: np.ndarray, weights: np.ndarray) -> float:
    """McNemar's test for a weighted accuracy. With equal weights it is `paired_p_value`."""
    differences = np.where(other, weights, -weights)[base != other]
    return math.erfc(abs(differences.sum()) / math.sqrt(2 * (differences**2).sum())) if len(differences) else 1.0
