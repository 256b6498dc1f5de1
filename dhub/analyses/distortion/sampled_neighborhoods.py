"""Estimates of the local measures. Each sampled row is searched and ranked exactly, among all rows of both spaces."""

from __future__ import annotations

from functools import partial

import numpy as np

from dhub.analyses.distortion.chance import overlap_p_value
from dhub.analyses.distortion.request import BY_RANK, Measures
from dhub.analyses.hubness import tally
from dhub.engine.session import stage_name
from dhub.metrics.metric import Metric
from dhub.search.graph import Graph
from dhub.search.graphs import Graphs
from dhub.search.listed import distances_within, ranks_within
from dhub.stats import bounded_mean
from dhub.stats import neighborhoods as stats
from dhub.stats.sampling import CONFIDENCE
from dhub.storage.results import Part
from dhub.storage.subset import take

#: A place in a sampled row's two lists, with the copies that sorting them makes.
_ENTRY_BYTES = 120


def _whole(graph: Graph) -> np.ndarray:
    return take(graph.indices, range(graph.n_queries))


def _search(graphs: Graphs, metric: Metric, k: int, picked: np.ndarray, ties: str = "index", seed: int = 0) -> Graph:
    """By default ties go to the lower row, as they do in ranks, whatever the job's own rule."""
    return Graphs(graphs.session, {"X": graphs.corpus}, k, ties, seed).sampled(metric, k, picked)


def _ranks(graph: Graph, judge: Graphs, metric: Metric, picked: np.ndarray) -> np.ndarray:
    """Where the entries of one space's lists stand in the other's order."""
    stage = stage_name("listed", graph.table.names[0], graph.k, judge.corpus.role)
    listed = judge.session, stage, judge.space(metric), judge.corpus.source, graph.indices
    return take(ranks_within(*listed, distances_within(*listed, picked), picked), range(len(picked)))


def _luck(of_x: np.ndarray, of_y: np.ndarray, n: int) -> float:
    m, k = of_x.shape
    hits = (np.unique(lists, return_counts=True)[1] for lists in (of_x, of_y))
    variances = [np.square(each).sum() / n - (m * k / n) ** 2 for each in hits]
    return overlap_p_value(stats.shared_neighbors(of_x, of_y)[0].mean() / k, n, k, variances, m)


def measure(request: Measures, original: Graphs, embedded: Graphs, picked: np.ndarray) -> Part:
    """Its arrays hold the values of the `picked` rows."""
    session, n, m = original.session, original.corpus.n, len(picked)
    k = min(request.k, n - 1)
    session.reserve_rows(m, k * _ENTRY_BYTES, "the {:,} sampled lists")
    in_x, in_y = (original, request.metric), (embedded, request.embedding_metric)
    of_x, of_y = _search(*in_x, k, picked), _search(*in_y, k, picked)
    interval = partial(bounded_mean.interval, population=n, confidence=CONFIDENCE)
    part, values = Part({"chance": stats.chance(n, k), "sample": m}), {}
    for name, graph, judge in zip(BY_RANK, (of_y, of_x), (in_x, in_y), strict=True):
        if not request.asks(name, "imbalance"):
            continue
        ranks = _ranks(graph.first(k if request.asks(name) else 1), *judge, picked)
        if request.asks(name):
            values[name] = stats.trustworthiness(stats.excess_ranks(ranks), n, k)
        if request.asks("imbalance"):
            ends = [stats.imbalance(n * end, n) for end in interval(ranks[:, 0] / n)]
            part.summary.setdefault("imbalance", []).insert(0, stats.imbalance(ranks[:, 0].mean(), n))
            part.summary.setdefault("imbalance_interval", []).insert(0, ends)
    if request.gives_overlap:
        of_rows, by_length = stats.shared_neighbors(_whole(of_x), _whole(of_y))
        part.summary |= stats.curves(by_length, n, m)
        values["overlap"] = of_rows / k
    for name, each in values.items():
        part.summary |= {name: each.mean(), f"{name}_interval": interval(each)}
        part.arrays[f"point_{name}"] = each
    # Two spaces that both give their ties to the lower row would agree for that reason alone.
    if all(tally.ties(session, graph)[0] for graph in (of_x, of_y)):
        of_y = _search(*in_y, k, picked, "random", request.seed)
        if request.asks(*BY_RANK):
            excess = stats.excess_ranks(_ranks(of_y, *in_x, picked))
            part.summary["untied_trustworthiness"] = stats.trustworthiness(excess.mean(), n, k)
    part.summary["overlap_p_value"] = _luck(_whole(of_x), _whole(of_y), n)
    return part
