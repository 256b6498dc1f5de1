"""The function `evaluate` and its command."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated

import numpy as np

from dhub import defaults
from dhub.analyses.evaluate.compute import Evaluator
from dhub.analyses.evaluate.result import Evaluation
from dhub.analyses.evaluate.runs import read_run
from dhub.analyses.evaluate.scoring import score_names
from dhub.checks import one_or_many, several_of, whole_number
from dhub.declaration.analysis import analysis
from dhub.declaration.limits import FRACTION
from dhub.declaration.outputs import table
from dhub.declaration.parameters import (
    Count,
    Matrix,
    MatrixLikeX,
    MetricName,
    PerRow,
    ReductionName,
    Seed,
    Usage,
)
from dhub.engine.job import Input, Job
from dhub.errors import InputError
from dhub.metrics.metric import COSINE, Metric
from dhub.search import requests
from dhub.search.reductions.choice import choose, parameters_of, reads_of
from dhub.search.reductions.table import REDUCTIONS
from dhub.storage.inputs.qrels import read_qrels
from dhub.storage.locations import redact


def _cutoffs(name: str, values: object) -> int | list[int]:
    found = list(dict.fromkeys(whole_number(name, each) for each in one_or_many(values) or [values]))
    return found if len(found) > 1 else found[0]


def _remedies(name: str, value: object) -> bool | list[str]:
    if not np.iterable(value):
        return bool(value)
    return several_of(name, value.split(",") if isinstance(value, str) else value, REDUCTIONS) or False


def _source(given: Input, digest: str) -> dict[str, str | None]:
    return {"path": redact(given.data) if isinstance(given.data, str | os.PathLike) else None, "digest": digest}


def _limits(job: Job) -> dict[str, float]:
    return dict.fromkeys(score_names(np.atleast_1d(job.parameters["k"]).tolist()), FRACTION)


def _check_remedies(remedies: bool | list[str], metric: Metric, reference: object) -> None:
    if metric.precomputed:
        raise InputError("remedies needs vectors to fit them on, and the metric is precomputed.")
    for name in () if isinstance(remedies, bool) else remedies:
        requests.checked_reduction(name, COSINE if name == "whiten" else metric)
        if reference is None and REDUCTIONS[name].takes_reference:
            raise InputError(
                f"{name} needs a bank of typical queries to fit it on (--reference, reference=). "
                "It needs no judgements: a query log will do. Without one, try whiten."
            )


@analysis(Evaluation, outputs=[table("each query's scores")], limits=_limits)
def evaluate(
    X: Matrix,
    queries: MatrixLikeX,
    qrels: Matrix,
    *,
    k: Annotated[Iterable[int], Usage("N,...", _cutoffs)] | int = defaults.K,
    ids: PerRow = None,
    query_ids: PerRow = None,
    documents: PerRow = None,
    found: Matrix = None,
    labels: PerRow = None,
    metric: MetricName | None = None,
    p: float | None = None,
    reduction: ReductionName = None,
    reduction_k: Count = defaults.REDUCTION_K,
    reference: MatrixLikeX = None,
    remedies: Annotated[bool, Usage("[NAME,...]", _remedies)] | Iterable[str] = False,
    seed: Seed = defaults.SEED,
    **options: object,
) -> Job:
    """Score a search against relevance judgements, and on request find a remedy that improves it.

    Parameters
    ----------
    queries : like X
        The rows to search for. Those without a relevant document are left out.
    qrels : array, dict, DataFrame or path
        The judgements: the one right row of X for each query, or `{query id: {document id: grade}}`, or a TREC or
        BEIR file. A grade above 0 means relevant. Without `ids` and `query_ids`, ids are row numbers.
    k : int or iterable of int
        The length of the lists that are scored, or several, such as 10,100. Remedies and hubs go by the first.
    documents : array, column name or path, optional
        The document that each row of X is a chunk of. Judgements then name documents, a document scores as its best
        chunk, and a list holds k documents.
    found : array, dict, DataFrame or path, optional
        Another tool's results, to score beside exact search: a list of ids or rows for each query, or a TREC run.
    labels : column name, optional
        A column of X that is no feature. Its values are not used.
    reference : like X, optional
        A bank of typical queries to fit remedies on. It needs no judgements. Repeats count once, and rows that equal
        a scored query are left out of it.
    remedies : bool or iterable of str
        Try remedies, and recommend the best if choosing one helps on queries that had no part in the choice. They
        are whiten, and with a `reference` also csls and nnn, and sinkhorn if that has half as many rows as X. Or name
        the reductions to try.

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
    if remedies and found is not None:
        raise InputError("remedies tries the reductions against exact search, so it does not combine with found.")
    if reference is not None and reduction is None and not remedies:
        raise InputError("reference is the bank for a remedy, so it needs --remedies (remedies=True) or a reduction.")
    names = _remedies("remedies", remedies)
    if names in (True, ["whiten"]) and reference is None and metric is None and p is None:
        metric = "cosine"  # which whiten ranks by, so that its gain is its own
    chosen, choice = choose(reduction, metric, p, reduction_k, None if remedies else reference)
    if names:
        _check_remedies(names, chosen, reference)
    judgements, results = read_qrels(given.data, given.options), Input.of(found)
    run = None if results.data is None else read_run(results.data, results.options)
    inputs = requests.search_inputs(
        X,
        chosen,
        metric_is_default=metric is None and p is None,
        needs_distances=choice is not None and choice.reduction.needs_distances,
        find_copies=(choice is not None and choice.needs_copies) or bool(remedies),
        queries=queries,
        reference=reference,
        labels=labels,
        ids=ids,
        query_ids=query_ids,
        groups=documents,
    )
    inputs["X"] = replace(inputs["X"], arguments={**inputs["X"].arguments, "groups": "documents"})
    inputs["queries"] = replace(inputs["queries"], find_copies=True)
    cutoffs = np.atleast_1d(_cutoffs("k", k)).tolist()
    evaluator = Evaluator(inputs["X"], judgements, run, cutoffs, chosen, choice, reduction_k, names, seed)
    parameters = {"qrels": _source(given, judgements.digest), "qrels_key": given.options.key}
    parameters |= {"found": _source(results, run.digest)} if run else {}
    parameters |= chosen.to_dict() | parameters_of(choice, reduction_k)
    reads = given.data, results.data, *reads_of(choice)
    return Job(inputs, evaluator.compute, evaluator.check, parameters, reads, longest_list=max(cutoffs))
