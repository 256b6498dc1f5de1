"""The audit: hubness, what may explain it, and on request remedies and an embedding's cost."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dhub import defaults
from dhub.analyses.audit import votes
from dhub.analyses.audit.advice import norms_to_try, try_remedies
from dhub.analyses.audit.sampled_accuracy import estimate_accuracy
from dhub.analyses.distortion.measures import measure
from dhub.analyses.distortion.request import Measures
from dhub.analyses.grouping import Grouping
from dhub.analyses.hubness import causes, tally
from dhub.analyses.hubness.concentration import concentration
from dhub.analyses.hubness.summary import TOP_HUBS, describe, id_of
from dhub.analyses.knn.compute import graph_part
from dhub.analyses.quoting import add_values, texts_to_keep
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.metrics.metric import Metric
from dhub.metrics.points import Groups
from dhub.search import requests
from dhub.search.approximate import RecallGoal
from dhub.search.graph import Graph
from dhub.search.graphs import Graphs
from dhub.search.reductions.choice import ReductionChoice
from dhub.search.since.searches import Searches
from dhub.stats import occurrence
from dhub.stats.sampling import draw, estimate_hubness
from dhub.storage.inputs import Dataset
from dhub.storage.results import Part
from dhub.storage.subset import take

#: An entry of a sampled list, with its temporaries.
_ENTRY_BYTES = 100


def _log_ratios(graph: Graph, chords: bool, rows: range) -> tuple[float, int]:
    distances = take(graph.distances, rows)
    logs = np.log(distances[distances[:, 0] > 0]) * (0.5 if chords else 1)
    return float((logs[:, -1:] - logs[:, :-1]).mean(axis=1).sum()), len(logs)


def _intrinsic_dimension(session: Session, graph: Graph, metric: Metric) -> float | None:
    """Levina and Bickel's estimate, averaging the inverses."""
    if graph.k < 2:
        return None
    parts = session.scan(graph.indices.shape, partial(_log_ratios, graph, metric.angular))
    total, count = np.sum(parts, axis=0)
    return float(count / total) if total > 0 else None


def _first_copies(copies: Groups, n: int) -> np.ndarray:
    """For each row, the first one that is equal to it, or −1 if no earlier one is."""
    firsts = np.full(n, -1, np.int32)
    firsts[copies.members] = np.repeat(copies.firsts, copies.sizes)
    firsts[copies.firsts] = -1
    return firsts


def _add_values(hubs: list[dict[str, Any]], corpus: Data, queries: Data) -> None:
    add_values(hubs, label=corpus.labels, group=corpus.groups, text=corpus.texts)
    add_values([each for hub in hubs for each in hub.get("listed_by", ())], text=queries.texts)


def _copies(copies: Groups, corpus: Data) -> dict[str, Any]:
    sizes = copies.sizes
    row = int(copies.firsts[sizes.argmax()]) if len(sizes) else None
    largest = {"largest_group": sizes.max(initial=0), "largest_group_row": row}
    largest["largest_group_id"] = None if row is None else id_of(corpus.ids, row)
    if row is not None and corpus.texts is not None:
        largest["largest_group_text"] = corpus.texts[row]
    return {"rows": len(copies.members) - len(sizes), "groups": len(sizes), **largest}


@dataclass(frozen=True)
class Auditor:
    k: int
    metric: Metric
    choice: ReductionChoice | None
    embedding_metric: Metric
    #: Whether that is X's only because the user named none.
    inherits: bool
    remedies: bool
    reduction_k: int
    sample: int | None
    ties: str
    seed: int
    goal: RecallGoal | None

    def check(self, datasets: Mapping[str, Dataset]) -> None:
        requests.check_search(datasets, self.metric, self.k)
        if self.choice:
            self.choice.check(datasets)
        if self.goal:
            self.goal.check(datasets)
        if self.remedies and datasets["X"].source.shape[0] < 2:
            raise InputError("Remedies need at least 2 rows, and X has 1.")
        if "embedding" in datasets:
            self.distortion(datasets["X"].source.shape[0]).check(datasets["X"], {"embedding": datasets["embedding"]})

    def distortion(self, n: int) -> Measures:
        k = max(1, min(defaults.LOCAL_K, n - 1))
        return Measures.of(
            self.metric, self.embedding_metric, k=k, sample=self.sample, seed=self.seed, inherits=self.inherits
        )

    def compute(self, session: Session, data: Mapping[str, Data], searches: Searches | None = None) -> Part:
        corpus, metric, k = data["X"], self.metric, self.k
        longest = max(
            k,
            self.reduction_k if self.remedies else 0,
            defaults.LOCAL_K if "embedding" in data else 0,
            0 if corpus.labels is None else defaults.VOTE_K,
        )
        graphs = Graphs(session, data, longest, self.ties, self.seed, searches, self.goal)
        summary = {"n": corpus.n, "d": corpus.source.shape[1], "k": k, **metric.to_dict()}
        summary["reduction"] = self.choice and self.choice.reduction.name
        if self.choice:
            self.choice.warn_of_bank(session, data)
        part = Part(
            summary | dict.fromkeys(("tie_share", "copies", "accuracy", "concentration", "intrinsic_dimension"))
        )
        graph = self._estimate(graphs, part) if self.sample else self._measure(graphs, part)
        if metric.is_distance:
            primary = graphs.get(metric, k) if self.choice else graph
            part.summary["concentration"] = concentration(
                session, graphs.space(metric), graphs.queries, corpus, self.seed
            )
            part.summary["intrinsic_dimension"] = _intrinsic_dimension(session, primary, metric)
        if "embedding" in data:
            self._add_embedding(graphs, data["embedding"], part)
        part.arrays |= texts_to_keep(corpus, graphs.queries)
        return part.with_ids(corpus.ids)

    def _measure(self, graphs: Graphs, part: Part) -> Graph:
        session, corpus, queries, metric = graphs.session, graphs.corpus, graphs.queries, self.metric
        if self.remedies and metric in (grid := norms_to_try(metric)):
            graphs.plain(grid, self.k)
        voters, classes = votes.classes_of(session, corpus, queries)
        vote_k = min(defaults.VOTE_K, corpus.n - 1 if queries is corpus else corpus.n)
        grouping = Grouping.of(session, corpus, queries)
        longest = graphs.get(metric, max(self.k, vote_k if voters else 1), self.choice)
        graph = longest.first(self.k)
        ids = corpus.ids, queries.ids
        found = describe(
            session, graph.indices, corpus.n, graph.self_join, classes, ids, grouping=grouping, copies=queries.copies
        )
        part.summary["tie_share"] = causes.explain(graphs, metric, graph, found)
        assert corpus.copies is not None
        part.summary["copies"] = _copies(corpus.copies, corpus)
        part.arrays["copy_of"] = _first_copies(corpus.copies, corpus.n)
        _add_values(found.summary["most_found"], corpus, queries)
        part.include("hubness", found)
        part.include("graph", graph_part(graph, metric, self.ties, part.summary["tie_share"]))
        if voters:
            votes.add_votes(session, longest.first(vote_k), voters, corpus, queries, part)
        if self.remedies:
            part.summary["remedies"] = try_remedies(
                graphs, metric, self.k, self.reduction_k, classes, found.summary["verdict"]
            )
        return graph

    def _sampled_hubness(self, graphs: Graphs, metric: Metric, vote_k: int = 1) -> tuple[Graph, Part]:
        corpus, size = graphs.corpus, min(self.sample or 0, graphs.corpus.n)
        graphs.session.reserve_rows(size, self.k * _ENTRY_BYTES, "the {:,} sampled lists")
        graph = graphs.sampled(metric, max(self.k, vote_k), draw(corpus.n, size, self.seed)).first(self.k)
        estimate = estimate_hubness(take(graph.indices, range(size)), corpus.n, top=TOP_HUBS)
        chance = occurrence.chance(corpus.n, corpus.n, self.k, defaults.HUB_SIZE)["skewness"]
        for hub in estimate["top_hubs"]:
            hub["id"] = id_of(corpus.ids, hub["row"])
        verdict = "undetermined" if estimate["skewness"] is None else occurrence.verdict(estimate["skewness"], chance)
        summary = {"estimate": True, "n_corpus": corpus.n, "sample": size, "k": self.k, "verdict": verdict}
        return graph, Part(summary | estimate | {"chance": {"skewness": chance}})

    def _estimate(self, graphs: Graphs, part: Part) -> Graph:
        session, corpus = graphs.session, graphs.corpus
        classes, vote_k = tally.Classes.of_data(session, corpus, corpus), min(defaults.VOTE_K, corpus.n - 1)
        graph, found = self._sampled_hubness(graphs, self.metric, vote_k if classes else 1)
        _add_values(found.summary["top_hubs"], corpus, corpus)
        part.include("hubness", found)
        if classes:
            picked = draw(corpus.n, graph.n_queries, self.seed)
            part.summary |= estimate_accuracy(session, graph.first(vote_k), picked, classes)
        part.summary["tie_share"] = tally.ties(graphs.session, graph)[0]
        return graph

    def _add_embedding(self, graphs: Graphs, embedding: Data, part: Part) -> None:
        session, corpus = graphs.session, graphs.corpus
        metric = self.distortion(corpus.n).metric_of(embedding.source.shape[1])
        embedded = Graphs(session, {"X": embedding.with_ids(corpus.ids)}, self.k, self.ties, self.seed)
        grouping = Grouping.of(session, corpus)
        part.include("distortion", measure(self.distortion(corpus.n), graphs, [embedded], None, grouping)[0])
        if self.sample:
            part.include("embedding_hubness", self._sampled_hubness(embedded, metric)[1])
            return
        lists, classes = embedded.get(metric, self.k).indices, tally.Classes.of_data(session, corpus, corpus)
        part.include("embedding_hubness", describe(session, lists, corpus.n, True, classes, (corpus.ids,) * 2))
