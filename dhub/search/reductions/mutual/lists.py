"""Mutual proximity from deep neighbour lists, without a look at the rows themselves."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dhub.engine.panels import RowSet
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.folds.lists import Ranking
from dhub.folds.unions import LeastUnions, ListUnions
from dhub.metrics.metric import EUCLIDEAN
from dhub.search.graph import Graph
from dhub.search.reductions.columns import Zeros
from dhub.storage.checkpoints import CheckpointTable, Field
from dhub.storage.source import Source


def fields_of(graph: Graph) -> dict[str, Source]:
    """All that is stored of the lists. Their distances may be infinite, which mutual proximity does not mind."""
    return {
        "distances": Field(graph.table, f"{graph.metric_index}/values", graph.width),
        "indices": Field(graph.table, f"{graph.metric_index}/indices", graph.width, np.int32),
    }


def lists_as_rows(graph: Graph, count: int, picked: np.ndarray | None = None) -> RowSet:
    """The lists of all `count` rows of an input, or of its `picked` ones."""
    return RowSet(Zeros(count), picked=picked, attached=fields_of(graph))


def meet_lists(
    session: Session, name: str, space: Space, fold: ListUnions, rows: RowSet, columns: RowSet
) -> CheckpointTable:
    """A pass in which the lists take the place of the rows' values."""
    sizes = {"width": 1, "stored_bytes": 8, "longest_row": 1, "overhead": Field.read_overhead}
    bare = replace(space, metric=EUCLIDEAN, dtype=np.dtype(np.float64), sparse=False, **sizes)  # type: ignore[arg-type]
    return session.run(name, "Mutual proximity: unions from lists", fold, bare, rows, columns)


def from_lists(
    session: Session, name: str, space: Space, of_queries: Graph, of_corpus: Graph, ranking: Ranking
) -> CheckpointTable:
    """Mutual proximity lists of all queries, from their plain lists and those of the corpus's self-join.

    The values are the sizes of the unions. The field "open" marks the rows for which some of these are estimates.
    Both graphs are as deep as they are stored, which must be at least `ranking.k`.
    """
    n = of_corpus.n_corpus
    row_sets = lists_as_rows(of_queries, of_queries.n_queries), lists_as_rows(of_corpus, n)
    return meet_lists(session, name, space, LeastUnions(of_queries.width, n, ranking), *row_sets)
