"""The function `distortion` and its command."""

from __future__ import annotations

from dataclasses import replace

from dhub import defaults
from dhub.analyses.distortion.compute import distortion_job
from dhub.analyses.distortion.measures_in_words import MEASURES
from dhub.analyses.distortion.request import OF_EACH_ROW, Measures, embedding_metric_of
from dhub.analyses.distortion.result import Distortion, DistortionTable
from dhub.declaration.analysis import analysis
from dhub.declaration.limits import FRACTION, UNBOUNDED
from dhub.declaration.outputs import table
from dhub.declaration.parameters import (
    Count,
    Embeddings,
    Matrix,
    MetricName,
    Names,
    PerRow,
    Positive,
    SampleSize,
    Seed,
    Share,
)
from dhub.engine.job import Input, Job
from dhub.metrics.metric import resolve
from dhub.search import requests

_PER_POINT = ("continuity", "overlap", "point_sigma", "trustworthiness")


def _limits(job: Job) -> dict[str, float]:
    measured = (name for name in MEASURES if name in job.parameters["measures"])
    return {name: FRACTION if name in OF_EACH_ROW else UNBOUNDED for name in measured}


def _why_no_table(job: Job) -> str | None:
    if job.sample:
        return "--table needs a value for every point, and --sample gives estimates only."
    if set(_PER_POINT).isdisjoint(job.parameters["measures"]):
        return f"--table needs a value per point. Add one of {', '.join(_PER_POINT)} to --measures."
    return None


@analysis(
    Distortion,
    outputs=[table("a row per point", _why_no_table)],
    limits=_limits,
    positional={"X": "DATA", "Y": "EMBEDDINGS"},
    other_results={"distortions": DistortionTable},
)
def distortion(
    X: Matrix,
    Y: Embeddings,
    *,
    weights: PerRow = None,
    measures: Names | None = None,
    q: Positive = defaults.Q,
    epsilon: Share = defaults.EPSILON,
    k: Count = defaults.LOCAL_K,
    metric: MetricName | None = None,
    p: float | None = None,
    embedding_metric: MetricName | None = None,
    embedding_p: float | None = None,
    ids: PerRow = None,
    groups: PerRow = None,
    sample: SampleSize | None = None,
    seed: Seed = defaults.SEED,
    **options: object,
) -> Job:
    """Measure how much an embedding distorts distances and neighbourhoods.

    Parameters
    ----------
    Y : like X, or a dict or list of such
        The embedding, with a row for each row of X. Several embeddings are ranked in a table.
    weights : array or path, optional
        A weight of 0 or more for each point. Points of weight 0 are left out.
    measures : iterable of str, optional
        What to compute, such as sigma or trustworthiness. The default is every measure of distances, and the
        mean overlap of neighbours. "local" stands for trustworthiness, continuity, overlap and imbalance, each with
        its per-point values, and "all" for everything. A sample estimates sigma, average and the local measures,
        by default the first two and the overlap.
    q : float
        The power of ℓq-distortion.
    epsilon : float
        The share of pairs that ε-distortion ignores.
    k : int
        The size of a neighbourhood, for the local measures.

    Returns
    -------
    Distortion or DistortionTable
        A table if Y is a dict or a list of embeddings.

    Examples
    --------
    >>> import dhub
    >>> round(dhub.distortion([0, 1, 2], [0, 1, 5], k=1).sigma, 6)
    0.24
    >>> dhub.distortion([0, 1, 3, 7], [0, 1, 3, -2], measures="local", k=1).point_overlap.compute().tolist()
    [1.0, 1.0, 1.0, 0.0]
    """
    base, inherits = resolve(metric, p), embedding_metric is None and embedding_p is None
    embedded = embedding_metric_of(base, embedding_metric, embedding_p)
    request = Measures.of(base, embedded, measures, q, epsilon, k, sample, seed, inherits)
    original = requests.search_inputs(
        X, base, metric_is_default=metric is None and p is None, needs_distances=True, ids=ids, groups=groups
    )["X"]
    return distortion_job(replace(original, labels=weights, arguments={"labels": "weights"}), Input.of(Y), request)
