"""The evaluation: exact search scored against relevance judgements, and on request a remedy for it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from dhub.analyses.evaluate.judgements import Judged, NamedRows, join
from dhub.analyses.evaluate.scoring import Scorer
from dhub.analyses.evaluate.trial import try_on_queries
from dhub.analyses.fit_remedy.compute import corpus_record, remedy_part
from dhub.analyses.hubness.summary import describe, id_of
from dhub.engine.job import Input
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.metrics.metric import EUCLIDEAN, Metric
from dhub.search import requests
from dhub.search.graphs import Graphs
from dhub.search.reductions.choice import ReductionChoice, check_bank
from dhub.stats.selection import FOLDS
from dhub.storage.inputs import Dataset
from dhub.storage.inputs.qrels import Qrels
from dhub.storage.results import Part
from dhub.storage.source import Source
from dhub.storage.subset import Subset, take

#: The angular distance within which two rows are one query, stored at two lengths or in two number types.
_SAME_DIRECTION = 1e-6


def _only(data: Data, rows: np.ndarray) -> Data:
    if len(rows) == data.n:
        return data
    return replace(data, source=Subset(data.source, rows), labels=None, ids=None, copies=None)


def _beyond(distances: Source, least: float, rows: range) -> np.ndarray:
    return rows.start + np.flatnonzero(take(distances, rows)[:, 0] > least)


def _bank_without(session: Session, bank: Data, queries: Data, metric: Metric, needed: int) -> Data:
    """A remedy that has seen the queries that score it would be flattered."""
    sides = {"X": replace(queries, role="scored"), "queries": replace(bank, role="bank")}
    nearest = Graphs(session, sides, 1).get(metric if metric.angular else EUCLIDEAN, 1).distances
    kept = np.concatenate(
        session.scan(nearest.shape, partial(_beyond, nearest, _SAME_DIRECTION if metric.angular else 0))
    )
    if len(kept) == bank.n:
        return bank
    found = f"{bank.n - len(kept):,} of the bank's {bank.n:,} rows equal a scored query"
    if len(kept) < needed:
        raise InputError(
            f"{found}, which leaves too few. A remedy must be fitted on other queries than it is scored on."
        )
    session.warn(f"{found}, and are left out of it.")
    return _only(bank, kept)


@dataclass
class Evaluator:
    corpus: Input
    qrels: Qrels
    k: int
    metric: Metric
    choice: ReductionChoice | None
    reduction_k: int
    remedies: bool
    seed: int
    #: What `check` learns from the inputs.
    judged: Judged = field(init=False)
    record: dict[str, Any] = field(init=False)

    def check(self, datasets: Mapping[str, Dataset]) -> None:
        requests.check_search(datasets, self.metric, self.k)
        if self.choice:
            self.choice.check(datasets)
        elif self.remedies:
            requests.check_reduction(datasets, "nnn", self.reduction_k)
        queries, corpus = datasets["queries"], datasets["X"]
        self.record = corpus_record(self.corpus, corpus)
        self.judged = join(
            self.qrels,
            NamedRows("query", "--query-ids (query_ids=)", queries.source.shape[0], queries.ids),
            NamedRows("document", "--ids (ids=)", corpus.source.shape[0], corpus.ids),
        )
        if self.remedies and (count := len(self.judged.rows)) < FOLDS:
            raise InputError(f"Choosing a remedy takes at least {FOLDS} judged queries, and there are {count}.")

    def _scored(self, session: Session, data: Mapping[str, Data], judged: Judged) -> dict[str, Data]:
        used = {**data, "queries": _only(data["queries"], judged.rows)}
        if self.choice:
            self.choice.warn_of_bank(session, data)
        elif self.remedies:
            check_bank(session, data["reference"], self.reduction_k)
        if "reference" in data:
            needed = (self.choice and self.choice.reduction.least_neighbors) or self.reduction_k
            used["reference"] = _bank_without(session, data["reference"], used["queries"], self.metric, needed)
            # A remedy's fingerprint follows its bank.
            used["reference"] = replace(
                used["reference"], digest=f"{data['reference'].digest} {data['queries'].digest}"
            )
        return used

    def compute(self, session: Session, data: Mapping[str, Data]) -> Part:
        corpus, queries, metric, k = data["X"], data["queries"], self.metric, self.k
        for message in self.judged.warnings:
            session.warn(message)
        judged = self.judged.of_first(queries.n, corpus.n)
        graphs = Graphs(session, self._scored(session, data, judged), max(k, self.reduction_k) if self.remedies else k)
        graph, scorer = graphs.get(metric, k, self.choice), Scorer.of(session, judged.relevant)
        scores = scorer.scores(graph)
        part = Part(
            {
                "n_corpus": corpus.n,
                "n_queries": len(judged.rows),
                "n_left_out": queries.n - len(judged.rows),
                "k": k,
                **metric.to_dict(),
                "reduction": self.choice and self.choice.reduction.name,
                "scores": {name: values.mean() for name, values in scores.items()},
                "blockers": scorer.blockers(graph, corpus.ids),
            }
        )
        for name, values in scores.items():
            part.arrays[name.replace("@", "_at_")] = column = np.full(queries.n, np.nan)
            column[judged.rows] = values
        part.include("hubness", describe(session, graph.indices, corpus.n, False, None, (corpus.ids, None)))
        for hub in part.summary["hubness"]["top_hubs"]:
            for query in hub["listed_by"]:
                query |= {"row": (row := int(judged.rows[query["row"]])), "id": id_of(queries.ids, row)}
        if self.remedies:
            summary, best = try_on_queries(graphs, metric, k, self.reduction_k, scorer, self.seed)
            part.summary |= summary
            if best:
                part.include("remedy", remedy_part(graphs, metric, best, self.record))
        if queries.ids is not None:
            part.arrays["query_ids"] = queries.ids
        return part.with_ids(corpus.ids)
