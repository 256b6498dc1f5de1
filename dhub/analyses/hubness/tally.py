"""Counts over neighbour lists, summed across tasks: occurrences, ties, votes and reverse edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dhub.analyses.hubness.labels import NO_CLASS, class_codes, corpus_codes
from dhub.engine.grid import Blocks
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.search.graph import Graph
from dhub.stats.significance import majority_vote
from dhub.storage.source import Source
from dhub.storage.subset import take

_POINTERS = 5
#: A k-occurrence, with its temporaries.
_COUNT_BYTES = 48


@dataclass(frozen=True)
class Classes:
    """Labels as small integers, stored so that they do not travel with every task."""

    corpus: Source
    queries: Source
    has_gaps: bool

    @classmethod
    def of(cls, session: Session, labels: np.ndarray, query_labels: np.ndarray) -> Classes | None:
        """None, with a warning, if the labels are no classes."""
        if (codes := class_codes(labels, query_labels, session.warn)) is None:
            return None
        has_gaps = any(part.min() == NO_CLASS for part in codes.values())
        return cls(
            session.store("classes.corpus", codes["corpus"]), session.store("classes.own", codes["queries"]), has_gaps
        )

    @classmethod
    def of_data(cls, session: Session, corpus: Data, queries: Data) -> Classes | None:
        if corpus.labels is not None and queries.labels is None:
            session.warn("The labels go unused, because the queries have none (query_labels).")
        if corpus.labels is None or queries.labels is None:
            return None
        return cls.of(session, corpus.labels, queries.labels)

    @classmethod
    def of_corpus(cls, session: Session, labels: np.ndarray, n_queries: int) -> Classes | None:
        """For queries that have no labels."""
        if (codes := corpus_codes(labels, session.warn)) is None:
            return None
        unknown = np.full(n_queries, NO_CLASS, np.int32)
        return cls(session.store("classes.corpus", codes), session.store("classes.own", unknown), True)

    def scored(self) -> np.ndarray:
        """The class of each query that has one, as `correct_votes` lists them."""
        own = take(self.queries, range(self.queries.shape[0]))[:, 0]
        return own[own != NO_CLASS]

    def load(self, rows: range) -> tuple[np.ndarray, np.ndarray]:
        return take(self.corpus, range(self.corpus.shape[0]))[:, 0], take(self.queries, rows)[:, 0]


def _occurrences(lists: Source, classes: Classes | None, rows: range) -> list[tuple[np.ndarray, np.ndarray]]:
    indices = take(lists, rows)
    masks = [indices >= 0]
    if classes:
        corpus, own = classes.load(rows)
        other_lists = corpus[indices]
        masks.append(masks[0] & (other_lists != own[:, None]) & (np.minimum(other_lists, own[:, None]) != NO_CLASS))
    return [np.unique(indices[mask], return_counts=True) for mask in masks]


def reserve(session: Session, n: int) -> None:
    session.reserve_rows(n, _COUNT_BYTES, "the k-occurrences of {:,} points")


def occurrences(session: Session, lists: Source, n: int, classes: Classes | None) -> list[np.ndarray]:
    """N, and with classes the bad occurrences."""
    reserve(session, n)
    totals = [np.zeros(n, np.int64) for _ in range(2 if classes else 1)]

    def add(found: list[tuple[np.ndarray, np.ndarray]]) -> None:
        for total, (points, counts) in zip(totals, found, strict=True):
            total[points] += counts

    session.scan(
        lists.shape, partial(_occurrences, lists, classes), receive=add, whole=[classes.corpus] if classes else []
    )
    return totals


def _judged(lists: Source, classes: Classes, rows: range) -> int:
    indices, (corpus, own) = take(lists, rows), classes.load(rows)
    return int(((corpus[indices] != NO_CLASS) | (indices < 0))[own != NO_CLASS].sum())


def judged_places(session: Session, lists: Source, classes: Classes) -> int:
    """The places in the lists, without those where the row or its neighbour has no label."""
    if not classes.has_gaps:
        return lists.shape[0] * lists.shape[1]
    return sum(session.scan(lists.shape, partial(_judged, lists, classes), whole=[classes.corpus]))


def _votes(lists: Source, classes: Classes, rows: range) -> np.ndarray:
    corpus, own = classes.load(rows)
    return (majority_vote(corpus[take(lists, rows)]) == own)[own != NO_CLASS]


def correct_votes(session: Session, graph: Graph, classes: Classes) -> np.ndarray:
    """For each row that has a label, whether its neighbours vote for its own class."""
    lists = graph.indices
    return np.concatenate(session.scan(lists.shape, partial(_votes, lists, classes), whole=[classes.corpus]))


def _ties(graph: Graph, hubs: Sequence[int], rows: range) -> np.ndarray:
    values = take(graph.ranked, rows)
    tied = values[:, : graph.k] == values[:, -1:] if values.shape[1] > graph.k else np.zeros(values.shape, bool)
    winners = take(graph.indices, rows)[tied] if len(hubs) else np.empty(0)
    return np.array([tied[:, -1].sum(), *((winners == hub).sum() for hub in hubs)])


def ties(session: Session, graph: Graph, hubs: Sequence[int] = ()) -> tuple[float, list[int]]:
    """The share of rows tied at place k, and how many of its lists each hub owes to such a tie."""
    total = np.sum(session.scan(graph.indices.shape, partial(_ties, graph, hubs)), axis=0)
    return float(total[0] / graph.n_queries), total[1:].tolist()


def _reverse_edges(lists: Source, spans: Blocks, rows: range) -> int:
    n, own_lists, found = lists.shape[0], take(lists, rows), 0
    for others in spans:
        other_lists = own_lists if others == rows else take(lists, others)
        edges = (np.sort(other_lists, axis=1) + np.arange(len(others))[:, None] * (n + 1)).reshape(-1)
        source, place = np.nonzero((own_lists >= others.start) & (own_lists < others.stop))
        wanted = np.sort((own_lists[source, place] - others.start) * (n + 1) + source + rows.start)
        found += int((edges[np.minimum(np.searchsorted(edges, wanted), len(edges) - 1)] == wanted).sum())
    return found


def reverse_edges(session: Session, lists: Source) -> int:
    return sum(session.scan(lists.shape, partial(_reverse_edges, lists, session.spans(lists.shape))))


def _pointers(lists: Source, hubs: Sequence[int], rows: range) -> list[list[tuple[int, int]]]:
    indices = take(lists, rows)
    places, sources = np.nonzero(np.isin(indices, hubs).T)
    targets = indices[sources, places]
    picks = (np.flatnonzero(targets == hub)[:_POINTERS] for hub in hubs)
    return [list(zip(places[at].tolist(), (sources[at] + rows.start).tolist(), strict=True)) for at in picks]


def pointers(session: Session, lists: Source, hubs: Sequence[int]) -> list[list[int]]:
    """For each hub, a few of the rows that rank it highest."""
    parts = session.scan(lists.shape, partial(_pointers, lists, hubs)) if hubs else []
    return [[row for _, row in sorted(p for part in parts for p in part[at])[:_POINTERS]] for at in range(len(hubs))]
