"""The function `select_p` and its command."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Annotated

from dhub import defaults
from dhub.analyses.hubness import tally
from dhub.analyses.select_p.compute import CRITERIA, choose_norm, norms_of
from dhub.analyses.select_p.result import NormSelection
from dhub.checks import one_of
from dhub.declaration.analysis import analysis
from dhub.declaration.parameters import (
    Count,
    Matrix,
    Numbers,
    PerRow,
    Seed,
    TieRule,
    Usage,
)
from dhub.engine.job import Input, Job
from dhub.engine.session import Session
from dhub.engine.validation import Data
from dhub.search import requests
from dhub.search.graphs import Graphs
from dhub.storage.inputs import Dataset
from dhub.storage.results import Part

Criterion = Annotated[str, Usage("antihubs|hubs", partial(one_of, allowed=CRITERIA))]


@analysis(NormSelection)
def select_p(
    X: Matrix,
    k: Count = defaults.CHOOSING_K,
    *,
    ps: Numbers | None = None,
    by: Criterion = defaults.BY,
    labels: PerRow = None,
    ids: PerRow = None,
    vote_k: Count = defaults.VOTE_K,
    ties: TieRule = defaults.HUBNESS_TIES,
    seed: Seed = defaults.SEED,
    **options: object,
) -> Job:
    """Measure hubness under many ℓp norms in one pass, and with labels choose the most accurate.

    Parameters
    ----------
    k : int
        The length of each neighbour list.
    by : {"antihubs", "hubs"}
        Without labels, choose the p with the fewest anti-hubs, or the one whose hubs take the fewest list places.
    labels : array, column name or path, optional
        The class of each row. The choice is then the most accurate p if it beats p = 2 significantly, and else 2.
    ids : array, column name or path, optional
        A name for each row, by which ties are broken.

    Returns
    -------
    NormSelection

    Examples
    --------
    >>> import dhub, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> dhub.select_p(X, ps=[1, 2]).table["p"].tolist()
    [1.0, 2.0]
    """
    norms = norms_of(ps)

    def check(datasets: Mapping[str, Dataset]) -> None:
        requests.check_search(datasets, norms[0], k, **({} if datasets["X"].labels is None else {"vote_k": vote_k}))

    def compute(session: Session, data: Mapping[str, Data]) -> Part:
        classes = tally.Classes.of_data(session, data["X"], data["X"])
        return Part(choose_norm(Graphs(session, data, k, ties, seed), norms, k, by, classes, vote_k).summary)

    inputs = {"X": Input.of(X, labels=labels, ids=ids)}
    return Job(inputs, compute, check, {"ps": [norm.p for norm in norms]}, longest_list=k)
