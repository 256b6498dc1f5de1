"""Exact lists, by the steps that a pilot finds cheapest."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dhub.engine.overlay import overlaid
from dhub.engine.session import Session
from dhub.engine.space import Space
from dhub.engine.validation import Data
from dhub.folds.lists import Ranking
from dhub.search.graph import Graph
from dhub.search.reductions.mutual import costs, doubts, sketches
from dhub.search.reductions.mutual.counts import MutualSearch
from dhub.search.reductions.mutual.lists import from_lists
from dhub.search.reductions.mutual.pilot import best_depth
from dhub.storage.checkpoints import CheckpointTable
from dhub.storage.source import Source


def search(
    session: Session,
    name: str,
    space: Space,
    queries: Data,
    corpus: Data,
    ranking: Ranking,
    nearest: Callable[[int, Data], Graph],
    knots: Source | None = None,
) -> CheckpointTable:
    """Lists whose values are the sizes of the unions.

    `nearest(k, rows)` gives exact plain lists in the corpus. `knots` are the corpus's `sketch`, if a remedy holds it.
    """
    this = MutualSearch(session, name, space, queries, corpus, ranking)
    if knots or not (depth := best_depth(this)):
        tables = sketches.settled(this, np.arange(queries.n), knots)
        return overlaid(session, f"{name}.all", tables[0], tables[1:], ranking.k)
    of_corpus = nearest(depth, corpus)
    of_queries = of_corpus if queries is corpus else nearest(depth, queries)
    table = from_lists(session, f"{name}.listed", space, of_queries, of_corpus, ranking)
    is_open = table.read("open")
    # Long runs of equal distances, such as those of copies, are left to the sketches.
    patches = doubts.settled(this, np.flatnonzero(is_open & ~table.read("flat")), of_corpus)
    for patch in patches:
        is_open[patch.read("rows")] = patch.read("open")
    if len(pending := np.flatnonzero(is_open)):
        distinct = len(np.unique(sketches.first_copies(queries, space)[1][pending]))
        sparing = costs.counts_beat_sketches(this, f"{name}.open", distinct * depth)
        patches += sketches.settled(this, pending, None, sparing=sparing)
    return overlaid(session, f"{name}.all", table, patches, ranking.k)
