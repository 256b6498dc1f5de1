"""The function `hubness` and its command."""

from __future__ import annotations

from dataclasses import replace

from dhub import defaults
from dhub.analyses.hubness.compute import hubness_job
from dhub.analyses.hubness.foreign import own_graph
from dhub.analyses.hubness.measures import LIMITS
from dhub.analyses.hubness.result import Hubness
from dhub.declaration.analysis import analysis
from dhub.declaration.outputs import table
from dhub.declaration.parameters import (
    Count,
    Matrix,
    PerRow,
    Positive,
    RowCount,
)
from dhub.engine.job import Input, Job
from dhub.errors import InputError


@analysis(Hubness, outputs=[table("a row per point")], limits=lambda _: LIMITS, positional={"graph": "LISTS"})
def hubness(
    graph: Matrix,
    k: Count | None = None,
    *,
    labels: PerRow = None,
    query_labels: PerRow = None,
    ids: PerRow = None,
    groups: PerRow = None,
    query_groups: PerRow = None,
    hub_size: Positive = defaults.HUB_SIZE,
    n_corpus: RowCount | None = None,
    self_join: bool | None = None,
    **options: object,
) -> Job:
    """Measure the hubness of finished neighbour lists, dhub's or another tool's.

    Parameters
    ----------
    graph : NeighborGraph, array of row numbers or ids, sparse matrix or path
        The lists, one for each row, or a result that holds some. In an array, −1 is an empty slot.
    k : int, optional
        Take only the first k of each list.
    labels : array or path, optional
        The class of each row of the corpus.
    ids, groups : array or path, optional
        A name, and a group such as a cell type, for each row of the corpus.
    hub_size : float
        A hub is listed at least this many times as often as the average row.
    n_corpus : int, optional
        The number of rows that were searched. By default a sparse graph's width, or an array's length.
    self_join : bool, optional
        True drops each row's own number from its list, and False takes the rows as separate queries.
        Lists that hold their own rows need one or the other.

    Returns
    -------
    Hubness

    Examples
    --------
    >>> import dhub
    >>> dhub.hubness([[1], [0], [1], [2], [3]]).antihub_occurrence
    0.2
    """
    lists = Input.of(graph)
    if own := own_graph(lists.data):
        # A graph of dhub's own knows its corpus's size and ids, and whether it is a self-join.
        for name, value in (("n_corpus", n_corpus), ("self_join", self_join)):
            if value not in (None, own.summary[name]):
                raise InputError(f"{name}={value} contradicts the graph, which has {own.summary[name]}.")
        lists, n_corpus, self_join = (
            replace(lists, data=own.array("indices")),
            own.summary["n_corpus"],
            own.summary["self_join"],
        )
        ids = replace(own, prefix="").whole("ids") if ids is None else ids
    vectors = {
        "labels": labels,
        "query_labels": query_labels,
        "ids": ids,
        "groups": groups,
        "query_groups": query_groups,
    }
    return hubness_job(lists, k, hub_size, n_corpus, self_join, vectors, own)
