"""Why the most listed rows are listed so often: their figures against those of typical rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from dhub import defaults
from dhub.analyses.hubness import figures, tally
from dhub.analyses.hubness.measures import ALIKE
from dhub.analyses.hubness.summary import TOP_HUBS, largest, named
from dhub.metrics.metric import EUCLIDEAN, Metric
from dhub.metrics.points import Groups
from dhub.search.graph import Graph
from dhub.search.graphs import Graphs
from dhub.stats.changes import gap_under_top
from dhub.storage.results import Part

FIGURES = ("centrality", "norm", "near_copies", "spread")
_TYPICAL_ROWS, _FEWEST_TYPICAL, _FEWEST_LISTERS = 48, 10, 5
#: Beside the most listed rows, at most so many hubs are examined for being too central.
MOST_SUSPECTS = 200
#: The chance that any of the rows is too central, if centrality is normal, and that they leave so wide a gap.
_SIGNIFICANCE = 0.05
#: Listers that are this far apart, against any two queries, count as unrelated.
_UNRELATED = 0.85
#: Norms that differ by less are equal but for rounding.
_NORM_TOLERANCE = 0.01


def copies_of(copies: Groups, rows: Sequence[int] | np.ndarray) -> np.ndarray:
    """How many other rows are equal to each."""
    places = np.flatnonzero(np.isin(copies.members, rows))
    sizes = copies.sizes[np.searchsorted(copies.starts, places, "right") - 1]
    others = dict(zip(copies.members[places].tolist(), (sizes - 1).tolist(), strict=True))
    return np.array([others.get(row, 0) for row in rows], np.int64)


def central_limit(n: int) -> float:
    return -NormalDist().inv_cdf(_SIGNIFICANCE / n)


def _deciles(values: np.ndarray) -> list[float] | None:
    known = values[np.isfinite(values)]
    return [_rounded(each) for each in np.percentile(known, [10, 50, 90])] if len(known) >= _FEWEST_TYPICAL else None


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")


def _reasons(hub: Mapping[str, Any], typical: Mapping[str, Any], metric: Metric, suspect: bool) -> list[str]:
    def above(name: str, decile: int, factor: float = 1) -> bool:
        return bool(typical[name] and hub[name] is not None and hub[name] > factor * typical[name][decile])

    def below(name: str, decile: int, factor: float = 1) -> bool:
        return bool(typical[name] and hub[name] is not None and hub[name] < factor * typical[name][decile])

    unrelated = (hub["spread"] or 0) >= _UNRELATED
    found = {
        "attractor": suspect and unrelated,
        "central": above("centrality", 2),
        # A norm matters only to a metric that grows with it.
        "short": metric.degree > 0 and metric.is_distance and below("norm", 0, 1 - _NORM_TOLERANCE),
        "long": not metric.is_distance and above("norm", 2, 1 + _NORM_TOLERANCE),
        "copies": hub["copies"] > 0,
        "near_copies": above("near_copies", 2),
        "ties": 4 * hub["tied_occurrence"] >= hub["k_occurrence"],
        "scattered": unrelated and above("spread", 2),
        "local": not unrelated and below("spread", 1),
    }
    return [reason for reason, holds in found.items() if holds]


def _suspects(evidence: np.ndarray | None, counts: np.ndarray) -> dict[int, float]:
    """The much listed rows that stand apart from the rest in centrality, with the chance of that. Most listed first."""
    if evidence is None:
        return {}
    centrality, tail = evidence
    too_central = tail[centrality > central_limit(len(counts))]
    least, chance = gap_under_top(tail, too_central.min(initial=np.inf), _SIGNIFICANCE)
    popular = counts >= max(defaults.HUB_SIZE * counts.mean(), _FEWEST_LISTERS)
    rows = largest(np.where((tail >= least) & popular, counts, 0), MOST_SUSPECTS).tolist()
    return dict.fromkeys(rows, chance)


def _add_figures(graphs: Graphs, metric: Metric, graph: Graph, found: Part, hubs: list[dict[str, Any]]) -> None:
    """To each hub, and those of typical rows to the summary. A typical row is in two lists, so it has a spread."""
    rng, corpus = np.random.default_rng(graphs.order[1]), graphs.corpus
    listed = np.flatnonzero(np.asarray(found.arrays["k_occurrence"]) > 1)
    drawn = rng.choice(listed, min(_TYPICAL_ROWS, len(listed)), replace=False)
    rows = np.union1d(drawn, [hub["row"] for hub in hubs])
    usual, values = np.isin(rows, drawn), dict.fromkeys(FIGURES, np.full(len(rows), np.nan))
    if usual.sum() >= _FEWEST_TYPICAL:
        assert corpus.copies is not None
        apart = metric if metric.is_distance else EUCLIDEAN
        near = figures.near_rows(graphs, apart, graph.k, rows, graph.self_join and apart is metric, usual)
        values["near_copies"] = np.maximum(near - copies_of(corpus.copies, rows), 0)
        values["spread"] = figures.spreads(graphs, apart, graph.indices, rows, rng)
    found.summary["typical"] = {name: _deciles(each[usual]) for name, each in values.items()}
    for name in found.arrays.keys() & FIGURES:
        of_all = np.asarray(found.arrays[name])
        values[name], found.summary["typical"][name] = of_all[rows], _deciles(of_all)
    for hub in hubs:
        for name, each in values.items():
            value = each[np.searchsorted(rows, hub["row"])]
            hub[name] = None if not np.isfinite(value) else int(value) if name == "near_copies" else _rounded(value)


def _judge_queries(graphs: Graphs, metric: Metric, found: Part) -> None:
    """Queries from one small region share their neighbours, whether or not the corpus has hubs."""
    found.summary["query_spread"] = spread = figures.query_spread(graphs, metric)
    if spread is not None and spread < ALIKE and found.summary["verdict"] != "low":
        found.summary["verdict"] = "undetermined"


def explain(graphs: Graphs, metric: Metric, graph: Graph, found: Part) -> float:
    """Add the causes to `found`, the hubness of `graph`. Returns the share of its lists that end in a tie."""
    session, corpus, hubs = graphs.session, graphs.corpus, found.summary["most_found"]
    counts = np.asarray(found.arrays["k_occurrence"])
    of_rows = figures.centrality_and_norm(graphs, metric)
    suspects = _suspects(of_rows.pop("evidence", None), counts)
    found.arrays |= of_rows
    further = [row for row in suspects if row not in {hub["row"] for hub in hubs}]
    hubs = hubs + named(session, graph.indices, further, found.arrays, (corpus.ids, graphs.queries.ids))
    rows = [hub["row"] for hub in hubs]
    tie_share, owed = tally.ties(session, graph, rows)
    assert corpus.copies is not None
    for hub, ties, copies in zip(hubs, owed, copies_of(corpus.copies, rows).tolist(), strict=True):
        hub |= {"tied_occurrence": ties, "copies": copies}
    if not metric.precomputed:
        _add_figures(graphs, metric, graph, found, hubs)
        for hub in hubs:
            hub["why"] = _reasons(hub, found.summary["typical"], metric, hub["row"] in suspects)
            if "attractor" in hub["why"]:
                hub["attractor_chance"] = _rounded(suspects[hub["row"]])
        if not graph.self_join:
            _judge_queries(graphs, metric, found)
        found.summary["most_found"] += [hub for hub in hubs[TOP_HUBS:] if "attractor" in hub["why"]]
    return tie_share
