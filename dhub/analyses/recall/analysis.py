"""The function `recall` and its command."""

from __future__ import annotations

from dataclasses import replace

from dhub import defaults
from dhub.analyses.hubness import foreign
from dhub.analyses.recall.compute import ListCheck
from dhub.analyses.recall.result import LIMITS, Recall
from dhub.declaration.analysis import analysis
from dhub.declaration.outputs import table
from dhub.declaration.parameters import (
    Count,
    Matrix,
    MatrixLikeX,
    MetricName,
    PerRow,
    SampleSize,
    Seed,
)
from dhub.engine.job import Input, Job
from dhub.metrics.metric import resolve
from dhub.search import requests


@analysis(
    Recall, outputs=[table("a row per point")], limits=lambda _: LIMITS, positional={"X": "DATA", "found": "FOUND"}
)
def recall(
    X: Matrix,
    found: Matrix,
    k: Count | None = None,
    *,
    queries: MatrixLikeX = None,
    ids: PerRow = None,
    query_ids: PerRow = None,
    metric: MetricName | None = None,
    p: float | None = None,
    sample: SampleSize | None = None,
    seed: Seed = defaults.SEED,
    **options: object,
) -> Job:
    """Compare the lists of an approximate index, or of a quantised copy of X, with the exact ones.

    Parameters
    ----------
    found : array of row numbers or ids, path, NeighborGraph or sparse matrix
        The lists to check: one for each query, nearest first, with −1 for an empty slot. Without `queries` there
        is one for each row of X, and a row that is in its own list is dropped from it.
    k : int, optional
        Check only the first k of each list. By default all are checked.
    sample : int, optional
        Search exactly for only this many queries, and give the recall a 95% interval.

    Returns
    -------
    Recall

    Examples
    --------
    >>> import dhub, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 20))
    >>> round(dhub.recall(X, dhub.knn(X.round(1))).recall, 1)
    1.0
    """
    chosen, given = resolve(metric, p), Input.of(found)
    own = foreign.own_graph(given.data)
    inputs = requests.search_inputs(
        X, chosen, metric_is_default=metric is None and p is None, queries=queries, ids=ids, query_ids=query_ids
    )
    inputs["found"], listed_ids = foreign.lists_input(given, own.array("indices") if own else given.data), None
    if own:  # its lists count the rows of its own inputs, which may have stood in another order
        listed_ids, of_lists = (replace(own, prefix="").whole(name) for name in ("ids", "query_ids"))
        inputs["found"] = replace(inputs["found"], ids=listed_ids if own.summary["self_join"] else of_lists)
    work = ListCheck(k, chosen, sample, seed, given.options, own is not None, listed_ids)
    return Job(inputs, work.compute, work.check, chosen.to_dict(), trial=work.trial, longest_list=k or 0, sample=sample)
