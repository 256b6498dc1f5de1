"""The full distance matrix, as a lazy Dask array."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import dask.array as da
import numpy as np

from dhub import defaults
from dhub.declaration.descriptions import with_parameters
from dhub.declaration.parameters import Count, Matrix, MatrixLikeX, MetricName, ReductionName
from dhub.declaration.signature import Signature
from dhub.engine.lazy_matrix import MatrixBlock, lazy_matrix
from dhub.engine.opening import lasting_session
from dhub.errors import InputError
from dhub.kernels.listed import add_unions
from dhub.metrics.metric import Metric
from dhub.search import requests
from dhub.search.graphs import Graphs
from dhub.search.reductions.bank import check_bank
from dhub.search.reductions.choice import ReductionChoice, choose
from dhub.search.reductions.table import MutualProximity, Rescaled, Whitening
from dhub.search.reductions.whitening import whitened
from dhub.storage.inputs import Dataset
from dhub.storage.source import Source
from dhub.storage.subset import take

#: (a block, its distances) -> what the matrix holds there
Reduce = Callable[[MatrixBlock, np.ndarray], np.ndarray]


def _values(reduce: Reduce, owner: object, block: MatrixBlock) -> np.ndarray:
    """`owner` keeps staged input and statistics alive."""
    distances = block.distances()
    if not np.isfinite(distances).all():
        raise InputError(
            f"The distances of row {block.rows[np.argwhere(~np.isfinite(distances))[0, 0]]} overflow float64."
        )
    return reduce(block, distances)


def _rescaled(
    reduction: Rescaled, statistics: tuple[Source, Source], block: MatrixBlock, distances: np.ndarray
) -> np.ndarray:
    ranked = reduction.rescaling.matrix(distances, take(statistics[0], block.rows), take(statistics[1], block.columns))
    return reduction.reported(ranked, block.corpus.shape[0])


def _mutual(reduction: MutualProximity, block: MatrixBlock, distances: np.ndarray) -> np.ndarray:
    unions = np.zeros(distances.shape)
    for from_rows, from_columns in block.to_witnesses():
        add_unions(distances, from_rows, from_columns, unions)
    return reduction.reported(unions, block.corpus.shape[0])


def _reduced(graphs: Graphs, metric: Metric, choice: ReductionChoice | None) -> Reduce:
    if choice and isinstance(choice.reduction, Rescaled):
        return partial(_rescaled, choice.reduction, graphs.statistics(metric, choice, choice.reduction))
    if choice and isinstance(choice.reduction, MutualProximity):
        graphs.check(metric, choice)
        return partial(_mutual, choice.reduction)
    return lambda _, distances: distances


def pairwise_distances(
    X: Matrix,
    Y: MatrixLikeX = None,
    *,
    metric: MetricName | None = None,
    p: float | None = None,
    reduction: ReductionName = None,
    reduction_k: Count = defaults.REDUCTION_K,
    reference: MatrixLikeX = None,
    **options: object,
) -> da.Array:
    """The matrix of distances from X's rows to Y's, as a lazy array.

    The call checks the input and computes a reduction's per-point statistics. With `reduction="mp"`,
    computing the whole matrix takes n³ time; `knn` finds the nearest in about n².

    Parameters
    ----------
    Y : like X, optional
        The rows to measure to. By default X's own. `Y_key` names its array, as `key` does X's.

    Returns
    -------
    dask.array.Array
        In float64, with a row for each of X's and a column for each of Y's. Store it with `.to_zarr()`.

    Examples
    --------
    >>> import dhub
    >>> dhub.pairwise_distances([[0, 0], [3, 4]]).compute().tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    bound = _SIGNATURE.bind(
        X, Y, metric=metric, p=p, reduction=reduction, reduction_k=reduction_k, reference=reference, **options
    )
    if bound.options.out is not None or bound.options.dry_run:
        raise InputError("pairwise_distances is lazy and takes no out or dry_run; store its array with .to_zarr().")
    X, Y, reference, reduction_k = (bound.arguments[name] for name in ("X", "Y", "reference", "reduction_k"))
    chosen, choice = choose(reduction, metric, p, reduction_k, reference)
    # With both given, X plays the queries and Y the corpus.
    inputs = requests.search_inputs(
        X if Y is None else Y,
        chosen,
        metric_is_default=False,
        needs_distances=choice is not None and choice.reduction.needs_distances,
        queries=None if Y is None else X,
        reference=reference,
    )

    def check(datasets: Mapping[str, Dataset]) -> None:
        if Y is not None and len(set(widths := [datasets[role].source.shape[1] for role in ("queries", "X")])) > 1:
            raise InputError(f"X has {widths[0]:,} features, and Y has {widths[1]:,}.")
        requests.check_search(datasets, chosen, None)
        if choice:
            choice.check(datasets)

    with lasting_session(inputs, check, bound.options) as (session, data, owner):
        if choice and "reference" in data:
            check_bank(session, data["reference"], choice.least_bank)
        graphs = Graphs(session, data, 1)
        if choice and isinstance(choice.reduction, Whitening):
            queries, corpus = whitened(session, choice, graphs.queries, graphs.corpus)
            graphs = Graphs(session, {"X": corpus, "queries": queries}, 1)
        values = partial(_values, _reduced(graphs, chosen, choice), owner)
        return lazy_matrix(session.resources, graphs.space(chosen), graphs.queries.source, graphs.corpus.source, values)


_SIGNATURE = Signature(pairwise_distances)
_KEYWORDS = [name for name in _SIGNATURE.keywords if name not in ("out", "overwrite", "dry_run")]
with_parameters(pairwise_distances, _KEYWORDS, _SIGNATURE.descriptions)
