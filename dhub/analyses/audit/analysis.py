"""The function `audit` and its command."""

from __future__ import annotations

from dhub import defaults
from dhub.analyses.audit.compute import Auditor
from dhub.analyses.audit.result import OWN_MEASURES, Audit
from dhub.analyses.distortion.measures_in_words import GLOBAL
from dhub.analyses.distortion.request import Measures, embedding_metric_of
from dhub.analyses.hubness.measures import LIMITS
from dhub.declaration.analysis import analysis
from dhub.declaration.limits import FRACTION, UNBOUNDED
from dhub.declaration.outputs import table
from dhub.declaration.parameters import (
    Count,
    EarlierResult,
    Matrix,
    MatrixLikeX,
    MetricName,
    PerRow,
    ReductionName,
    SampleSize,
    Seed,
    Share,
    TieRule,
)
from dhub.engine.job import Input, Job
from dhub.errors import InputError
from dhub.metrics.metric import resolve
from dhub.search import requests
from dhub.search.approximate import RecallGoal
from dhub.search.reductions.choice import choose, parameters_of, reads_of
from dhub.search.since.searches import OwnLists, updatable
from dhub.storage.inputs.stored import format_by_name


def _limits(job: Job) -> dict[str, float]:
    of_lists = {"skewness": UNBOUNDED} if job.sample else LIMITS
    limits = {name: most for name, most in of_lists.items() if name != "reciprocity" or "queries" not in job.inputs}
    has_distances = resolve(job.parameters["metric"], job.parameters["p"]).is_distance
    limits |= OWN_MEASURES if has_distances else {"tie_share": FRACTION}
    if "embedding" in job.inputs:
        limits |= dict.fromkeys(["sigma", "average"] if job.sample else [*GLOBAL, "k_local"], UNBOUNDED)
        limits |= {f"embedding_{name}": most for name, most in of_lists.items()}
    return limits


def _why_no_table(job: Job) -> str | None:
    return "--table needs a value for every point, and --sample gives estimates only." if job.sample else None


def _why_no_predictions(job: Job) -> str | None:
    if "queries" not in job.inputs:
        return "--predictions needs --queries. For the rows' own predictions, use --table."
    corpus = job.inputs["X"]
    # LIBSVM data and a converted store may bring their own.
    if corpus.labels is None and format_by_name(str(corpus.data)) not in (None, "libsvm", "zarr"):
        return "--predictions needs --labels, the classes that the queries' neighbours vote with."
    return None


_TABLES = [
    table("a row per point", _why_no_table),
    table("each query's label, as its neighbours' --labels predict it,", _why_no_predictions, "predictions"),
]


@analysis(Audit, outputs=_TABLES, limits=_limits)
def audit(
    X: Matrix,
    k: Count = defaults.K,
    *,
    queries: MatrixLikeX = None,
    labels: PerRow = None,
    query_labels: PerRow = None,
    ids: PerRow = None,
    query_ids: PerRow = None,
    groups: PerRow = None,
    query_groups: PerRow = None,
    show: PerRow = None,
    query_show: PerRow = None,
    metric: MetricName | None = None,
    p: float | None = None,
    reduction: ReductionName = None,
    reduction_k: Count = defaults.REDUCTION_K,
    reference: MatrixLikeX = None,
    remedies: bool = False,
    embedding: Matrix = None,
    embedding_metric: MetricName | None = None,
    embedding_p: float | None = None,
    sample: SampleSize | None = None,
    min_recall: Share | None = None,
    ties: TieRule = defaults.HUBNESS_TIES,
    seed: Seed = defaults.SEED,
    since: EarlierResult = None,
    **options: object,
) -> Job:
    """Measure how hub-ridden X is, and name its hubs.

    A hub is a point that turns up in far more neighbour lists than the average point does. On request, the audit
    also tries what might mend that, and measures what an embedding costs.

    Parameters
    ----------
    k : int
        The length of each neighbour list.
    labels : array, column name or path, optional
        The class of each row of X. Each row, or each query, then gets the label that its neighbours vote for.
    remedies : bool
        Also try other norms and secondary distances, and recommend one or none.
    embedding : like X, optional
        An embedding of X, row for row, whose distortion and hubness to measure too. Not with `queries`.

    Returns
    -------
    Audit
        Print it for a summary in words.

    Examples
    --------
    >>> import dhub, numpy as np
    >>> result = dhub.audit(np.random.default_rng(0).normal(size=(200, 50)))
    >>> result.hubness.verdict
    'moderate'
    """
    if reduction is not None and (remedies or sample):
        raise InputError("reduction audits one distance exactly; it does not combine with remedies or sample.")
    if remedies and reference is not None:
        raise InputError("To try remedies on a bank of queries, use `dhub evaluate --remedies`, with judgements.")
    if sample and (queries is not None or remedies):
        raise InputError("sample estimates a self-join's hubness; it does not combine with queries or remedies.")
    if queries is not None and embedding is not None:
        raise InputError("embedding compares the self-joins of two spaces; it does not combine with queries.")
    if sample and groups is not None:
        raise InputError("groups needs every row's list, so it does not combine with sample.")
    chosen, choice = choose(reduction, metric, p, reduction_k, reference)
    embedded = embedding_metric_of(chosen, embedding_metric, embedding_p)
    inherits = embedding_metric is None and embedding_p is None
    others = {"remedies": remedies, "embedding": embedding, "sample": sample}
    goal = RecallGoal.of(min_recall, seed, k, chosen, choice, since, **others)
    auditor = Auditor(k, chosen, choice, embedded, inherits, remedies, reduction_k, sample, ties, seed, goal)
    inputs = requests.search_inputs(
        X,
        chosen,
        metric_is_default=metric is None and p is None,
        needs_distances=remedies or embedding is not None or (choice is not None and choice.reduction.needs_distances),
        find_copies=not sample,
        queries=queries,
        reference=reference,
        labels=labels,
        ids=ids,
        groups=groups,
        query_labels=query_labels,
        query_ids=query_ids,
        query_groups=query_groups,
        show=show,
        query_show=query_show,
    )
    parameters, not_kept = chosen.to_dict() | parameters_of(choice), []
    if remedies:
        parameters["reduction_k"] = reduction_k
        not_kept.append(("the remedies are", "a result does not keep their lists"))
    if sample:
        not_kept.append(("the sample's lists are", "the sample is drawn anew"))
    if embedding is None:
        parameters |= {"embedding_metric": None, "embedding_p": None}
    else:
        inputs["embedding"] = Input.of(embedding, metric=embedded, needs_distances=True)
        parameters |= Measures.of(chosen, embedded, inherits=inherits).embedding_parameters
        not_kept.append(("the embedding's measures are", "they take in all pairs"))
    job = Job(
        inputs,
        auditor.compute,
        auditor.check,
        parameters,
        reads_of(choice),
        longest_list=max(k, reduction_k),
        sample=sample,
    )
    return updatable(job, auditor.compute, OwnLists(chosen, choice, k, ties, seed, not_kept), since)
