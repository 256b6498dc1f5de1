"""The function `fit_remedy` and its command."""

from __future__ import annotations

from typing import Annotated

from dhub import defaults
from dhub.analyses.fit_remedy.compute import remedy_job
from dhub.analyses.fit_remedy.outputs import TABLE, VECTORS
from dhub.analyses.fit_remedy.result import Remedy
from dhub.checks import positive_number
from dhub.declaration.analysis import analysis
from dhub.declaration.parameters import (
    Count,
    Matrix,
    MatrixLikeX,
    MetricName,
    PerRow,
    Positive,
    ReductionName,
    Usage,
)
from dhub.engine.job import Job
from dhub.errors import InputError
from dhub.search import requests
from dhub.search.reductions.choice import choose


def _strength(name: str, value: object) -> float:
    return 0.0 if isinstance(value, int | float) and value is not False and value == 0 else positive_number(name, value)


@analysis(Remedy, outputs=[TABLE, VECTORS])
def fit_remedy(
    X: Matrix,
    reduction: ReductionName,
    *,
    reference: MatrixLikeX = None,
    metric: MetricName | None = None,
    p: float | None = None,
    reduction_k: Count = defaults.REDUCTION_K,
    strength: Annotated[float, Usage("NUMBER", _strength)] | None = None,
    temperature: Positive | None = None,
    queries_like_corpus: bool = False,
    ids: PerRow = None,
    labels: PerRow = None,
    **options: object,
) -> Job:
    """Compute once what a reduction needs to know of a corpus, for later searches and for a vector index.

    With a remedy that is already fitted as the reduction, X may hold new rows. They get vectors that fit beside those
    already in an index, which stay as they are.

    Parameters
    ----------
    strength : float, optional
        For "nnn": the share of a row's mean distance to its nearest bank rows that is taken off. By default 0.75.
        For "whiten": how far the variances are evened out, from 0, which only centres. By default 1.
    temperature : float, optional
        For "inverted_softmax" and "sinkhorn", in the metric's own unit. The lower it is, the more the nearest bank
        rows decide. By default a third of the standard deviation of the distances between X and the bank.
    queries_like_corpus : bool
        Say that the queries will be rows like those of X, as in a search for similar items. X is then the right bank.
        Without this or a `reference`, a remedy that needs a bank gives no vectors for an index.
    labels : column name, optional
        A column of X that is no feature. Its values are not used.

    Returns
    -------
    Remedy

    Examples
    --------
    >>> import dhub
    >>> remedy = dhub.fit_remedy([0, 10], "nnn", reference=[1, 2], reduction_k=1, strength=0.5)
    >>> remedy.bias.compute().tolist()
    [-0.5, -4.0]
    >>> dhub.knn([0, 10], 1, queries=[4], reduction=remedy).indices.compute().tolist()
    [[1]]
    """
    chosen, choice = choose(reduction, metric, p, reduction_k, reference, strength, temperature)
    if choice is None:
        raise InputError("Name the reduction to fit (--reduction), such as whiten, sinkhorn or nnn.")
    inputs = requests.search_inputs(
        X, chosen, metric_is_default=metric is None and p is None, reference=reference, labels=labels, ids=ids
    )
    return remedy_job(inputs, chosen, choice, queries_like_corpus=queries_like_corpus)
