"""The default radius, and the refusal of one that would call unrelated rows duplicates."""

from __future__ import annotations

import numpy as np

from dhub import defaults
from dhub.analyses.hubness.figures import NEAR
from dhub.engine.panels import RowSet
from dhub.errors import InputError
from dhub.metrics.metric import Metric
from dhub.search.graphs import Graphs

#: The sampled rows, and the neighbours of each among which the edge of a clump is looked for.
_SAMPLED_ROWS, _DEPTH = 128, 256
#: A clump ends where the next row is this many times as far, unless only a few outliers lie beyond.
_GAP, _NO_OUTLIERS = 8, 0.9
#: From this many rows on, a radius may match at most this share of the pairs.
_MANY_ROWS, _MOST_MATCHED = 1000, 0.1
#: Pairs below this share of a long distance are copies but for rounding, of which there may be any number.
_ROUNDING = 1e-3


def _sample(count: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).choice(count, min(count, _SAMPLED_ROWS), replace=False))


def _among_sample(graphs: Graphs, metric: Metric, seed: int) -> np.ndarray:
    few = RowSet(graphs.corpus.source, picked=_sample(graphs.corpus.n, seed))
    return graphs.session.meeting([graphs.space(metric)], few).exact().matrix()


def _beyond_clump(listed: np.ndarray, sampled: np.ndarray, gap: float) -> float:
    """The first of a row's distances after a gap, or without a gap the first of all."""
    distances = np.sort(np.append(listed, sampled[sampled > listed[-1]]))
    distances = distances[distances <= np.quantile(sampled, _NO_OUTLIERS)]
    after = distances[1:][distances[1:] / gap > distances[:-1]]
    return float(after[0] if len(after) else listed[0])


def _radii(graphs: Graphs, metric: Metric, seed: int) -> tuple[float, float | None]:
    """The audit's radius for near-copies, rounded so that it can be typed.

    Where most rows lie in tight clumps, their tenth neighbours are in those too. The second radius then joins a clump.
    """
    (n, features), rows = graphs.corpus.source.shape, _sample(graphs.corpus.n, seed)
    lists = graphs.sampled(metric, min(_DEPTH, n - 1), rows).distances.read(0, len(rows))
    lists = lists[:, min(defaults.K, n - 1) - 1 :]
    if not (apart := lists[:, 0] > 0).any():
        return 0.0, None
    power = 2 if metric.angular else 1  # an angular distance is the square of a length
    # Among very many rows of few features, even the nearest sampled row is far beyond the list.
    gap = (_GAP * max(1, n / _SAMPLED_ROWS / _DEPTH) ** (1 / features)) ** power
    tenth, sampled = lists[apart, 0], _among_sample(graphs, metric, seed)[apart]
    beyond = np.array([_beyond_clump(*each, gap) for each in zip(lists[apart], sampled, strict=True)])
    usual, wider = (float(f"{np.median(each) * NEAR**power:.3g}") for each in (tenth, beyond))
    return usual, wider if np.mean(beyond > tenth) >= 0.5 else None


def default_radius(graphs: Graphs, metric: Metric, seed: int) -> float:
    usual, wider = _radii(graphs, metric, seed)
    if wider is not None:
        raise InputError(
            f"Most rows of {graphs.corpus.source.name} lie in tight clumps of more than ten, so there is no default "
            f"radius. If a clump holds near-copies of one row, pass --radius {wider:g} (radius=). If its rows are "
            f"distinct, pass --radius {usual:g}."
        )
    return usual


def refuse_if_wide(graphs: Graphs, metric: Metric, radius: float, seed: int) -> None:
    if graphs.corpus.n < _MANY_ROWS:
        return
    distances = _among_sample(graphs, metric, seed)
    distances = distances[np.triu_indices(len(distances), 1)]

    def matched(beyond: float) -> float:
        distinct = distances[distances > beyond]
        return float(np.mean(distinct <= radius)) if len(distinct) else 0.0

    rounding = _ROUNDING * np.quantile(distances, 0.99)
    if matched(rounding) <= _MOST_MATCHED:
        return
    # Near-copies do not count either. Telling them takes a pass, which most runs are spared.
    usual, wider = _radii(graphs, metric, seed)
    if (share := matched(max(rounding, offered := wider or usual))) > _MOST_MATCHED:
        raise InputError(
            f"A radius of {radius:g} matches about {share:.0%} of all pairs in {graphs.corpus.source.name}, so "
            f"unrelated rows would count as duplicates. Try --radius {offered:g} (radius=)."
        )
