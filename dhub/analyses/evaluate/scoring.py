"""Score stored lists against the judgements, a span at a time."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dhub.analyses.hubness.summary import id_of
from dhub.engine.session import Session
from dhub.search.graph import Graph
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


def _scores(checkpoints: Checkpoints, lists: Source, rows: range) -> dict[str, np.ndarray]:
    return _relevant(checkpoints, rows).scores(take(lists, rows))


def _roles(checkpoints: Checkpoints, lists: Source, rows: range) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    indices = take(lists, rows)
    masks = _relevant(checkpoints, rows).roles(indices) | {"k_occurrence": np.ones(indices.shape, bool)}
    return {role: np.unique(indices[mask], return_counts=True) for role, mask in masks.items()}


@dataclass(frozen=True)
class Scorer:
    session: Session
    #: What a task needs to hold the judgements, which are kept in a checkpoint so that they do not travel with it.
    fixed_bytes: int

    @classmethod
    def of(cls, session: Session, relevant: Relevant) -> Scorer:
        session.remember("judgements", lambda: vars(relevant))
        return cls(session, _JUDGEMENT_BYTES * len(relevant.grades))

    def scores(self, graph: Graph) -> dict[str, np.ndarray]:
        lists = graph.indices
        parts = self.session.scan(lists.shape, partial(_scores, self.session.checkpoints, lists), self.fixed_bytes)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def blockers(self, graph: Graph, ids: np.ndarray | None) -> list[dict[str, Any]]:
        """The documents that most often stand above a relevant one."""
        lists, totals = graph.indices, dict[str, np.ndarray]()
        self.session.reserve(graph.n_corpus * _DOCUMENT_BYTES, f"the counts of {graph.n_corpus:,} documents")

        def add(found: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
            for role, (rows, counts) in found.items():
                if role not in totals:
                    totals[role] = np.zeros(graph.n_corpus, np.int32)
                totals[role][rows] += counts

        self.session.scan(lists.shape, partial(_roles, self.session.checkpoints, lists), self.fixed_bytes, add)
        rows = np.flatnonzero(totals["outranks"])
        rows = rows[np.lexsort((-totals["wrongly_first"][rows], -totals["outranks"][rows]))[:_BLOCKERS]]
        return [
            {"row": row, "id": id_of(ids, row), **{role: counts[row] for role, counts in totals.items()}}
            for row in rows.tolist()
        ]
