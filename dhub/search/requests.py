"""The inputs of a search, and the checks of their shapes that are made before any pass."""

from __future__ import annotations

from collections.abc import Mapping

from dhub.checks import MAX_ROWS, one_of
from dhub.engine.job import Input
from dhub.errors import InputError
from dhub.metrics.metric import Metric
from dhub.search.reductions.table import REDUCTIONS, names_where
from dhub.storage.inputs import Dataset
from dhub.storage.inputs.excerpts import OwnColumn

_OF_CORPUS = {"labels": "labels", "ids": "ids", "groups": "groups", "texts": "show"}
_OF_QUERIES = {what: f"query_{name}" for what, name in _OF_CORPUS.items()}


def search_inputs(
    X: object,
    metric: Metric,
    *,
    metric_is_default: bool,
    needs_distances: bool = False,
    find_copies: bool = False,
    queries: object = None,
    reference: object = None,
    **per_row: object,
) -> dict[str, Input]:
    """The corpus "X", and the "queries" and the "reference" if there are any.

    `per_row` are `labels`, `ids`, `groups` and `show`, and `query_labels` and so on.
    """
    of_corpus, of_queries = (
        {what: per_row.get(name) for what, name in arguments.items()} for arguments in (_OF_CORPUS, _OF_QUERIES)
    )
    # A number is a position, at which the queries may have another column.
    if of_queries["texts"] is None and isinstance(show := of_corpus["texts"], str) and not show.isdecimal():
        of_queries["texts"] = OwnColumn(show)
    measured = {"metric": metric, "needs_distances": needs_distances, "find_copies": find_copies}
    inputs = {"X": Input.of(X, arguments=_OF_CORPUS, metric_is_default=metric_is_default, **measured, **of_corpus)}
    if queries is not None:
        inputs["queries"] = Input.of(queries, like="X", arguments=_OF_QUERIES, **measured, **of_queries)
    elif stray := [name for name in _OF_QUERIES.values() if per_row.get(name) is not None]:
        raise InputError(f"{stray[0]} needs queries.")
    if reference is not None:
        inputs["reference"] = Input.of(reference, like="X", metric=metric, find_copies=True)
    return inputs


def checked_reduction(reduction: object, metric: Metric, reference: object = None) -> str | None:
    name = None if reduction is None else one_of("reduction", reduction, REDUCTIONS)
    if name and not REDUCTIONS[name].suits(metric):
        signed = names_where(lambda each: not each.needs_distances)
        only = REDUCTIONS[name].only_under
        needed = f"the {only} metric" if only else f"a distance; only {signed} take dot"
        raise InputError(f"reduction={name!r} needs {needed}, and the metric is {metric.label}.")
    if reference is not None and (name is None or not REDUCTIONS[name].takes_reference or metric.precomputed):
        takers = names_where(lambda each: each.takes_reference)
        raise InputError(f"reference needs vectors and one of the reductions {takers}.")
    return name


def check_matrix(metric: Metric, dataset: Dataset) -> None:
    source, (rows, columns) = dataset.source, dataset.source.shape
    if rows > MAX_ROWS:
        raise InputError(f"{source.name} has {rows:,} rows, and the limit is {MAX_ROWS:,}.")
    if metric.precomputed and (rows != columns or source.nnz is not None):
        form = "sparse" if source.nnz is not None else f"{rows:,} × {columns:,}"
        raise InputError(f"A precomputed matrix must be dense and square, and {source.name} is {form}.")


def check_search(datasets: Mapping[str, Dataset], metric: Metric, k: int | None, **in_corpus: int) -> None:
    """`k` neighbours are wanted for the queries if there are any; `in_corpus` counts always exclude self."""
    check_matrix(metric, datasets["X"])
    n, width = datasets["X"].source.shape
    for role in ("queries", "reference"):
        if role in datasets and (features := datasets[role].source.shape[1]) != width:
            raise InputError(f"The {role} have {features:,} features, and X has {width:,}.")
    if "queries" not in datasets and k is not None:
        in_corpus = {"k": k, **in_corpus}
    elif k is not None and k > n:
        raise InputError(f"k={k} exceeds the {n:,} rows of X.")
    for name, count in in_corpus.items():
        if count >= n:
            raise InputError(f"{name}={count} must be below the {n:,} rows of X, as a point is not its own neighbour.")


def check_reduction(datasets: Mapping[str, Dataset], reduction: str | None, reduction_k: int) -> None:
    least = REDUCTIONS[reduction].least_neighbors if reduction else 0
    needed = reduction_k if least is None else least
    counts = {role: dataset.source.shape[0] for role, dataset in datasets.items()}
    within_itself = "reference" not in datasets or "queries" not in datasets
    for role, available in (
        ("X", counts["X"] - 1 if within_itself else counts["X"]),
        ("reference", counts.get("reference", needed)),
    ):
        if needed > available:
            raise InputError(
                f"reduction={reduction!r} needs {needed} neighbours (reduction_k), and the "
                f"{counts[role]:,} rows of {role} offer {available:,}."
            )
