"""The default radius, and the refusal of one that would call unrelated rows duplicates."""

from __future__ import annotations

import numpy as np

from dhub import defaults
from dhub.analyses.hubness.figures import NEAR
from dhub.engine.panels import RowSet
from dhub.errors import InputError
from dhub.metrics.metric import Metric
from dhub.search.graphs import Graphs

_SAMPLED_ROWS = 128
#: From this many rows on, a radius may match at most this share of the pairs.
_MANY_ROWS, _MOST_MATCHED = 1000, 0.1
#: Pairs below this share of a long distance are copies but for rounding, of which there may be any number.
_ROUNDING = 1e-3


def _sample(count: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).choice(count, min(count, _SAMPLED_ROWS), replace=False))


def default_radius(graphs: Graphs, metric: Metric, seed: int) -> float:
    """The audit's radius for near-copies, rounded so that it can be typed."""
    rows = _sample(graphs.corpus.n, seed)
    last = graphs.sampled(metric, min(defaults.K, graphs.corpus.n - 1), rows).distances.read(0, len(rows))[:, -1]
    if not last.any():
        return 0.0
    # An angular distance is the square of a length.
    return float(f"{np.median(last[last > 0]) * (NEAR**2 if metric.angular else NEAR):.3g}")


def refuse_if_wide(graphs: Graphs, metric: Metric, radius: float, seed: int) -> None:
    corpus = graphs.corpus
    if corpus.n < _MANY_ROWS:
        return
    few = RowSet(corpus.source, picked=_sample(corpus.n, seed))
    distances = graphs.session.meeting([graphs.space(metric)], few).exact().matrix()
    distances = distances[np.triu_indices(len(distances), 1)]
    distinct = distances[distances > _ROUNDING * np.quantile(distances, 0.99)]
    if len(distinct) and (share := np.mean(distinct <= radius)) > _MOST_MATCHED:
        raise InputError(
            f"A radius of {radius:g} matches about {share:.0%} of all pairs in {corpus.source.name}, so unrelated rows "
            f"would count as duplicates. Try --radius {default_radius(graphs, metric, seed):g} (radius=), the default."
        )
