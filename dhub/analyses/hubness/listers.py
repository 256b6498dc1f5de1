"""The listers of a row: the queries whose lists hold it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

#: Enough of a row's listers to tell how alike they are.
MOST_LISTERS = 16


def edges_to(targets: np.ndarray, lists: np.ndarray, first_row: int) -> np.ndarray:
    """Two rows: a place in the ascending `targets`, and a row whose list holds that target."""
    rows, places = np.nonzero(np.isin(lists, targets))
    return np.array([np.searchsorted(targets, lists[rows, places]), rows + first_row])


def thinned(edges: Sequence[np.ndarray]) -> np.ndarray:
    """Up to `MOST_LISTERS` edges per target, sorted by target. A hash picks them, so the parts do not matter."""
    targets, listers = joined = np.concatenate(edges, axis=1)
    mixed = (listers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    order = np.lexsort(((mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9), targets))
    ordered = targets[order]
    return joined[:, order[np.arange(len(order)) - np.searchsorted(ordered, ordered) < MOST_LISTERS]]


def by_target(edges: np.ndarray, count: int) -> list[np.ndarray]:
    """The listers of each of `count` targets, from thinned edges."""
    return np.split(edges[1], np.searchsorted(edges[0], np.arange(1, count)))
