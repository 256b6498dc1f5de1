"""The function `duplicates` and its command."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Annotated

from dhub import defaults
from dhub.analyses.duplicates.compute import find_duplicates
from dhub.analyses.duplicates.result import Duplicates
from dhub.checks import positive_number
from dhub.declaration.analysis import analysis
from dhub.declaration.limits import FRACTION, UNBOUNDED
from dhub.declaration.outputs import table
from dhub.declaration.parameters import Matrix, MatrixLikeX, MetricName, PerRow, Seed, Usage
from dhub.engine.job import Job
from dhub.errors import InputError
from dhub.metrics.metric import resolve
from dhub.search import requests
from dhub.storage.inputs import Dataset

_LIMITS = {"n_duplicates": UNBOUNDED, "duplicate_share": FRACTION}


def _zero_or_more(name: str, value: object) -> float:
    return 0.0 if value == 0 and value is not False else positive_number(f"{name}, unless it is 0,", value)


Radius = Annotated[float, Usage("NUMBER", _zero_or_more)]


@analysis(Duplicates, outputs=[table("each row, and whether to keep it,")], limits=lambda _: _LIMITS)
def duplicates(
    X: Matrix,
    radius: Radius | None = None,
    *,
    queries: MatrixLikeX = None,
    ids: PerRow = None,
    query_ids: PerRow = None,
    metric: MetricName | None = None,
    p: float | None = None,
    show: PerRow = None,
    query_show: PerRow = None,
    seed: Seed = defaults.SEED,
    **options: object,
) -> Job:
    """Find the near-duplicates in X exactly, and say which rows to keep.

    In row order, a row is kept unless an earlier kept row lies within the radius. It then belongs to the nearest such
    row, so no chain of small steps joins distant rows.

    Parameters
    ----------
    radius : float, optional
        The largest distance between duplicates. 0 finds exact copies. By default it is a quarter of the usual distance
        to a tenth neighbour, or a sixteenth under cosine and correlation, which are squares of lengths. Where
        most rows lie in tight clumps of more than ten there is no default, and an error offers two radii.
    queries : like X, optional
        Rows to check against X, such as a test set against its training set. The result then describes the queries.

    Returns
    -------
    Duplicates

    Examples
    --------
    >>> import dhub
    >>> dhub.duplicates([0, 1, 2, 3], radius=1).keep.compute().tolist()
    [True, False, True, False]
    """
    chosen = resolve(metric, p)
    if not chosen.is_distance:
        raise InputError(f"duplicates needs a distance, and {chosen.label} is none. Try --metric cosine (metric=).")

    def check(datasets: Mapping[str, Dataset]) -> None:
        requests.check_search(datasets, chosen, None)
        if radius is None and datasets["X"].source.shape[0] < 2:
            raise InputError("One row has no usual distance to take a radius from. Give --radius (radius=).")

    inputs = requests.search_inputs(
        X,
        chosen,
        metric_is_default=metric is None and p is None,
        needs_distances=True,
        queries=queries,
        ids=ids,
        query_ids=query_ids,
        show=show,
        query_show=query_show,
    )
    return Job(inputs, partial(find_duplicates, chosen, radius, seed), check, chosen.to_dict())
