"""Each row's duplicate, the largest groups, and what smaller radii would find."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from dhub.analyses.duplicates.greedy import WIDTH, Greedy
from dhub.analyses.duplicates.radius import default_radius, refuse_if_wide
from dhub.analyses.duplicates.within import CloseLists
from dhub.analyses.hubness.summary import id_of, largest
from dhub.analyses.quoting import add_values, texts_to_keep
from dhub.engine.panels import RowSet
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.metrics.metric import Metric
from dhub.search.graphs import Graphs
from dhub.search.precomputed import check_distance_matrix
from dhub.storage.results import Part

#: A row's keeper, distance and marks, and the row numbers of a round.
_ROW_BYTES = 64
_GROUPS, _MEMBERS = 20, 5
#: The smaller radii, as shares of the chosen one.
_SMALLER = (0.5, 0.25, 0)


def find_duplicates(metric: Metric, given: float | None, seed: int, session: Session, data: Mapping[str, Data]) -> Part:
    graphs = Graphs(session, data, 1, "index", seed)
    corpus, queries, space = graphs.corpus, graphs.queries, graphs.space(metric)
    session.reserve_rows(max(corpus.n, queries.n), _ROW_BYTES, "the duplicates of {:,} rows")
    if metric.precomputed:
        check_distance_matrix(session, space, corpus, queries, "duplicates")
    if given is not None:
        refuse_if_wide(graphs, metric, given, seed)
    radius = default_radius(graphs, metric, seed) if given is None else given
    smaller, columns = [share * radius for share in _SMALLER if radius], RowSet(corpus.source)
    if queries is corpus:
        lists = CloseLists.of(session, "close", space, columns, columns, radius, WIDTH)
        counts = [Greedy(session, space, corpus.source, lists, each).dropped.sum() for each in smaller]
        keepers, distances = Greedy(session, space, corpus.source, lists, radius).keepers()
    else:
        lists = CloseLists.of(session, "close", space, RowSet(queries.source), columns, radius, 1)
        keepers, distances = (each[:, 0] for each in lists.read(range(queries.n), radius))
        keepers, distances = keepers.astype(np.int64), np.where(keepers < 0, np.nan, distances)
        counts = [(distances <= each).sum() for each in smaller]
    n_duplicates = int((keepers >= 0).sum())
    summary = {
        **metric.to_dict(),
        "radius": radius,
        "radius_is_default": given is None,
        "n_corpus": corpus.n,
        "n_queries": queries.n,
        "self_join": queries is corpus,
        "n_duplicates": n_duplicates,
        "duplicate_share": n_duplicates / queries.n,
        "by_radius": [
            {"radius": each, "n_duplicates": count}
            for each, count in zip([radius, *smaller], [n_duplicates, *counts], strict=True)
        ],
        **_groups(keepers, distances, corpus, queries),
    }
    part = Part(summary, {"keep": keepers < 0, "duplicate_of": keepers, "distance": distances})
    if queries is not corpus and queries.ids is not None:
        part.arrays["query_ids"] = queries.ids
    part.arrays |= texts_to_keep(corpus, queries)
    return part.with_ids(corpus.ids)


def _groups(keepers: np.ndarray, distances: np.ndarray, corpus: Data, queries: Data) -> dict[str, Any]:
    sizes, groups = np.bincount(keepers + 1, minlength=corpus.n + 1)[1:], []
    for row in largest(sizes, _GROUPS).tolist():
        members = np.flatnonzero(keepers == row)
        groups.append(
            {
                "row": row,
                "id": id_of(corpus.ids, row),
                "n_duplicates": len(members),
                "farthest": distances[members].max(),
                "examples": [{"row": each, "id": id_of(queries.ids, each)} for each in members[:_MEMBERS].tolist()],
            }
        )
    add_values(groups, text=corpus.texts)
    add_values([each for group in groups for each in group["examples"]], text=queries.texts)
    return {"groups": groups, "n_groups": np.count_nonzero(sizes)}
