"""The local measures, which look each space's neighbours up in the other space."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from dhub.analyses.distortion.chance import overlap_p_value
from dhub.analyses.distortion.request import BY_RANK, Measures
from dhub.analyses.hubness import tally
from dhub.engine.session import Session, stage_name
from dhub.engine.space import Space
from dhub.search.graph import Graph
from dhub.search.graphs import Graphs
from dhub.search.listed import distances_within, ranks_within
from dhub.stats import neighborhoods as stats
from dhub.storage.checkpoints import Field
from dhub.storage.results import Part
from dhub.storage.source import Source
from dhub.storage.subset import take


def _extreme_ratios(graph: Graph, embedded: Field, rows: range) -> tuple[float, float]:
    dx, dy = take(graph.distances, rows), take(embedded.first(graph.k), rows)
    ratios = dy[dx > 0] / dx[dx > 0]
    return ratios.min(initial=np.inf), ratios.max(initial=-np.inf)


def _rank_sums(ranks: Field, rows: range) -> tuple[np.ndarray, int]:
    values = take(ranks, rows)
    return stats.excess_ranks(values), int(values[:, 0].sum())


def _shared(first: Graph, second: Graph, rows: range) -> tuple[np.ndarray, np.ndarray]:
    return stats.shared_neighbors(take(first.indices, rows), take(second.indices, rows))


@dataclass(frozen=True)
class _Judge:
    """A space in which another's lists are looked up."""

    session: Session
    space: Space
    source: Source
    role: str

    def _listed(self, graph: Graph) -> tuple[Session, str, Space, Source, Source]:
        stage = stage_name("listed", graph.table.names[0], graph.metric_index, graph.k, self.role)
        return self.session, stage, self.space, self.source, graph.indices

    def k_local(self, graph: Graph) -> float | None:
        embedded = distances_within(*self._listed(graph))
        lows, highs = zip(*self.session.scan(embedded.shape, partial(_extreme_ratios, graph, embedded)), strict=True)
        return None if max(highs) < 0 else float(max(highs) / min(lows)) if min(lows) else np.inf

    def ranks(self, graph: Graph) -> tuple[np.ndarray, float]:
        """By how much each row's neighbours rank beyond k, and the mean rank of a row's nearest."""
        ranks = ranks_within(*self._listed(graph), distances_within(*self._listed(graph)))
        excess, nearest = zip(*self.session.scan(ranks.shape, partial(_rank_sums, ranks)), strict=True)
        return np.concatenate(excess), sum(nearest) / ranks.shape[0]


def _overlap_by_luck(request: Measures, embedded: Graphs, of_x: Graph, of_y: Graph) -> float:
    session, n, k = embedded.session, of_x.n_corpus, of_x.k
    # Two spaces that both give their ties to the lower row would agree for that reason alone.
    if all(tally.ties(session, graph)[0] for graph in (of_x, of_y)):
        of_y = Graphs(session, {"X": embedded.corpus}, k, "random", request.seed).get(request.embedding_metric, k)
    shared = sum(by_length[-1] for _, by_length in session.scan((n, k), partial(_shared, of_x, of_y)))
    variances = [tally.occurrences(session, graph.indices, n, None)[0].var() for graph in (of_x, of_y)]
    return overlap_p_value(shared / n / k, n, k, variances, n)


def measure(request: Measures, original: Graphs, embedded: Graphs, shuffled: Source | None) -> Part:
    session, n, k = original.session, original.corpus.n, request.k
    sides = (original, request.metric), (embedded, request.embedding_metric)
    lists = [cache(partial(graphs.by_index, metric)) for graphs, metric in sides]
    in_x, in_y = (_Judge(session, each.space(metric), each.corpus.source, each.corpus.role) for each, metric in sides)
    part = Part({"chance": stats.chance(n, k)})
    if request.asks("k_local"):
        assert shuffled
        part.summary["k_local"] = in_y.k_local(lists[0](k))
        by_chance = _Judge(session, in_y.space, shuffled, f"{in_y.role} shuffled")
        part.summary["chance"]["k_local"] = by_chance.k_local(lists[0](k))
    for name, judge, own in zip(BY_RANK, (in_x, in_y), lists[::-1], strict=True):
        if request.asks(name, "imbalance"):
            excess, nearest = judge.ranks(own(k if request.asks(name) else 1))
            if request.asks(name):
                part.summary[name] = stats.trustworthiness(excess.mean(), n, k)
                part.arrays[f"point_{name}"] = stats.trustworthiness(excess, n, k)
            if request.asks("imbalance"):
                part.summary.setdefault("imbalance", []).insert(0, stats.imbalance(nearest, n))
    if request.gives_overlap:
        of_rows, by_length = zip(*session.scan((n, k), partial(_shared, lists[0](k), lists[1](k))), strict=True)
        part.summary |= stats.curves(np.sum(by_length, axis=0), n, n)
        part.arrays["point_overlap"] = np.concatenate(of_rows) / k
    # No other measure can tell an embedding from chance, so the overlap does it for them.
    if request.gives_overlap or not request.asks("sigma", *BY_RANK):
        both = (own(min(k, n - 1)) for own in lists)
        part.summary["overlap_p_value"] = _overlap_by_luck(request, embedded, *both)
    return part
