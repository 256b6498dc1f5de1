"""The measures, hubs and anti-hubs of neighbour lists."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dhub import defaults
from dhub.analyses.grouping import Grouping
from dhub.analyses.hubness import tally
from dhub.analyses.hubness.by_group import by_group
from dhub.analyses.hubness.crowding import of_stream
from dhub.engine.session import Session
from dhub.metrics.points import Groups
from dhub.search.graph import Graph
from dhub.stats import crowding, occurrence
from dhub.storage.results import Part
from dhub.storage.source import Source

TOP_HUBS = 20
#: The corpus's and the queries'.
Ids = tuple[np.ndarray | None, np.ndarray | None]


def id_of(ids: np.ndarray | None, row: int) -> object:
    return None if ids is None else ids[row : row + 1].tolist()[0]


def largest(scores: np.ndarray, most: int) -> np.ndarray:
    """The rows with the highest scores above 0, highest first, and of equal ones the lower."""
    least = np.partition(scores, -most)[-most] if len(scores) > most else 0
    rows = np.concatenate(
        [np.flatnonzero(scores > max(least, 0)), np.flatnonzero(scores == least)[: most if least > 0 else 0]]
    )
    return rows[np.argsort(-scores[rows], kind="stable")][:most]


def _histogram(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points = np.bincount(counts)
    return np.flatnonzero(points), points[points > 0]


def brief(session: Session, graph: Graph) -> dict[str, float]:
    """The measures by which graphs are compared."""
    histogram = _histogram(tally.occurrences(session, graph.indices, graph.n_corpus, None)[0])
    measures = occurrence.measures(*histogram, k=graph.k, n_queries=graph.n_queries, hub_size=defaults.HUB_SIZE)
    return measures | {"tie_share": tally.ties(session, graph)[0]}


def named(
    session: Session, lists: Source, rows: Sequence[int], arrays: Mapping[str, Any], ids: Ids
) -> list[dict[str, Any]]:
    """Each row with its counts from `arrays`, and a few of its listers."""
    return [
        {"row": row, "id": id_of(ids[0], row)}
        | {name: arrays[name][row] if name in arrays else None for name in ("k_occurrence", "bad_occurrence")}
        | {"listed_by": [{"row": source, "id": id_of(ids[1], source)} for source in sources]}
        for row, sources in zip(rows, tally.pointers(session, lists, rows), strict=True)
    ]


def describe(
    session: Session,
    lists: Source,
    n: int,
    self_join: bool,
    classes: tally.Classes | None = None,
    ids: Ids = (None, None),
    hub_size: float = defaults.HUB_SIZE,
    grouping: Grouping | None = None,
    copies: Groups | None = None,
) -> Part:
    """`copies` are the groups of equal queries, where their vectors are known."""
    (n_queries, k), (counts, *bad) = lists.shape, tally.occurrences(session, lists, n, classes)
    values, points = _histogram(counts)
    threshold, edges = occurrence.hub_threshold(k, n_queries, n, hub_size), int(counts.sum())
    hubs = np.flatnonzero(counts >= threshold)
    hubs, antihubs = hubs[np.argsort(-counts[hubs], kind="stable")], np.flatnonzero(counts == 0)
    measures = occurrence.measures(values, points, k=k, n_queries=n_queries, hub_size=hub_size)
    chance, top = occurrence.chance(n, n_queries, k, hub_size), largest(counts, TOP_HUBS).tolist()
    judged = tally.judged_places(session, lists, classes) if classes else 0
    arrays = {"k_occurrence": counts, "hubs": hubs, "antihubs": antihubs} | ({"bad_occurrence": bad[0]} if bad else {})
    most_found = named(session, lists, top, arrays, ids)
    # Counts that hardly vary can be skewed too.
    has_hubs = values[-1] >= occurrence.hub_threshold(k, n_queries, n, defaults.HUB_SIZE)
    summary = {
        "n_corpus": n,
        "n_queries": n_queries,
        "k": k,
        "verdict": occurrence.verdict(measures["skewness"], chance["skewness"]) if has_hubs else "low",
        "crowding": crowding.crowding(counts, n_queries, k),
        **measures,
        "reciprocity": tally.reverse_edges(session, lists) / edges if self_join and edges else None,
        "bad_hubness": bad[0].sum() / judged if judged else None,
        "n_hubs": len(hubs),
        "n_antihubs": len(antihubs),
        "hub_threshold": threshold,
        "chance": chance | {"crowding": 1.0},
        "histogram": {"k_occurrence": values, "points": points},
        "top_hubs": most_found[: len(hubs)],
        "most_found": most_found,
    }
    part = Part(summary, {**arrays})
    if not self_join:
        stream = of_stream(session, lists, counts, copies)
        part.summary |= stream.summary
        part.arrays |= stream.arrays
    if grouping:
        part.include("groups", by_group(session, lists, grouping, counts, threshold))
    return part
