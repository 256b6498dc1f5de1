"""The function `evaluate` and its command."""

from __future__ import annotations

import os

from dhub import defaults
from dhub.analyses.evaluate.compute import Evaluator
from dhub.analyses.evaluate.result import Evaluation
from dhub.declaration.analysis import analysis
from dhub.declaration.outputs import table
from dhub.declaration.parameters import (
    Count,
    Matrix,
    MatrixLikeX,
    MetricName,
    PerRow,
    ReductionName,
    Seed,
)
from dhub.engine.job import Input, Job
from dhub.errors import InputError
from dhub.search import requests
from dhub.search.reductions.choice import choose, parameters_of, reads_of
from dhub.storage.inputs.qrels import read_qrels
from dhub.storage.locations import redact


@analysis(Evaluation, outputs=[table("each query's scores")])
def evaluate(
    X: Matrix,
    queries: MatrixLikeX,
    qrels: Matrix,
    *,
    k: Count = defaults.K,
    ids: PerRow = None,
    query_ids: PerRow = None,
    labels: PerRow = None,
    metric: MetricName | None = None,
    p: float | None = None,
    reduction: ReductionName = None,
    reduction_k: Count = defaults.REDUCTION_K,
    reference: MatrixLikeX = None,
    remedies: bool = False,
    seed: Seed = defaults.SEED,
    **options: object,
) -> Job:
    """Score exact search against relevance judgements, and on request find a remedy that improves it.

    Parameters
    ----------
    queries : like X
        The rows to search for. Those without a relevant document are left out.
    qrels : array, dict, DataFrame or path
        The judgements: the one right row of X for each query, or `{query id: {document id: grade}}`, or a TREC or
        BEIR file. A grade above 0 means relevant. Without `ids` and `query_ids`, ids are row numbers.
    k : int
        The length of the lists that are scored.
    labels : column name, optional
        A column of X that is no feature. Its values are not used.
    reference : like X, optional
        A bank of typical queries to fit remedies on. It needs no judgements. Rows that equal a scored query are
        left out of it.
    remedies : bool
        Try remedies on the bank, and recommend the best if choosing one helps on queries that had no part in the
        choice. This needs `reference`.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import dhub
    >>> qrels = {"near": {"a": 2, "b": 1}, "far": {"c": 1}}
    >>> dhub.evaluate([0, 1, 9], [0.2, 4], qrels, k=2, ids=["a", "b", "c"], query_ids=["near", "far"]).scores
    {'recall@1': 0.25, 'recall@2': 0.5, 'mrr@2': 0.5, 'ndcg@2': 0.5}
    """
    given = Input.of(qrels)
    if Input.of(queries).data is None or given.data is None:
        raise InputError("An evaluation needs queries (--queries) and their relevance judgements (--qrels).")
    if remedies and reduction is not None:
        raise InputError("remedies tries the reductions against plain search, so it does not combine with reduction.")
    if remedies and reference is None:
        raise InputError(
            "remedies needs a bank of typical queries to fit them on (--reference, reference=). "
            "It needs no judgements: a query log without its repeats will do."
        )
    if reference is not None and reduction is None and not remedies:
        raise InputError("reference is the bank for a remedy, so it needs --remedies (remedies=True) or a reduction.")
    chosen, choice = choose(reduction, metric, p, reduction_k, None if remedies else reference)
    if remedies and chosen.precomputed:
        raise InputError(
            "remedies needs vectors, to measure the corpus against the bank, and the metric is precomputed."
        )
    judgements = read_qrels(given.data, given.options)
    inputs = requests.search_inputs(
        X,
        chosen,
        metric_is_default=metric is None and p is None,
        needs_distances=choice is not None and choice.reduction.needs_distances,
        find_copies=remedies or (choice is not None and choice.needs_copies),
        queries=queries,
        reference=reference,
        labels=labels,
        ids=ids,
        query_ids=query_ids,
    )
    evaluator = Evaluator(inputs["X"], judgements, k, chosen, choice, reduction_k, remedies, seed)
    path = redact(given.data) if isinstance(given.data, str | os.PathLike) else None
    parameters = {"qrels": {"path": path, "digest": judgements.digest}, "qrels_key": given.options.key}
    parameters |= chosen.to_dict() | parameters_of(choice, reduction_k)
    return Job(inputs, evaluator.compute, evaluator.check, parameters, (given.data, *reads_of(choice)), longest_list=k)
