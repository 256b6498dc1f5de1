"""An analysis's command: its flags, its run and its output."""

from __future__ import annotations

import inspect
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import click

from dhub.cli import flags
from dhub.cli.clusters import client_for
from dhub.cli.output import emit, json_of
from dhub.declaration.analysis import Analysis
from dhub.declaration.outputs import Invocation
from dhub.declaration.parameters import Parameter, Usage
from dhub.engine.devices import wants_devices
from dhub.errors import InputError
from dhub.results.plan import Plan
from dhub.storage.locations import redact

log = logging.getLogger("dhub")


class _AnalysisCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for each in self.params:
            if isinstance(each, flags.SwitchWithNames):
                args = each.with_value(args)
        return super().parse_args(ctx, args)


def command_of(analysis: Analysis) -> click.Command:
    signature, params = analysis.signature, list[click.Parameter]()
    for name, metavar in analysis.positional.items():
        several = signature.parameters[name].usage.several
        shown = f"{metavar}..." if several else metavar
        params.append(click.Argument([name], metavar=shown, nargs=-1 if several else 1, required=True))
        params[-1].name = name  # click would write it in lower case
    params += [flags.flag_for(each) for name, each in signature.parameters.items() if name not in analysis.positional]
    for key in signature.keys:
        params.append(flags.flag_for(Parameter(key, str, Usage("NAME"), None, signature.descriptions[key].meaning)))
    params += [flag for output in analysis.outputs for flag in output.flags]
    if signature.read_options:
        params += flags.read_flags()
        params += [flags.own_read_flag(name, option) for name, option in signature.own_options.items()]
    params += [*flags.run_flags(), *flags.CLUSTER, flags.JSON]
    return _AnalysisCommand(
        analysis.name.replace("_", "-"), callback=partial(_run, analysis), params=params, help=_help(analysis)
    )


def _help(analysis: Analysis) -> str:
    """The docstring up to its first section, and what the arguments without a flag are."""
    text = re.split(r"^\w+\n-+\n", inspect.getdoc(analysis.build) or "", flags=re.MULTILINE)[0].rstrip()
    for name, metavar in analysis.positional.items():
        text += f"\n\n{metavar}: {analysis.signature.parameters[name].meaning}"
    return re.sub(r"\bX\b", "DATA", text).replace("`", "")


def _one_or_several(paths: Sequence[str]) -> str | dict[str, str]:
    if twice := [path for path in paths if paths.count(path) > 1]:
        raise InputError(f"{redact(twice[0])} is named twice.")
    return paths[0] if len(paths) == 1 else {redact(path): path for path in paths}


def _run(analysis: Analysis, /, workers: int | None, scheduler: str | None, as_json: bool, **values: Any) -> None:
    own = {str(flag.name): flag for output in analysis.outputs for flag in output.flags}
    outputs = {name: values.pop(name) for name in own}
    for name, each in analysis.signature.parameters.items():
        if each.usage.several:
            values[name] = _one_or_several(values[name])
    bound = analysis.signature.bind(**values)
    on_devices, job = wants_devices(bound.options.device), analysis.job(bound)
    files = {name: path for name, path in outputs.items() if path is not None and own[name].metavar == "FILE"}
    steps = [output.prepare(Invocation(job, bound.options, outputs, files)) for output in analysis.outputs]
    with client_for(workers, scheduler, on_devices) as client:
        result = analysis.run(job, replace(bound.options, client=client, whole_process=True))
    emit(result, json_of(result) if as_json else None, as_json)
    if isinstance(result, Plan):
        return
    if bound.options.out:
        log.info("The result is in %s.", redact(bound.options.out))
    for step in filter(None, steps):
        step(result)
