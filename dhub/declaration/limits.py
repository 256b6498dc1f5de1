"""`--fail-above` and `--fail-below`: limits on a result's measures, for pipelines."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import click

from dhub.declaration.outputs import Invocation, Output
from dhub.engine.job import Job
from dhub.errors import InputError
from dhub.results.base import Result

#: The measures that a job will give, as far as its arguments tell. Each maps to `FRACTION` or `UNBOUNDED`.
Available = Callable[[Job], Mapping[str, float]]
FRACTION, UNBOUNDED = 1.0, math.inf

log = logging.getLogger("dhub")


class _Limit(NamedTuple):
    #: "above" or "below": the side on which a measure fails.
    side: str
    name: str
    value: float

    def is_passed_by(self, value: float) -> bool:
        return value > self.value if self.side == "above" else value < self.value


def limits_on(available: Available) -> Output:
    def prepare(run: Invocation) -> Callable[[Result], None]:
        given = [(side, limit) for side in ("above", "below") for limit in run.flags[f"fail_{side}"]]
        return partial(_enforce, [_parse(side, limit, available(run.job)) for side, limit in given])

    meanings = {
        "--fail-above": "Exit with 1 if a measure is above VALUE or undetermined. Repeatable. "
        "A wrong NAME lists the right ones.",
        "--fail-below": "The same for a measure that is below VALUE.",
    }
    flags = [click.Option([flag], multiple=True, metavar="NAME=VALUE", help=text) for flag, text in meanings.items()]
    return Output(flags, prepare)


def _parse(side: str, limit: str, available: Mapping[str, float]) -> _Limit:
    name, _, written = limit.partition("=")
    name, flag = name.strip().replace("-", "_"), f"--fail-{side}"
    try:
        value = float(written)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{flag} takes NAME=VALUE with a finite number, such as skewness=3, not {limit!r}.")
    if name not in available:
        raise InputError(f"{flag}: this run does not measure {name!r}. It has {', '.join(available) or 'none'}.")
    if value > available[name]:
        raise InputError(f"{flag}: {name} is a fraction, so it is never above {value:g}. Write 20% as 0.2.")
    return _Limit(side, name, value)


def _enforce(limits: Sequence[_Limit], result: Result) -> None:
    failures = []
    for limit in limits:
        for title, value, interval in result._readings(limit.name):
            if value is None or math.isnan(value):
                failures.append(f"{title} is undetermined, so it cannot be held to {limit.value:g}")
            elif limit.is_passed_by(value):
                failures.append(f"{title} is {'about ' if interval else ''}{value:.6g}, {limit.side} {limit.value:g}")
            elif ends := [end for end in interval or () if limit.is_passed_by(end)]:
                log.warning("Warning: %s passes as estimated, but its interval reaches %.6g.", title, ends[0])
    for failure in failures:
        click.echo(f"Failed: {failure}.", err=True)
    if failures:
        raise click.exceptions.Exit(1)
