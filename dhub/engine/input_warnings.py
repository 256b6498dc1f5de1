"""Signs that an input was not made for the metric that a job uses."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dhub.engine.job import Input
from dhub.metrics.metric import EUCLIDEAN
from dhub.storage.inputs import Dataset
from dhub.storage.source import Source

_CORNER = 256


def metric_warnings(given: Input, corpus: Dataset) -> Iterator[str]:
    stated = corpus.summary.get("stated_metric", EUCLIDEAN.name)
    if given.metric_is_default and given.metric == EUCLIDEAN and stated != EUCLIDEAN.name:
        yield (
            f"{corpus.source.name} says that it is meant for the {stated} metric, and this run uses euclidean. "
            f"To follow the file, pass --metric {stated} (metric={stated!r}); --metric euclidean ends this warning."
        )
    if given.is_precomputed:
        yield from _not_distances(corpus.source)


def _not_distances(source: Source) -> Iterator[str]:
    side = min(*source.shape, _CORNER)
    if side < 3 or source.nnz is not None:
        return
    corner = source.read_tile(0, side, 0, side).astype(np.float64)
    others = corner[~np.eye(side, dtype=bool)].reshape(side, -1)
    if np.mean(corner.diagonal() - np.median(others, axis=1) > 1e-3 * abs(corner).max()) > 0.5:
        yield (
            f"{source.name} looks like similarities: most rows have a larger value for themselves than for others. "
            "A precomputed matrix holds distances, so this run takes the least similar points as the nearest. "
            "Pass distances, such as 1 − similarity."
        )
    elif np.mean(others == 0) > 0.5 and others.any():
        yield (
            f"{source.name} looks like a graph: most of its values are 0, which as a distance is the nearest. "
            "If 0 stands for no edge, pass it as a sparse matrix of distances to dhub.hubness."
        )
