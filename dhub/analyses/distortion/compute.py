"""Distortion as a job: one embedding or a ranked table of several, with weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dhub.analyses.distortion.chance import ranking
from dhub.analyses.distortion.leads import leads
from dhub.analyses.distortion.measures import measure
from dhub.analyses.distortion.request import OF_EACH_ROW, Measures
from dhub.analyses.grouping import Grouping
from dhub.engine.job import Input, Job
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.metrics.metric import Metric
from dhub.search.graphs import Graphs
from dhub.storage.inputs import Dataset
from dhub.storage.results import Part
from dhub.storage.subset import Subset


def _restore_rows(part: Part, kept: np.ndarray, n: int) -> None:
    """Number the points as in the input, which had some of weight 0."""
    for pair in (*part.summary.get("most_stretched", ()), *part.summary.get("most_shrunk", ())):
        pair["rows"] = kept[pair["rows"]]
    for point in (*part.summary.get("worst_points", ()), *part.summary.get("least_trusted", ())):
        point["row"] = kept[point["row"]]
    if "sampled_rows" in part.arrays:
        part.arrays["sampled_rows"] = kept[np.asarray(part.arrays["sampled_rows"])]
    for name in [name for name in part.arrays if name.startswith("point_")]:
        values = np.full(n, np.nan)
        values[kept] = part.arrays[name]
        part.arrays[name] = values


def _only(data: Data, kept: np.ndarray, metric: Metric) -> Data:
    if len(kept) == data.n:
        return data
    source = Subset(data.source, kept, kept if metric.precomputed else None)
    return replace(data, source=source, ids=None if data.ids is None else data.ids[kept])


def _named(Y: object) -> dict[str, object] | None:
    """Several embeddings by name, or None if Y is one: a list of numbers or of rows is an array."""
    if isinstance(Y, Mapping):
        named = {str(name): value for name, value in Y.items()}
        if not named or len(named) < len(Y):
            raise InputError("Y must hold at least one embedding, each under a name of its own.")
        return named

    def is_matrix(item: object) -> bool:
        nested = isinstance(item, list | tuple) and len(item) > 0 and isinstance(item[0], list | tuple)
        return nested or isinstance(item, str) or hasattr(item, "__fspath__") or len(getattr(item, "shape", ())) == 2

    if isinstance(Y, list | tuple) and Y and all(map(is_matrix, Y)):
        return {str(at): item for at, item in enumerate(Y)}
    return None


def distortion_job(X: Input, Y: Input, request: Measures) -> Job:
    """The weights are the labels of X."""
    base, named, weights, groups = request.metric, _named(Y.data), X.labels, X.groups
    if groups is not None and (request.sample or not request.asks("point_sigma", *OF_EACH_ROW)):
        raise InputError(
            "groups needs a value for every point, and "
            + (
                "sample gives estimates only."
                if request.sample
                else "measures names neither point_sigma nor a local one."
            )
        )
    embeddings = {"Y": Y.data} if named is None else {f"Y{at}": value for at, value in enumerate(named.values())}

    def check(datasets: Mapping[str, Dataset]) -> None:
        shown = ["Y"] if named is None else [f"embedding {name}" for name in named]
        given = {name: datasets[role] for name, role in zip(shown, embeddings, strict=True)}
        request.check(datasets["X"], given, None if weights is None else datasets["X"].labels)

    def compute(session: Session, data: Mapping[str, Data]) -> Part:
        original, given = data["X"], None if weights is None else np.asarray(data["X"].labels, np.float64)
        kept = np.arange(0) if given is None else np.flatnonzero(given)
        spaces = [(original, base), *((data[role], request.embedding_metric) for role in embeddings)]
        graphs = [
            Graphs(session, {"X": each if given is None else _only(each, kept, own)}, request.k) for each, own in spaces
        ]
        if (grouping := Grouping.of(session, original)) and given is not None:
            grouping = replace(grouping, measured=kept)
        parts = measure(request, graphs[0], graphs[1:], None if given is None else given[kept] / given.max(), grouping)
        for part in parts if given is not None else ():
            _restore_rows(part, kept, original.n)
        return (parts[0] if named is None else _ranked(request, list(named), parts)).with_ids(original.ids)

    parameters = base.to_dict() | request.embedding_parameters
    parameters |= {"measures": request.measures, "weighted": weights is not None, "names": named and list(named)}
    embedded = replace(Y, metric=request.embedding_metric, needs_distances=True)
    inputs = {"X": X} | {role: replace(embedded, data=each) for role, each in embeddings.items()}
    kind = "distortion" if named is None else "distortions"
    return Job(inputs, compute, check, parameters, longest_list=request.k, sample=request.sample, kind=kind)


def _ranked(request: Measures, names: list[str], parts: list[Part]) -> Part:
    table = Part(ranking(request, names, [part.summary for part in parts]))
    if request.sample:
        ranked = {name: parts[names.index(name)] for name in table.summary["ranking"]}
        table.summary |= leads(ranked, table.summary["ranked_by"])
    for at, part in enumerate(parts):
        table.include(f"Y{at}", part)
    return table
