"""The decorator that declares an analysis."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ParamSpec, TypeVar, cast

from dhub.declaration.descriptions import with_parameters
from dhub.declaration.limits import Available, limits_on
from dhub.declaration.outputs import REPORT, Output
from dhub.declaration.signature import BoundCall, Signature
from dhub.engine.estimate import estimate
from dhub.engine.execution import execute
from dhub.engine.job import Input, Job
from dhub.engine.options import RunOptions
from dhub.engine.runners.tasks import with_retries
from dhub.results.base import Result
from dhub.results.call import Call, flag_of
from dhub.results.plan import Plan
from dhub.search.reductions.table import REDUCTIONS
from dhub.storage.inputs.reading import metric_named_by
from dhub.storage.results import StoredResult

_P = ParamSpec("_P")
_R = TypeVar("_R", bound=Result)

log = logging.getLogger("dhub")


@dataclass(frozen=True)
class Analysis:
    name: str
    build: Callable[..., Job]
    signature: Signature
    #: By the kind that a job names, which is the analysis's own name unless it says otherwise.
    results: Mapping[str, type[Result]]
    #: The parameters that its command takes without a flag, and what the help calls them.
    positional: Mapping[str, str]
    outputs: Sequence[Output]

    def job(self, bound: BoundCall) -> Job:
        arguments, parameters = dict(bound.arguments), self.signature.parameters
        for name, each in parameters.items():
            if bound.options.dry_run and each.usage.is_hint and arguments[name] is not None:
                log.warning("A dry run cannot tell what has changed, so this is the cost without %s.", flag_of(name))
                arguments[name] = None
        if "metric" in arguments and arguments["metric"] is None:
            arguments["metric"] = _metric_of_file(arguments)
        job = self.build(**arguments)
        # No setting can be forgotten here, which would let a run reuse the stored result of another.
        settings = {name: value for name, value in arguments.items() if not parameters[name].usage.is_data}
        call = Call(self.name, list(self.positional), bound.recorded)
        return replace(job, kind=job.kind or self.name, parameters=settings | job.parameters, call=vars(call))

    def run(self, job: Job, options: RunOptions) -> Result | Plan:
        return Plan(**estimate(job, options)) if options.dry_run else self.result_of(execute(job, options))

    def result_of(self, stored: StoredResult) -> Result:
        return self.results[stored.manifest["kind"]]._build(stored.manifest["summary"], stored)


def _metric_of_file(arguments: Mapping[str, Any]) -> str | None:
    """The metric that the first input names, unless `p` or a fitted remedy brings one."""
    first, reduction = next(iter(arguments.values())), arguments.get("reduction")
    is_fitted = reduction is not None and not (isinstance(reduction, str) and reduction in REDUCTIONS)
    if not isinstance(first, Input) or arguments.get("p") is not None or is_fitted:
        return None
    return with_retries(lambda: metric_named_by(first.data, first.options))


DECLARED: dict[str, Analysis] = {}


def analysis(
    result: type[_R],
    *,
    outputs: Sequence[Output] = (),
    limits: Available | None = None,
    positional: Mapping[str, str] | None = None,
    other_results: Mapping[str, type[_R]] | None = None,
) -> Callable[[Callable[_P, Job]], Callable[_P, _R]]:
    """Turn a function that builds a job into one that runs it, and declare its command.

    Every command can write a report, and `outputs` are what else it can write. `limits` names the measures that
    `--fail-above` takes. `other_results` are those of jobs that name another kind.
    """

    def declare(build: Callable[_P, Job]) -> Callable[_P, _R]:
        name, signature = build.__name__, Signature(build)
        declared = DECLARED[name] = Analysis(
            name,
            build,
            signature,
            {name: result, **(other_results or {})},
            positional or {next(iter(signature.parameters)): "DATA"},
            (*outputs, REPORT, *([limits_on(limits)] if limits else [])),
        )

        @functools.wraps(build)
        def function(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
            bound = signature.bind(*arguments, **keywords)
            return cast(_R, declared.run(declared.job(bound), bound.options))

        returned = " | ".join(each.__name__ for each in declared.results.values())
        function.__signature__ = signature.python.replace(return_annotation=returned)  # type: ignore[attr-defined]
        return with_parameters(function, signature.keywords, signature.descriptions)

    return declare
