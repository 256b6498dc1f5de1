"""Find clusters that lie so far apart that no one origin lets a product tell their members apart."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dhub.metrics.frame import Frame
from dhub.metrics.metric import Metric
from dhub.metrics.points import Points
from dhub.metrics.screens import Pairing

_SAMPLE, _MOST, _CHUNK = 128, 48, 1024
#: A cluster reaches this many times the usual distance between neighbours in the sample.
_REACH = 20
#: What a cluster's own sweeps cost to set up, and one feature of a pair without them, in nanoseconds.
_SETTING_UP, _WITHOUT = 3e6, 0.1


def _distances(metric: Metric, frame: Frame, left: Points, right: Points) -> np.ndarray:
    distances = Pairing([metric], left, right, frame).matrix()
    return np.sqrt(distances) if metric.angular else distances


def _leaders(distances: np.ndarray, most: int) -> list[int]:
    """Rows that have nearly all others within reach, or none if that takes too many."""
    reach = _REACH * np.median(np.where(distances > 0, distances, np.inf).min(axis=1))
    within, leaders = distances <= reach, list[int]()
    while (counts := within.sum(axis=1)).any():
        if len(leaders) >= most:
            return leaders if counts.max() == 1 and counts.sum() < len(counts) / 16 else []
        leaders.append(int(counts.argmax()))
        within &= ~within[leaders[-1]]
    return leaders


def far_clusters(metric: Metric, frame: Frame, left: Points, right: Points) -> tuple[np.ndarray, np.ndarray] | None:
    """Each side's rows' clusters, numbered from 0, if there are few enough to repay sweeping each by itself."""
    most = min(_MOST, int(left.count * right.count * left.rows.shape[1] * _WITHOUT / _SETTING_UP))
    if not most:
        return None
    sample = metric.points(np.concatenate([left.sample(_SAMPLE, 0.25).rows, right.sample(_SAMPLE, 0.75).rows]))
    if not (leaders := _leaders(_distances(metric, frame, sample, sample), most)):
        return None
    chosen = sample.only(leaders)

    def nearest(points: Points) -> np.ndarray:
        parts = (points.only(slice(start, start + _CHUNK)) for start in range(0, points.count, _CHUNK))
        return np.concatenate([_distances(metric, frame, part, chosen).argmin(axis=1) for part in parts])

    of_left = nearest(left)
    return of_left, of_left if right is left else nearest(right)


def halves(clusters: range) -> Iterator[tuple[range, range]]:
    """Pairs of ranges that set every two clusters against each other once."""
    if len(clusters) > 1:
        first, second = clusters[: len(clusters) // 2], clusters[len(clusters) // 2 :]
        yield first, second
        yield from halves(first)
        yield from halves(second)
