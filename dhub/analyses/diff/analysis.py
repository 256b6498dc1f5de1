"""The function `diff` and its command."""

from __future__ import annotations

import os
from numbers import Real
from typing import Annotated

from dhub import defaults
from dhub.analyses.diff.compute import check_alike, compare, reserve
from dhub.analyses.diff.result import LIMITS, AuditDiff
from dhub.analyses.diff.snapshot import Snapshot
from dhub.analyses.evaluate import difference
from dhub.declaration.analysis import analysis
from dhub.declaration.outputs import table
from dhub.declaration.parameters import (
    KeptResult,
    Usage,
)
from dhub.engine.job import Job
from dhub.engine.runners.tasks import with_retries
from dhub.errors import InputError
from dhub.storage.locations import absolute
from dhub.storage.results import StoredResult, open_stored, stored_of


def _probability(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"{name} must be above 0 and at most 1, not {value!r}.")
    return float(value)


def _stored(given: object) -> StoredResult:
    stored = (
        with_retries(lambda: open_stored(absolute(given))) if isinstance(given, str | os.PathLike) else stored_of(given)
    )
    if stored is None:
        raise InputError(f"diff takes two audits or evaluations, or their paths, not a {type(given).__name__}.")
    return stored


def _audit(stored: StoredResult, place: str) -> StoredResult:
    if (kind := stored.manifest["kind"]) != "audit" or stored.prefix:
        what = f"only the {stored.prefix[:-1]} of one" if kind == "audit" else f"a {kind} result"
        raise InputError(f"Only audits can be compared, or evaluations, and the {place} is {what}.")
    return stored


@analysis(
    AuditDiff,
    outputs=[table("a row per point")],
    limits=lambda job: difference.limits(job) if job.kind == difference.KIND else LIMITS,
    other_results={difference.KIND: difference.EvaluationDiff},
    positional={"before": "BEFORE", "after": "AFTER"},
)
def diff(
    before: KeptResult,
    after: KeptResult,
    *,
    significance: Annotated[float, Usage("CHANCE", _probability)] = defaults.SIGNIFICANCE,
    **options: object,
) -> Job:
    """Tell whether anything broke between two audits: missing rows, changed vectors, moved lists or new hubs.

    Rows are joined by id if both audits have ids, and else by number. Some rows cross the hub threshold whenever a
    corpus grows, so only changes that chance does not explain are listed. The audits must agree in their metric, k,
    reduction and use of queries. If they were made with `show`, the diff quotes their texts.

    For two evaluations of the same queries, it gives each score's paired difference with its interval, and the
    queries that gain and lose most. The two may use different models.

    Parameters
    ----------
    before : Audit, Evaluation, path or URL
        The earlier audit, or where `out` kept it. Its vectors are not needed.
    after : Audit, Evaluation, path or URL
        The later one.
    significance : float
        List a change if chance would make one as large, anywhere in the corpus, with at most this probability.
        With 1, every change is listed.

    Returns
    -------
    AuditDiff

    Examples
    --------
    >>> import dhub, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 30))
    >>> planted = np.vstack([X, X.mean(axis=0)])
    >>> [hub["row"] for hub in dhub.diff(dhub.audit(X), dhub.audit(planted)).new_hubs]
    [300]
    """
    first, second = _stored(before), _stored(after)
    if "evaluate" in (first.manifest["kind"], second.manifest["kind"]):
        return difference.job_for(first, second)
    first, second = _audit(first, "first"), _audit(second, "second")
    check_alike(Snapshot(first), Snapshot(second))
    return Job(
        {},
        lambda session, _: compare(session, Snapshot(first), Snapshot(second), significance),
        parameters={"before": first.manifest["run"], "after": second.manifest["run"]},
        also_reads=(first.url, second.url),
        trial=lambda session, _: reserve(session, Snapshot(first), Snapshot(second)),
    )
