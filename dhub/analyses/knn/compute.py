"""Finished lists as a part of a result."""

from __future__ import annotations

from dhub.metrics.metric import Metric
from dhub.search.graph import Graph
from dhub.storage.results import APPROXIMATE, Part


def graph_part(graph: Graph, metric: Metric, ties: str, tie_share: float) -> Part:
    summary = {
        "n_queries": graph.n_queries,
        "n_corpus": graph.n_corpus,
        "k": graph.k,
        "self_join": graph.self_join,
    }
    how = {
        **metric.to_dict(),
        "reduction": graph.reduction and graph.reduction.name,
        "ties": ties,
        "tie_share": tie_share,
    }
    notes = {APPROXIMATE: vars(graph.approximation)} if graph.approximation else {}
    return Part(summary | how, {"indices": graph.indices, "distances": graph.distances}, notes)
