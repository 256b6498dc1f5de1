"""`dhub convert`."""

from __future__ import annotations

from typing import Any

import click

from dhub.cli.flags import JSON, read_flags, run_flags, shared_flag
from dhub.cli.output import emit
from dhub.declaration.parameters import PerRow
from dhub.engine import budget
from dhub.engine.opening import describe
from dhub.engine.progress import clock
from dhub.engine.runners.tasks import with_retries
from dhub.results.call import READ_OPTIONS
from dhub.storage import files
from dhub.storage.inputs import ReadOptions, convert
from dhub.storage.inputs.contents import Request
from dhub.storage.inputs.destination import check_replaceable, refuse_overlap
from dhub.storage.inputs.forecast import forecast
from dhub.storage.locations import absolute, redact


def _dry_run(flags: dict[str, Any], request: Request, out: str, memory: int) -> None:
    refuse_overlap(out, request.url)
    if files.exists(out):
        check_replaceable(out, flags["overwrite"])
    plan = forecast(request) | {"memory_per_worker": memory}
    lines = [f"One pass in one task reads {budget.size(plan['bytes_read'])}, within {budget.size(memory)} of memory."]
    if plan["rows"] is None:
        lines.append("The input does not tell its length, so the store's size and the time are unknown.")
    else:
        lines.append(f"It writes about {plan['rows']:,} rows, {budget.size(plan['bytes_written'])}.")
        seconds, trial = clock(plan["estimated_seconds"]), plan["calibration_rows"]
        lines.append(f"Estimated time: {seconds} and the time to write, from a trial on {trial:,} rows here.")
    emit("\n".join(lines), plan, flags["as_json"])


def command(summary: str) -> click.Command:
    params = [
        click.Argument(["data"]),
        click.Argument(["store"], required=False),
        click.Option(["--out", "-o"], metavar="STORE", help="The same as STORE."),
        *(shared_flag(name, PerRow) for name in ("labels", "ids")),
        *read_flags(),
        *run_flags(["overwrite", "memory", "dry_run"]),
        JSON,
    ]
    return click.Command("convert", callback=_run, params=params, help=summary)


def _run(**flags: Any) -> None:
    if (flags["store"] is None) == (flags["out"] is None):
        raise click.UsageError("Name the output once, as STORE or with --out.")
    out, memory = flags["store"] or flags["out"], flags["memory"]
    memory = budget.parse_memory(memory) if memory else budget.default_memory()
    free = budget.for_threads(memory, 1, True).driver_bytes
    reading = ReadOptions(**{name: flags[name] for name in READ_OPTIONS})
    given = {"options": reading, **{name: flags[name] for name in ("labels", "ids", "overwrite")}}
    if flags["dry_run"]:
        wanted = {name: flags[name] for name in ("labels", "ids") if flags[name]}
        request = Request(absolute(flags["data"]), redact(flags["data"]), given["options"], free, wanted)
        with_retries(lambda: _dry_run(flags, request, absolute(out), memory))
        return
    summary = with_retries(lambda: convert(flags["data"], out, memory=free, **given))
    emit(f"{describe(summary)}\nWrote {redact(out)}", summary, flags["as_json"])
