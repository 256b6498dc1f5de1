"""The function `compare` and its command."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Annotated

from dhub import defaults
from dhub.analyses.compare.result import Comparison
from dhub.analyses.hubness import tally
from dhub.analyses.hubness.summary import brief
from dhub.analyses.select_p.compute import choose_norm, norms_of
from dhub.checks import several_of
from dhub.declaration.analysis import analysis
from dhub.declaration.parameters import (
    Count,
    Matrix,
    MetricName,
    Numbers,
    PerRow,
    Seed,
    TieRule,
    Usage,
)
from dhub.engine.job import Job
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.errors import InputError
from dhub.metrics.metric import resolve
from dhub.search import requests
from dhub.search.graphs import Graphs
from dhub.search.reductions.table import REDUCTIONS, MutualProximity
from dhub.stats.significance import paired_p_value
from dhub.storage.inputs import Dataset
from dhub.storage.results import Part

_CHOSEN_NORMS = {"best_lp": "p_by_accuracy", "lp_by_antihubs": "p_by_antihubs", "lp_by_hubs": "p_by_hubs"}


def _reduction_names(name: str, values: object) -> list[str]:
    return several_of(name, () if values is None else values, REDUCTIONS)


ReductionNames = Annotated[Iterable[str], Usage("NAME,...", _reduction_names)]


@analysis(Comparison)
def compare(
    X: Matrix,
    labels: PerRow,
    *,
    ids: PerRow = None,
    vote_k: Count = defaults.VOTE_K,
    metric: MetricName | None = None,
    p: float | None = None,
    ps: Numbers | None = None,
    reductions: ReductionNames = defaults.COMPARED_REDUCTIONS,
    reduction_k: Count = defaults.REDUCTION_K,
    exact_test: bool = False,
    ties: TieRule = defaults.TIES,
    seed: Seed = defaults.SEED,
    **options: object,
) -> Job:
    """Compare norms and secondary distances by how well each point's neighbours predict its label.

    Parameters
    ----------
    labels : array, column name or path
        The class of each row of X.
    reductions : sequence of str
        The secondary distances to try on top of `metric`.
    exact_test : bool
        Test against `metric` with the exact binomial test, in place of McNemar's χ².
    ids : column name, optional
        A column of X that is no feature. Its values are not used.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import dhub
    >>> X, labels = [0, 1, 3, 20, 21, 23], ["a", "a", "a", "b", "b", "b"]
    >>> dhub.compare(X, labels, vote_k=1, ps=[1, 2], reductions=["ls"], reduction_k=2).accuracy["ls"]
    1.0
    """
    base, names = resolve(metric, p), list(reductions)
    grid = [] if base.precomputed else norms_of(ps)
    for reduction in names:
        requests.checked_reduction(reduction, base)

    def check(datasets: Mapping[str, Dataset]) -> None:
        if datasets["X"].labels is None:
            raise InputError("Comparing needs labels (--labels).")
        requests.check_search(datasets, base, None, vote_k=vote_k)
        for reduction in names:
            requests.check_reduction(datasets, reduction, reduction_k)

    def compute(session: Session, data: Mapping[str, Data]) -> Part:
        classes = tally.Classes.of_data(session, data["X"], data["X"])
        if classes is None:
            raise InputError(f"Comparing needs labels that are classes. {session.warnings[-1]}")
        graphs = Graphs(session, data, max(vote_k, reduction_k if names else 1), ties, seed)
        selection = choose_norm(graphs, grid, defaults.CHOOSING_K, defaults.BY, classes, vote_k).summary if grid else {}
        chosen = {name: selection[key] for name, key in _CHOSEN_NORMS.items() if grid}
        rivals = {base.name: graphs.get(base, vote_k)}
        rivals |= {name: graphs.get(resolve(None, exponent), vote_k) for name, exponent in chosen.items()}
        rivals |= {reduction: graphs.get(base, vote_k, reduction, reduction_k) for reduction in names}
        correct = {name: tally.correct_votes(session, graph, classes) for name, graph in rivals.items()}
        return Part(
            {
                "base": base.name,
                "vote_k": vote_k,
                "p": {base.name: base.p, **chosen},
                "accuracy": {name: votes.mean() for name, votes in correct.items()},
                "p_value": {
                    name: paired_p_value(correct[base.name], votes, exact_test) for name, votes in correct.items()
                },
                "hubness": {name: brief(session, graph) for name, graph in rivals.items()},
            }
        )

    inputs = requests.search_inputs(
        X,
        base,
        metric_is_default=metric is None and p is None,
        needs_distances=bool(names),
        find_copies=any(isinstance(REDUCTIONS[name], MutualProximity) for name in names),
        labels=labels,
        ids=ids,
    )
    return Job(inputs, compute, check, base.to_dict() | {"ps": [norm.p for norm in grid]})
