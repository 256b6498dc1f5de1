"""Rows that are one query, although they were embedded in other batches, scaled or rounded apart."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.metrics.metric import EUCLIDEAN, Metric
from dhub.search.graphs import Graphs
from dhub.search.reductions.bank import distinct, only, report_repeats

#: The angular distance within which two rows are one query.
_SAME_DIRECTION = 1e-6
#: Narrower rows may come that close by chance, and a bank then loses only its equal rows.
_EMBEDDING_WIDTH = 64
#: Each row is linked with so many of its repeats, which joins them all.
_LINKS, _LINK_BYTES = 10, 60
#: Comparing a bank with itself costs more than the fit does if it has more rows than this, and than 4 for each of X's.
_SMALL_BANK, _ROWS_PER_CORPUS_ROW = 50_000, 4


def sameness(metric: Metric) -> tuple[Metric, float]:
    """A metric, and the distance under it up to which two rows are one query."""
    return (metric, _SAME_DIRECTION) if metric.angular else (EUCLIDEAN, 0)


def same_queries(session: Session, queries: Data, metric: Metric) -> np.ndarray:
    """A number for each query, which it shares with its repeats."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    (measure, least), n = sameness(metric), queries.n
    session.reserve_rows(n, _LINKS * _LINK_BYTES, "finding repeats among {:,} queries")
    graph = Graphs(session, {"X": replace(queries, role=f"{queries.role} for repeats")}, 1).get(
        measure, min(_LINKS, n - 1)
    )
    rows, places = np.nonzero(graph.distances.read(0, n) <= least)
    links = coo_array((np.ones(len(rows)), (rows, graph.indices.read(0, n)[rows, places])), (n, n))
    return connected_components(links, directed=False)[1]


def bank_without_repeats(session: Session, bank: Data, corpus: Data, metric: Metric, needed: int) -> Data:
    kept = distinct(bank)
    is_affordable = 1 < kept.n <= max(_SMALL_BANK, _ROWS_PER_CORPUS_ROW * corpus.n)
    if metric.angular and is_affordable and bank.source.shape[1] >= _EMBEDDING_WIDTH:
        kept = only(kept, np.sort(np.unique(same_queries(session, kept, metric), return_index=True)[1]))
    report_repeats(session, bank.n, kept.n, needed)
    return kept
