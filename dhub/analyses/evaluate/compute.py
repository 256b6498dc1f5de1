"""The evaluation: exact search or another tool's, scored against relevance judgements, and on request a remedy."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dhub.analyses.evaluate import trial
from dhub.analyses.evaluate.documents import Chunking
from dhub.analyses.evaluate.found import JoinedRun, join_run, queries_of
from dhub.analyses.evaluate.judgements import Judged, NamedRows, join
from dhub.analyses.evaluate.leaks import bank_without, split_off
from dhub.analyses.evaluate.paired import array_of
from dhub.analyses.evaluate.ranking import Ranker
from dhub.analyses.evaluate.runs import Run
from dhub.analyses.evaluate.scoring import Scorer
from dhub.analyses.fit_remedy.compute import corpus_record, remedy_part
from dhub.analyses.hubness.summary import describe, id_of
from dhub.engine.job import Input
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.metrics.metric import Metric
from dhub.search import requests
from dhub.search.graphs import Graphs
from dhub.search.reductions.bank import first_copies, only
from dhub.search.reductions.choice import ReductionChoice
from dhub.search.reductions.table import REDUCTIONS
from dhub.search.repeats import bank_without_repeats, same_queries
from dhub.stats.selection import FOLDS, paired_interval
from dhub.storage.inputs import Dataset
from dhub.storage.inputs.qrels import Qrels, id_text
from dhub.storage.results import Part
from dhub.storage.source import Source

#: A result of another tool, as it is joined and sorted.
_FOUND_BYTES = 60


def _fingerprints(judged: Judged, names: np.ndarray | None) -> np.ndarray:
    """A number for each query's judgements, by which `diff` tells that two evaluations have the same."""
    relevant = judged.relevant
    known = np.maximum(relevant.documents, 0)
    documents = np.where(relevant.documents < 0, "", list(map(id_text, known if names is None else names.take(known))))
    entries = zip(documents.tolist(), relevant.grades.tolist(), strict=True)
    return np.bincount(relevant.queries, [zlib.crc32(repr(entry).encode()) for entry in entries])


@dataclass
class Evaluator:
    corpus: Input
    qrels: Qrels
    run: Run | None
    cutoffs: Sequence[int]
    metric: Metric
    choice: ReductionChoice | None
    reduction_k: int
    #: Whether to try the usual ones, or those to try.
    remedies: bool | Sequence[str]
    seed: int
    #: What `check` learns from the inputs.
    judged: Judged = field(init=False)
    record: dict[str, Any] = field(init=False)
    chunking: Chunking | None = field(init=False)
    found: JoinedRun | None = field(init=False, default=None)
    tried: Sequence[str] = field(init=False)
    warnings: list[str] = field(init=False)

    def check(self, datasets: Mapping[str, Dataset]) -> None:
        queries, corpus, k = datasets["queries"], datasets["X"], max(self.cutoffs)
        requests.check_search(datasets, self.metric, k)
        if self.choice:
            self.choice.check(datasets)
        bank_rows = datasets["reference"].source.shape[0] if "reference" in datasets else 0
        usual = trial.usual_names(*corpus.source.shape, bank_rows)
        self.tried = usual if self.remedies is True else self.remedies or ()
        for name in self.tried:
            requests.check_reduction(datasets, name, self.reduction_k)
        self.record = corpus_record(self.corpus, corpus)
        asked = NamedRows.of("query", "--query-ids (query_ids=)", queries)
        documents = rows = NamedRows.of("document", "--ids (ids=)", corpus)
        self.chunking = chunking = None if corpus.groups is None else Chunking.of(corpus.groups)
        if chunking:
            documents = NamedRows("document", "--documents (documents=)", len(chunking.names), chunking.names)
            if k > documents.count:
                raise InputError(f"k={k} exceeds the {documents.count:,} documents that --documents names.")
        self.judged = join(self._qrels_by_document(), asked, documents)
        self.warnings = list(self.judged.warnings)
        if self.remedies and (count := len(self.judged.rows)) < FOLDS:
            raise InputError(f"Choosing a remedy takes at least {FOLDS} judged queries, and there are {count}.")
        chunks = (documents, chunking) if chunking else None
        if self.run:
            asked = queries_of(self.run, asked, self.qrels.join)
            self.found = join_run(self.run, asked, self.judged.rows, rows, chunks, k, self.warnings.append)

    def _qrels_by_document(self) -> Qrels:
        """With chunks, a number that answers a query names a document, and no row."""
        answers = self.qrels.answers
        if not self.chunking or answers is None or answers.dtype == object:
            return self.qrels
        named = [each if each == -1 else id_text(each) for each in answers.tolist()]
        return replace(self.qrels, answers=np.array(named, object))

    def _scored(self, session: Session, data: Mapping[str, Data], judged: Judged) -> dict[str, Data]:
        used = {**data, "queries": only(data["queries"], judged.rows)}
        if "reference" in data:
            needed = self.choice.least_bank if self.choice else self.reduction_k
            metric = trial.served_metric(self.metric, data["X"])
            bank = bank_without_repeats(session, data["reference"], data["X"], metric, needed)
            bank = bank_without(session, bank, used["queries"], metric, needed)
            # A remedy's fingerprint follows its bank.
            used["reference"] = replace(bank, digest=f"{data['reference'].digest} {data['queries'].digest}")
        if self.choice:
            self.choice.warn_of_bank(session, used)
        return used

    def compute(self, session: Session, data: Mapping[str, Data]) -> Part:
        corpus, queries = data["X"], data["queries"]
        for message in self.warnings:
            session.warn(message)
        chunking = self.chunking and self.chunking.of_first(corpus.n)
        names, count = (chunking.names, len(chunking.names)) if chunking else (corpus.ids, corpus.n)
        judged, of_rows = self.judged.of_first(queries.n, count), chunking.of_rows if chunking else None
        ranker = Ranker(Graphs(session, self._scored(session, data, judged), 1), max(self.cutoffs), of_rows, judged.own)
        scorer, repeats = Scorer.of(session, judged.relevant, self.cutoffs, count), first_copies(queries)
        lists = ranker.lists(self.metric, self.choice)
        part = Part(
            {
                "n_corpus": corpus.n,
                "n_documents": chunking and count,
                "n_queries": len(judged.rows),
                "n_left_out": queries.n - len(judged.rows),
                "k": self.cutoffs[0],
                **self.metric.to_dict(),
                "reduction": self.choice and self.choice.reduction.name,
            },
            {"repeats": repeats},
        )
        scores = scorer.scores(lists)
        if self.found:
            exact, lists = scores, self._found_lists(session, self.found, lists, judged.own, count, part)
            scores = scorer.scores(lists)
            part.summary |= {
                "exact_scores": {name: values.mean() for name, values in exact.items()},
                "differences": {name: np.mean(scores[name] - exact[name]) for name in exact},
                "intervals": {
                    name: paired_interval(scores[name] - exact[name], repeats[judged.rows]) for name in exact
                },
            }
        part.summary["scores"] = {name: values.mean() for name, values in scores.items()}
        part.summary["blockers"] = scorer.blockers(lists, names)
        for name, values in (scores | {"judgements": _fingerprints(judged, names)}).items():
            part.arrays[array_of(name)] = column = np.full(queries.n, np.nan)
            column[judged.rows] = values
        part.include("hubness", describe(session, scorer.at_first_cutoff(lists), count, False, None, (names, None)))
        for hub in part.summary["hubness"]["top_hubs"]:
            for query in hub["listed_by"]:
                query |= {"row": (row := int(judged.rows[query["row"]])), "id": id_of(queries.ids, row)}
        if self.remedies:
            self._try_remedies(ranker, scorer, lists, judged, of_rows, part)
        if queries.ids is not None:
            part.arrays["query_ids"] = queries.ids
        if chunking:  # the hubs are documents, and a remedy's rows are chunks
            part.arrays["hubness.ids"] = chunking.names
        return part.with_ids(corpus.ids)

    @staticmethod
    def _found_lists(
        session: Session, found: JoinedRun, exact: Source, own: np.ndarray | None, n_documents: int, part: Part
    ) -> Source:
        session.reserve(found.entries.size * _FOUND_BYTES, f"the {found.entries.size:,} results in {found.name}")
        lists, read_as = found.lists(exact.read(0, exact.shape[0]), own, n_documents)
        part.summary["found"] = {"name": found.name, "paired_by": found.paired_by, "read_as": read_as}
        return session.store("found", lists)

    def _try_remedies(
        self, ranker: Ranker, scorer: Scorer, plain: Source, judged: Judged, of_rows: np.ndarray | None, part: Part
    ) -> None:
        graphs, names, doubt = ranker.graphs, self.tried, None
        served = trial.served_metric(self.metric, graphs.corpus)
        has_bank = graphs.reference is not graphs.corpus
        if has_bank and (reason := split_off(graphs, served, of_rows, judged.relevant.documents)):
            names = [name for name in names if not REDUCTIONS[name].takes_reference]
            graphs.session.warn(doubt := f"{reason}, so none was tried on it. Use a query log, or other queries.")
        tried = trial.candidates(graphs, self.metric, names, self.reduction_k)
        repeats = same_queries(graphs.session, graphs.queries, served)
        summary, best = trial.try_on_queries(ranker, scorer, plain, tried, repeats, self.seed)
        part.summary |= summary | {"evidence": " ".join(filter(None, (summary["evidence"], doubt)))}
        if best:
            remedy = remedy_part(graphs, best.metric, best.choice, self.record)
            remedy.summary["evidence"] = summary["evidence"]
            part.include("remedy", remedy)
