"""The function `knn` and its command."""

from __future__ import annotations

from collections.abc import Mapping

from dhub import defaults
from dhub.analyses.hubness import tally
from dhub.analyses.knn.compute import graph_part
from dhub.analyses.knn.export import EXPORT
from dhub.analyses.knn.result import NeighborGraph
from dhub.declaration.analysis import analysis
from dhub.declaration.parameters import (
    Count,
    EarlierResult,
    Matrix,
    MatrixLikeX,
    MetricName,
    PerRow,
    ReductionName,
    Seed,
    Share,
    TieRule,
)
from dhub.engine.job import Job
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.search import requests
from dhub.search.approximate import RecallGoal
from dhub.search.graphs import Graphs
from dhub.search.reductions.choice import choose, parameters_of, reads_of
from dhub.search.since.searches import OwnLists, Searches, updatable
from dhub.storage.inputs import Dataset
from dhub.storage.results import Part


@analysis(NeighborGraph, outputs=[EXPORT])
def knn(
    X: Matrix,
    k: Count = defaults.K,
    *,
    queries: MatrixLikeX = None,
    ids: PerRow = None,
    query_ids: PerRow = None,
    metric: MetricName | None = None,
    p: float | None = None,
    reduction: ReductionName = None,
    reduction_k: Count = defaults.REDUCTION_K,
    reference: MatrixLikeX = None,
    min_recall: Share | None = None,
    ties: TieRule = defaults.TIES,
    seed: Seed = defaults.SEED,
    since: EarlierResult = None,
    labels: PerRow = None,
    query_labels: PerRow = None,
    groups: PerRow = None,
    query_groups: PerRow = None,
    **options: object,
) -> Job:
    """Find the k nearest rows of X to each query, or to each of X's own rows. They are exact by default.

    Parameters
    ----------
    k : int
        How many neighbours to find. Without `queries`, a row is never its own neighbour.
    labels, query_labels, groups, query_groups : column name, optional
        As in `audit`. The search does not use them, and leaves their columns out of the features.

    Returns
    -------
    NeighborGraph

    Examples
    --------
    >>> import dhub
    >>> dhub.knn([0, 1, 3, 7], k=1).indices.compute().ravel().tolist()
    [1, 0, 1, 2]
    """
    chosen, choice = choose(reduction, metric, p, reduction_k, reference)
    goal = RecallGoal.of(min_recall, seed, k, chosen, choice, since)

    def check(datasets: Mapping[str, Dataset]) -> None:
        requests.check_search(datasets, chosen, k)
        if choice:
            choice.check(datasets)
        if goal:
            goal.check(datasets)

    def compute(session: Session, data: Mapping[str, Data], searches: Searches | None = None) -> Part:
        if choice:
            choice.warn_of_bank(session, data)
        graph = Graphs(session, data, 1, ties, seed, searches, goal).get(chosen, k, choice)
        part = graph_part(graph, chosen, ties, tally.ties(session, graph)[0])
        if "queries" in data and data["queries"].ids is not None:
            part.arrays["query_ids"] = data["queries"].ids
        return part.with_ids(data["X"].ids)

    inputs = requests.search_inputs(
        X,
        chosen,
        metric_is_default=metric is None and p is None,
        needs_distances=choice is not None and choice.reduction.needs_distances,
        find_copies=choice is not None and choice.needs_copies,
        queries=queries,
        reference=reference,
        labels=labels,
        ids=ids,
        groups=groups,
        query_labels=query_labels,
        query_ids=query_ids,
        query_groups=query_groups,
    )
    parameters = chosen.to_dict() | parameters_of(choice, reduction_k)
    job = Job(inputs, compute, check, parameters, reads_of(choice), longest_list=k)
    return updatable(job, compute, OwnLists(chosen, choice, k, ties, seed), since)
