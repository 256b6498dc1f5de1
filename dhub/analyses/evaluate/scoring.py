"""Score stored lists against the judgements, a span at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dhub import defaults
from dhub.analyses.hubness import tally
from dhub.analyses.hubness.summary import id_of
from dhub.engine.session import Session
from dhub.stats import occurrence
from dhub.stats.relevance import Relevant
from dhub.storage.checkpoints import Checkpoints
from dhub.storage.source import Source
from dhub.storage.subset import take

_BLOCKERS = 20
_JUDGEMENT_BYTES = 100
#: How often a document is listed, relevant, first and in the way, and sorting these.
_DOCUMENT_BYTES = 40


def _relevant(checkpoints: Checkpoints, rows: range) -> Relevant:
    return Relevant(**checkpoints.load("judgements")).of(rows)


def _scores(checkpoints: Checkpoints, lists: Source, cutoffs: Sequence[int], rows: range) -> dict[str, np.ndarray]:
    relevant, indices = _relevant(checkpoints, rows), take(lists, rows)
    return {name: values for k in cutoffs for name, values in relevant.scores(indices[:, :k]).items()}


def _roles(checkpoints: Checkpoints, lists: Source, rows: range) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    indices = take(lists, rows)
    masks = _relevant(checkpoints, rows).roles(indices) | {"k_occurrence": indices >= 0}
    return {role: np.unique(indices[mask], return_counts=True) for role, mask in masks.items()}


def score_names(cutoffs: Sequence[int]) -> list[str]:
    return list(dict.fromkeys(["recall@1", *(f"{name}@{k}" for k in cutoffs for name in ("recall", "mrr", "ndcg"))]))


class _Shortened(Source):
    def __init__(self, lists: Source, k: int) -> None:
        self._lists, self.name, self.shape, self.dtype = lists, lists.name, (lists.shape[0], k), lists.dtype

    def read(self, start: int, stop: int) -> np.ndarray:
        return self._lists.read(start, stop)[:, : self.shape[1]]


@dataclass(frozen=True)
class Scorer:
    session: Session
    #: What a task needs to hold the judgements, which are kept in a checkpoint so that they do not travel with it.
    fixed_bytes: int
    #: The first is the one that remedies, hubs and blockers go by.
    cutoffs: Sequence[int]
    n_documents: int

    @classmethod
    def of(cls, session: Session, relevant: Relevant, cutoffs: Sequence[int], n_documents: int) -> Scorer:
        session.remember("judgements", lambda: vars(relevant))
        return cls(session, _JUDGEMENT_BYTES * len(relevant.grades), cutoffs, n_documents)

    def at_first_cutoff(self, lists: Source) -> Source:
        return _Shortened(lists, self.cutoffs[0])

    def scores(self, lists: Source) -> dict[str, np.ndarray]:
        score = partial(_scores, self.session.checkpoints, lists, self.cutoffs)
        parts = self.session.scan(lists.shape, score, self.fixed_bytes)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def skewness(self, lists: Source) -> float:
        counts = tally.occurrences(self.session, self.at_first_cutoff(lists), self.n_documents, None)[0]
        how = {"k": self.cutoffs[0], "n_queries": lists.shape[0], "hub_size": defaults.HUB_SIZE}
        return occurrence.measures(*np.unique(counts, return_counts=True), **how)["skewness"]

    def blockers(self, lists: Source, ids: np.ndarray | None) -> list[dict[str, Any]]:
        """The documents that most often stand above a relevant one."""
        lists, totals = self.at_first_cutoff(lists), dict[str, np.ndarray]()
        self.session.reserve_rows(self.n_documents, _DOCUMENT_BYTES, "the counts of {:,} documents")

        def add(found: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
            for role, (rows, counts) in found.items():
                if role not in totals:
                    totals[role] = np.zeros(self.n_documents, np.int32)
                totals[role][rows] += counts

        self.session.scan(lists.shape, partial(_roles, self.session.checkpoints, lists), self.fixed_bytes, add)
        rows = np.flatnonzero(totals["outranks"])
        rows = rows[np.lexsort((-totals["wrongly_first"][rows], -totals["outranks"][rows]))[:_BLOCKERS]]
        return [
            {"row": row, "id": id_of(ids, row), **{role: counts[row] for role, counts in totals.items()}}
            for row in rows.tolist()
        ]
