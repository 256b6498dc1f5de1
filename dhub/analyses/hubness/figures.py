"""The figures that may explain a hub: its centrality, its norm, its near-copies and the spread of its listers."""

from __future__ import annotations

from functools import partial

import numpy as np

from dhub.analyses.hubness import listers
from dhub.engine.panels import RowSet
from dhub.engine.validation import Data
from dhub.folds.centre import NEARNESS, WIDEST, Sum, ToCentre, Vectors
from dhub.folds.listed import AmongPartners
from dhub.metrics.metric import COSINE, EUCLIDEAN, Metric
from dhub.search.graphs import Graphs
from dhub.storage.source import Source
from dhub.storage.subset import take

#: A normal distribution's 90th percentile.
_NINTH_DECILE = 1.2815515655446004
#: A near-copy lies within this share of the usual distance to the k-th neighbour.
NEAR = 0.25
#: Drawn beside each row's listers, to tell how far apart any two queries are.
_STRANGERS = 4
#: A k-occurrence, a centrality, a norm, and sorting either.
_POINT_BYTES = 80
#: The rows of each side whose distances are compared.
_PROBED = 96


def _one_column(data: Data) -> RowSet:
    """Enough to have every row visited."""
    return RowSet(data.source, picked=np.zeros(1, np.int64))


def standardized(nearness: np.ndarray) -> np.ndarray:
    """In standard deviations above the median. The deviation is read off the upper side, where hubs are, and from
    a percentile, which planted rows do not move. It is 0 for all where rounding is all that tells them apart.
    """
    middle, high = np.percentile(nearness, [50, 90])
    noise = 1e-7 * max(abs(middle), abs(high))
    deviation = (high - middle) / _NINTH_DECILE if high - middle > noise else nearness.std()
    # Rounded, so that the order in which the centre was summed does not show.
    return ((nearness - middle) / deviation).round(3) + 0 if deviation > noise else np.zeros(len(nearness))


def centrality_and_norm(graphs: Graphs, metric: Metric) -> dict[str, np.ndarray]:
    """Of every corpus row, if the metric has a centre.

    "evidence" has what may show an attractor: a centrality, and the same order on a scale with an exponential tail.
    """
    session, corpus, queries, features = graphs.session, graphs.corpus, graphs.queries, graphs.corpus.source.shape[1]
    if metric.form not in NEARNESS or features > WIDEST:
        return {}
    session.reserve_rows(corpus.n, _POINT_BYTES, "the centrality and norm of {:,} points")
    space, column = graphs.space(EUCLIDEAN), _one_column(corpus)
    vectors = Vectors(NEARNESS[metric.form], features, max(corpus.magnitude, queries.magnitude))
    total = Sum(vectors, space.width)
    sums = session.run("centre", "The average query", total, space, RowSet(queries.source), column)
    fold = ToCentre(vectors, space.width, total.centre(map(session.load, sums.names), queries.n))
    table = session.run("centrality", "Centrality", fold, space, RowSet(corpus.source), column)
    nearness, norm = table.read("nearness"), table.read("norm")
    central = tail = centrality = standardized(nearness)
    if not metric.is_distance:  # a long row is near to everything, and length alone is no evidence
        central = tail = standardized(nearness / np.where(norm > 0, norm / norm.max(initial=1e-300), 1))
    elif not vectors.nearness.product and (
        usual := np.median(nearness)
    ):  # the rows within a small radius grow as a power of it
        tail = -np.log(np.maximum(nearness / usual, 1e-3)).round(4)
    return {"centrality": centrality, "norm": norm, "evidence": np.array([central, tail])}


def _lengths(distances: np.ndarray, metric: Metric) -> np.ndarray:
    """Angular distances as chords, so that their ratios are those of lengths."""
    return np.sqrt(2 * distances) if metric.angular else distances


def query_spread(graphs: Graphs, metric: Metric) -> float | None:
    """The median distance between two different queries, over that between two different rows of the corpus."""
    apart, medians = metric if metric.is_distance else COSINE, []
    for data in (graphs.queries, graphs.corpus):
        picked = np.sort(np.random.default_rng(graphs.order[1]).choice(data.n, min(data.n, _PROBED), replace=False))
        meeting = graphs.session.meeting([graphs.space(apart)], RowSet(data.source, picked=picked))
        lengths = _lengths(meeting.exact().matrix()[np.triu_indices(len(picked), 1)], apart)
        medians.append(_median(lengths[lengths > 0]))
    return float(f"{ratio:.3g}") if np.isfinite(ratio := medians[0] / medians[1]) else None


def _edges(lists: Source, targets: np.ndarray, rows: range) -> np.ndarray:
    return listers.thinned([listers.edges_to(targets, take(lists, rows), rows.start)])


def spreads(graphs: Graphs, metric: Metric, lists: Source, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For ascending corpus rows: the median distance between two of a row's listers, over that of any two queries."""
    session, queries, most = graphs.session, graphs.queries, listers.MOST_LISTERS
    edges = listers.thinned(session.scan(lists.shape, partial(_edges, lists, rows)))
    partners = np.full((len(rows), most + _STRANGERS), -1)
    for row, own in zip(partners, listers.by_target(edges, len(rows)), strict=True):
        strangers = rng.choice(queries.n, min(_STRANGERS, queries.n), replace=False)
        row[: len(own)], row[most : most + len(strangers)] = own, strangers
    among, apart = np.array(np.triu_indices(most, 1)), np.array(np.triu_indices(_STRANGERS, 1)) + most
    row_set = RowSet(graphs.corpus.source, picked=rows, attached={"partners": partners}, partners=queries.source)
    fold, space = AmongPartners(np.hstack([among, apart])), graphs.space(metric)
    table = session.run("spread", "Spread of the listers", fold, space, row_set, _one_column(graphs.corpus))
    of_listers, of_any_two = np.hsplit(_lengths(table.read("distances"), metric), [among.shape[1]])
    usual = _median(of_any_two)
    return np.array([_median(row) / usual if 0 < usual < np.inf else np.nan for row in of_listers])


def _median(values: np.ndarray) -> float:
    return float(np.nanquantile(values, 0.5, method="lower")) if not np.isnan(values).all() else np.nan


def near_rows(graphs: Graphs, metric: Metric, k: int, rows: np.ndarray, listed: bool, usual: np.ndarray) -> np.ndarray:
    """How many of its k nearest corpus rows are almost or wholly equal to each of these ascending rows.

    `listed` says that the job has those lists already, and the mask `usual` marks the rows that set the scale.
    """
    if listed:
        distances = take(graphs.get(metric, k).distances, rows)
    else:
        distances = take(graphs.sampled(metric, min(k, graphs.corpus.n - 1), rows).distances, range(len(rows)))
    lengths = _lengths(distances, metric)
    return (lengths <= NEAR * _median(lengths[usual, -1])).sum(axis=1)
