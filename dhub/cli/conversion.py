"""`dhub convert`."""

from __future__ import annotations

from typing import Any

import click

from dhub.cli.output import emit
from dhub.cli.running import read_options
from dhub.engine import budget
from dhub.engine.job import describe
from dhub.engine.tasks import with_retries
from dhub.storage.inputs import convert
from dhub.storage.locations import redact


def run(flags: dict[str, Any]) -> None:
    if (flags["store"] is None) == (flags["out"] is None):
        raise click.UsageError("Name the output once, as STORE or with --out.")
    out, memory = flags["store"] or flags["out"], flags["memory"]
    free = budget.for_threads(budget.parse_memory(memory) if memory else budget.default_memory(), 1, True).driver_bytes
    given = {"options": read_options(flags), **{name: flags[name] for name in ("labels", "ids", "overwrite")}}
    summary = with_retries(lambda: convert(flags["data"], out, memory=free, **given))
    emit(f"{describe(summary)}\nWrote {redact(out)}", summary, flags["as_json"])
