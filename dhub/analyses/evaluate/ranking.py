"""Each query's k best documents, exactly.

A document may have many chunks, and several biases may share one search. Both start from a longer list of rows. A query
is done once its list proves that no unlisted row could enter the first k. The others are searched again, deeper, and
in the end by `best_chunks`, which needs no long lists.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dhub.analyses.evaluate.best_chunks import BestChunks
from dhub.arrays import Arrays
from dhub.engine import overlay
from dhub.engine.panels import RowSet
from dhub.engine.session import Session, stage_name
from dhub.engine.space import Space
from dhub.folds.lists import Ranking
from dhub.metrics.metric import Metric
from dhub.rescalings.differences import DIFFERENCE
from dhub.search.exact import search
from dhub.search.graph import Graph
from dhub.search.graphs import Graphs
from dhub.search.reductions.choice import ReductionChoice
from dhub.search.reductions.columns import Zeros
from dhub.search.reductions.table import Rescaled, Whitening
from dhub.search.reductions.whitening import whitened
from dhub.stats.relevance import first_distinct
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.source import SPAN_BYTES, Source
from dhub.storage.subset import Subset, take

#: The first lists have room for this many further rows, which costs little. Each later search goes so much deeper.
_SPARE_ROWS, _DEEPER = 80, 8
#: Longer lists cost more than the exact distances of all pairs do.
_LONGEST = 8000
_CENTRE_ROWS = 4096
#: Far more than the rounding of a ranked value, relative to its terms.
_ROUNDING = 2.0**-40


def _at(values: Source, rows: np.ndarray) -> np.ndarray:
    wanted, places = np.unique(rows, return_inverse=True)
    return take(values, wanted)[:, 0][places].reshape(rows.shape)


class _Envelope(Source):
    """The largest of several statistics, each less its centre. Under it, no row ranks worse than under any of them."""

    def __init__(self, statistics: Sequence[Source]) -> None:
        self.name, self.shape, self.dtype = "envelope", statistics[0].shape, np.dtype(np.float64)
        self.parts = [(each, float(each.read(0, min(self.shape[0], _CENTRE_ROWS)).mean())) for each in statistics]

    def read(self, start: int, stop: int) -> np.ndarray:
        return np.max([each.read(start, stop) - centre for each, centre in self.parts], axis=0)


@dataclass(frozen=True)
class _Rule:
    k: int
    #: The document of each row, and for each query the document that it must not find, or −1.
    documents: Source | None
    own: Source | None

    def settle(self, graph: Graph, envelope: _Envelope | None, queries: Source | None, rows: range) -> Arrays:
        """The lists "0/0", "0/1" and so on, and whether all are "proved". `queries` are the graph's, if not all."""
        indices = take(graph.indices, rows)
        numbers = np.arange(rows.start, rows.stop) if queries is None else take(queries, rows)[:, 0]
        entries = _at(self.documents, indices) if self.documents else indices
        own, is_whole = _at(self.own, numbers) if self.own else None, graph.k == graph.n_corpus
        if envelope is None:
            lists = first_distinct(entries, self.k, own)[0]
            return {"0/0": lists, "proved": (lists[:, -1] >= 0) | is_whole}
        distances = take(Field(graph.table, "0/primaries", graph.k), rows)
        unlisted, found, proved = take(graph.ranked, rows)[:, graph.k - 1], {}, np.ones(len(rows), bool)
        for at, (statistics, centre) in enumerate(envelope.parts):
            values = 2 * distances - _at(statistics, indices)
            order = np.lexsort((indices, distances, values))
            lists, places = first_distinct(np.take_along_axis(entries, order, 1), self.k, own)
            last = np.take_along_axis(values, np.take_along_axis(order, places[:, -1:], 1), 1)[:, 0]
            slack = _ROUNDING * (abs(last) + abs(centre) + abs(unlisted) + abs(distances).max(axis=1))
            proved &= (lists[:, -1] >= 0) & (last + centre + slack < unlisted)
            found[f"0/{at}"] = lists
        return found | {"proved": proved | is_whole}

    def without_own(self, best: Sequence[Source], queries: Source, rows: range) -> Arrays:
        """The same for lists of distinct documents, which are one longer than k."""
        own = _at(self.own, take(queries, rows)[:, 0]) if self.own else None
        return {f"0/{at}": first_distinct(take(each, rows), self.k, own)[0] for at, each in enumerate(best)}


class Ranker:
    def __init__(self, graphs: Graphs, k: int, documents: np.ndarray | None, own: np.ndarray | None) -> None:
        self.graphs, self._k = graphs, k
        self._session: Session = graphs.session
        given = {"documents": documents, "own-documents": own}
        stored = (None if values is None else self._session.store(name, values) for name, values in given.items())
        self._rule = _Rule(k, *stored)
        # So many rows hold k documents even if the largest ones come first.
        passed = k - 1 if own is None else k
        self._enough = 1 + (passed if documents is None else int(np.sort(np.bincount(documents))[::-1][:passed].sum()))

    def lists(self, metric: Metric, choice: ReductionChoice | None) -> Source:
        if self._rule.documents is None and self._rule.own is None:
            return self.graphs.get(metric, self._k, choice).indices
        length = min(self._enough, 2 * self._k + _SPARE_ROWS)
        return self._deepened(metric, [choice], lambda graphs, length: graphs.get(metric, length, choice), length)[0]

    def biased(self, metric: Metric, choices: Sequence[ReductionChoice]) -> list[Source]:
        """The lists under several reductions that each add a bias, from one set of products."""
        envelope = _Envelope([self.graphs.corpus_statistics(metric, choice) for choice in choices])

        def under_envelope(graphs: Graphs, length: int) -> Graph:
            queries, corpus = graphs.queries, graphs.corpus
            sides = RowSet(queries.source, Zeros(queries.n)), RowSet(corpus.source, envelope)
            ranking, title = Ranking(length, skip_self=False, secondary=True), f"Neighbours ({len(choices)} biases)"
            where = self._session, stage_name("biased", metric, choices, length), title, graphs.space(metric), [metric]
            return Graph(search(*where, *sides, ranking, DIFFERENCE), 0, length, length, corpus.n, False)

        return self._deepened(metric, choices, under_envelope, 4 * self._k + _SPARE_ROWS, envelope)

    def _best_chunks(self, graphs: Graphs, metric: Metric, choice: ReductionChoice | None) -> Source:
        queries, corpus, reduction = graphs.queries, graphs.corpus, choice and choice.reduction
        statistics: Sequence[Source | None] = None, None
        if choice and isinstance(reduction, Whitening):
            queries, corpus = whitened(self._session, choice, queries, corpus)
        if choice and isinstance(reduction, Rescaled):
            statistics = graphs.statistics(metric, choice, reduction)
        fold = BestChunks(self._k + 1, reduction.rescaling if isinstance(reduction, Rescaled) else None)
        columns = RowSet(corpus.source, statistics[1], attached={"documents": self._rule.documents})
        where = (
            stage_name("chunks", metric, choice, queries.role),
            "Best chunks",
            fold,
            Space.of(metric, corpus, queries),
        )
        return Field(
            self._session.run(*where, RowSet(queries.source, statistics[0]), columns), "documents", fold.k, np.int64
        )

    def _deepened(
        self,
        metric: Metric,
        choices: Sequence[ReductionChoice | None],
        find: Callable[[Graphs, int], Graph],
        length: int,
        envelope: _Envelope | None = None,
    ) -> list[Source]:
        session, graphs, every = self._session, self.graphs, self.graphs.queries
        name, width = stage_name("ranked", metric, choices), len(choices) * self._k
        # Mutual proximity is no formula of one pair.
        can_fold = self._rule.documents and not any(each and each.needs_copies for each in choices)
        rows, queries = np.arange(every.n), None
        tables: list[tuple[Source | None, CheckpointTable]] = []
        while len(rows):
            stage, length = stage_name("best", name, length), min(length, graphs.corpus.n)
            if tables:
                queries, graphs = session.store(f"{stage}-queries", rows), copy.copy(self.graphs)
                graphs.queries = replace(every, role=stage, source=Subset(every.source, rows), ids=None, copies=None)
            if queries and can_fold and length > _LONGEST:
                finish = partial(
                    self._rule.without_own, [self._best_chunks(graphs, metric, each) for each in choices], queries
                )
                tables.append((queries, session.table(stage, "Best documents", (len(rows), width), finish)))
                break
            settle = partial(self._rule.settle, find(graphs, length), envelope, queries)
            table = session.table(stage, "Best documents", (len(rows), 2 * length + width), settle, 3 * SPAN_BYTES)
            tables.append((queries, table))
            rows, length = rows[~table.read("proved")], length * _DEEPER
        table = tables[0][1]
        if patches := [(numbers, patch) for numbers, patch in tables if numbers]:
            table = overlay.replaced(session, stage_name("joined", name), table, patches, width)
        return [Field(table, f"0/{at}", self._k, np.int64) for at in range(len(choices))]
