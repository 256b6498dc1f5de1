"""`--fail-above`: limits on a result's measures, for pipelines."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import click

from dhub.declaration.outputs import Invocation, Output
from dhub.engine.job import Job
from dhub.errors import InputError
from dhub.results.base import Result

#: The measures that a job will give, as far as its arguments tell. Each maps to `FRACTION` or `UNBOUNDED`.
Available = Callable[[Job], Mapping[str, float]]
FRACTION, UNBOUNDED = 1.0, math.inf

log = logging.getLogger("dhub")


def limits_on(available: Available) -> Output:
    def prepare(run: Invocation) -> Callable[[Result], None]:
        return partial(_enforce, [_parse(limit, available(run.job)) for limit in run.flags["fail_above"]])

    meaning = "Exit with 1 if a measure is above VALUE or undetermined. Repeatable. A wrong NAME lists the right ones."
    return Output([click.Option(["--fail-above"], multiple=True, metavar="NAME=VALUE", help=meaning)], prepare)


def _parse(limit: str, available: Mapping[str, float]) -> tuple[str, float]:
    name, _, written = limit.partition("=")
    name = name.strip().replace("-", "_")
    try:
        value = float(written)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"--fail-above takes NAME=VALUE with a finite number, such as skewness=3, not {limit!r}.")
    if name not in available:
        raise InputError(f"--fail-above: this run does not measure {name!r}. It has {', '.join(available) or 'none'}.")
    if value > available[name]:
        raise InputError(f"--fail-above: {name} is a fraction, so it is never above {value:g}. Write 20% as 0.2.")
    return name, value


def _enforce(limits: Sequence[tuple[str, float]], result: Result) -> None:
    failures = []
    for name, limit in limits:
        for title, value, interval in result._readings(name):
            if value is None or math.isnan(value):
                failures.append(f"{title} is undetermined, so it cannot be held to {limit:g}")
            elif value > limit:
                failures.append(f"{title} is {'about ' if interval else ''}{value:.6g}, above {limit:g}")
            elif interval and interval[1] > limit:
                log.warning("Warning: %s passes as estimated, but its interval reaches %.6g.", title, interval[1])
    for failure in failures:
        click.echo(f"Failed: {failure}.", err=True)
    if failures:
        raise click.exceptions.Exit(1)
