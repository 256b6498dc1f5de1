"""Distortion of embeddings of the same points: the global and the local measures, and where they are worst."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dhub.analyses.distortion import neighborhoods, ratios, sampled_neighborhoods
from dhub.analyses.distortion.chance import beats_chance
from dhub.analyses.distortion.request import DETAILS, LOCAL, MAP_DIMENSIONS, Measures
from dhub.analyses.distortion.shuffled import shuffled
from dhub.analyses.grouping import Grouping
from dhub.analyses.hubness.summary import id_of
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.metrics.metric import Metric
from dhub.search.graphs import Graphs
from dhub.search.precomputed import check_distance_matrix
from dhub.stats import maps
from dhub.stats.sampling import draw
from dhub.storage.results import Part
from dhub.storage.source import Source
from dhub.storage.subset import Selection, take

_WORST_POINTS = 10
#: What this process holds per point: while it works on one embedding, and until the end for each.
_WORKING_BYTES, _KEPT_BYTES = 64, 8


def _check_range(data: Data, metric: Metric) -> None:
    """An infinite distance in X would pass for a ratio of 0, and in either space for a tie in rank."""
    if metric.can_overflow(data.magnitude, data.source.shape[1]):
        raise InputError(
            f"With values up to {data.magnitude:.3g} and p={metric.p:g}, the distances of {data.source.name} "
            "can overflow float64. Rescale the data, or use a larger p."
        )


def measure(
    request: Measures,
    original: Graphs,
    embedded: Sequence[Graphs],
    weights: np.ndarray | None,
    grouping: Grouping | None = None,
) -> list[Part]:
    """`weights` must be positive."""
    session, corpus = original.session, original.corpus
    metrics = {graphs: request.metric_of(graphs.corpus.source.shape[1]) for graphs in embedded}
    for graphs, own in [(original, request.metric), *metrics.items()]:
        _check_range(graphs.corpus, own)
        if own.precomputed:
            check_distance_matrix(session, graphs.space(own), graphs.corpus, graphs.corpus, "Distortion")
    picked = draw(corpus.n, request.sample, request.seed) if request.sample else None
    if kept := sum(map(request.asks, ("point_sigma", *LOCAL))):
        per_point = _WORKING_BYTES + _KEPT_BYTES * kept * len(embedded)
        session.reserve_rows(
            corpus.n if picked is None else len(picked), per_point, "the measures of each of {:,} points"
        )
    shuffles = request.asks("k_local", *ratios.BY_SHUFFLE)
    images = [
        ratios.Image(
            each.space(metric),
            each.corpus.source,
            shuffled(session, each.corpus, metric.precomputed, request.seed) if shuffles else None,
        )
        for each, metric in metrics.items()
    ]
    parts = [Part({"chance": {}}) for _ in embedded]
    if request.asks(*ratios.MEASURES):
        parts = ratios.from_ratios(request, original, images, weights)
    for part, (graphs, metric), image in zip(parts, metrics.items(), images, strict=True):
        local = _local(replace(request, embedding_metric=metric), original, graphs, image.shuffled, picked)
        chance = part.summary["chance"] | local.summary["chance"]
        part.summary |= local.summary | {"n": corpus.n, "d": image.source.shape[1], "k": request.k}
        found = [name for name in (*request.measures, "sigma", "average", "overlap") if name in part.summary]
        part.summary["chance"] = {name: chance.get(name) for name in found if name not in DETAILS}
        part.summary |= metric.to_dict("embedding_") | {"beats_chance": beats_chance(part.summary)}
        part.arrays |= local.arrays
        if picked is None:
            _name_points(part, corpus.ids)
        means = {name.removeprefix("point_"): grouping.means(each) for name, each in part.arrays.items() if grouping}
        if part.arrays and not metric.precomputed and image.source.shape[1] in MAP_DIMENSIONS:
            _add_map(part, graphs.corpus, range(corpus.n) if picked is None else picked)
        if picked is not None and local.arrays:
            part.arrays = {name.replace("point_", "sampled_"): each for name, each in part.arrays.items()}
            part.arrays["sampled_rows"] = picked
        if not request.asks("overlap"):
            part.arrays.pop("point_overlap", None)
        if grouping:
            part.include("groups", grouping.part(means))
    return parts


def _local(
    request: Measures, original: Graphs, embedded: Graphs, shuffled: Source | None, picked: np.ndarray | None
) -> Part:
    if picked is None:
        return neighborhoods.measure(request, original, embedded, shuffled)
    if request.asks(*LOCAL):
        return sampled_neighborhoods.measure(request, original, embedded, picked)
    return Part({"chance": {}})


def _name_points(part: Part, ids: np.ndarray | None) -> None:
    for pair in (*part.summary.get("most_stretched", ()), *part.summary.get("most_shrunk", ())):
        pair["ids"] = [id_of(ids, row) for row in pair["rows"]]
    for title, key, sign in (("worst_points", "sigma", -1), ("least_trusted", "trustworthiness", 1)):
        if isinstance(values := part.arrays.get(f"point_{key}"), np.ndarray):
            worst = np.argsort(sign * values, kind="stable")[:_WORST_POINTS].tolist()
            part.summary[title] = [{"row": row, "id": id_of(ids, row), key: values[row]} for row in worst]
    if "least_trusted" in part.summary:
        part.summary["least_trusted"] = [each for each in part.summary["least_trusted"] if each["trustworthiness"] < 1]


def _add_map(part: Part, embedding: Data, measured: Selection) -> None:
    """Each per-point measure on a grid over the embedding, and where the least trusted points lie."""
    rows = take(embedding.source, measured)
    points = np.asarray(rows if isinstance(rows, np.ndarray) else rows.toarray(), np.float64)
    frame = maps.frame_of(points)
    for name, values in list(part.arrays.items()):
        part.arrays[name.replace("point_", "map_")] = maps.cell_means(points, frame, np.asarray(values))
    part.arrays["map_frame"] = frame
    if worst := part.summary.get("least_trusted"):
        part.arrays["map_marks"] = points[[each["row"] for each in worst]]
