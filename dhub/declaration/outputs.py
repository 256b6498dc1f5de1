"""What a command does with a result beside printing it. All that can be refused is refused before any computing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import click

from dhub.engine.job import Job
from dhub.engine.options import RunOptions
from dhub.errors import InputError, OutputError
from dhub.rendering.report_file import ReportFile
from dhub.storage import tables
from dhub.storage.inputs.destination import location_of, refuse_overlaps
from dhub.storage.locations import absolute, redact


@dataclass(frozen=True)
class Invocation:
    """A command that is about to run."""

    job: Job
    options: RunOptions
    #: The values of all its outputs' flags.
    flags: Mapping[str, Any]
    #: Those of them that name a file to write.
    files: Mapping[str, str]

    def check_apart(self, name: str) -> None:
        """Refuse a file that would replace an input or another output."""
        url = absolute(self.files[name])
        for other, path in {**self.files, "out": self.options.out}.items():
            if other != name and path is not None and absolute(path) == url:
                flags = " and ".join(f"--{each.replace('_', '-')}" for each in (name, other))
                raise OutputError(f"{flags} both name {redact(path)}.")
        refuse_overlaps(url, self.job.reads)


@dataclass(frozen=True)
class Output:
    flags: Sequence[click.Option]
    #: Checks the flags, and gives what to do with the result, if anything.
    prepare: Callable[[Invocation], Callable[[Any], None] | None]


def file_flag(flag: str, meaning: str) -> click.Option:
    return click.Option([flag], metavar="FILE", help=meaning)


def table(rows: str, obstacle: Callable[[Job], str | None] = lambda _: None, name: str = "table") -> Output:
    """`--table`, for a result with `write_table`, or likewise another `name`. `obstacle` tells why a job has none."""

    def prepare(run: Invocation) -> Callable[[Any], None] | None:
        if (path := run.flags[name]) is None:
            return None
        if reason := obstacle(run.job):
            raise InputError(reason)
        run.check_apart(name)
        tables.check_destination(path, run.options.overwrite)
        return lambda result: getattr(result, f"write_{name}")(path, overwrite=run.options.overwrite)

    return Output([file_flag(f"--{name}", f"Write {rows} to a .csv or .parquet file.")], prepare)


def _prepare_report(run: Invocation) -> Callable[[Any], None] | None:
    if (path := run.flags["report"]) is None:
        return None
    read = [getattr(each, "url", None) or location_of(each) for each in run.job.reads]
    file = ReportFile(path, run.options.overwrite, [*read, location_of(run.options.out)])
    run.check_apart("report")
    return lambda result: file.write(result._report())


REPORT = Output(
    [file_flag("--report", "Also write an HTML page. It replaces only a report, unless --overwrite.")], _prepare_report
)
