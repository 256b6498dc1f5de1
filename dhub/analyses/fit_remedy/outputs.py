"""The table and the vectors that `dhub fit-remedy` writes."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace

import click

from dhub.analyses.fit_remedy import serving
from dhub.analyses.fit_remedy.compute import can_be_served
from dhub.analyses.fit_remedy.result import Remedy
from dhub.analyses.fit_remedy.widened import check_width
from dhub.declaration.outputs import Invocation, Output, file_flag, table
from dhub.engine.job import Input, Job
from dhub.errors import InputError, NotFoundError
from dhub.metrics.metric import resolve
from dhub.search.reductions.table import REDUCTIONS
from dhub.storage import files, vector_exports, written
from dhub.storage.inputs.destination import refuse_overlaps
from dhub.storage.locations import absolute, redact
from dhub.storage.single_file import check_place

log = logging.getLogger("dhub")


def _why_no_table(job: Job) -> str | None:
    reduction = REDUCTIONS[job.parameters["reduction"]]
    return None if reduction.serves_as else serving.why_no_table(reduction.name)


def _queries(run: Invocation) -> Input | None:
    path, key, ids = (run.flags[name] for name in ("queries", "queries_key", "query_ids"))
    if (path is None) == ("query_vectors" in run.files) or (path is None and (ids or key)):
        raise InputError("--queries and --query-vectors go together here. The bank to fit on is --reference.")
    if path is not None and not files.expand(absolute(path)):
        raise NotFoundError(f"{redact(path)} does not exist.")
    return path and Input(path, replace(run.job.inputs["X"].options, key=key), ids=ids)


def _prepare(run: Invocation) -> Callable[[Remedy], None]:
    job, options, queries = run.job, run.options, _queries(run)
    paths = {name: run.files[name] for name in ("vectors", "query_vectors") if name in run.files}
    reduction, metric = REDUCTIONS[job.parameters["reduction"]], resolve(job.parameters["metric"], job.parameters["p"])
    if paths and not can_be_served(reduction, metric):
        raise InputError(serving.why_not(reduction.name, metric.label))
    is_fitted, is_own_bank = job.parameters["remedy"], "reference" not in job.inputs
    if paths and reduction.serves_as and is_own_bank and not (is_fitted or job.parameters["queries_like_corpus"]):
        raise InputError(serving.why_a_bank(reduction.name))
    if (width := run.flags["width"]) is not None:
        if not paths:
            raise InputError("--width pads the vectors, so it needs --vectors or --query-vectors.")
        check_width(width, 1)
    if arrays := run.files.get("arrays"):
        serving.check_arrays(reduction.name, arrays)
        check_place(arrays, options.overwrite)
    if queries:
        run = replace(run, job=replace(job, inputs=job.inputs | {"queries": queries}))
        if options.out is not None:
            refuse_overlaps(absolute(options.out), run.job.reads)
    for name in run.files:
        run.check_apart(name)
    replaces = {path: options.overwrite or written.is_left_over(path) for path in paths.values()}
    for path in paths.values():
        vector_exports.check(path, replaces[path])

    def write(remedy: Remedy) -> None:
        for name, path in paths.items():
            of_queries = (None, None) if name == "vectors" else (queries, run.flags["query_ids"])
            own = replace(options, overwrite=replaces[path])
            serving.write(remedy._stored, path, (job.inputs["X"], None), of_queries, width, own)
            written.note(path)
            log.info("The %s are in %s.", name.replace("_", " "), redact(path))
        if arrays:
            remedy.write_arrays(arrays, overwrite=options.overwrite)
            log.info("The mean and the matrix are in %s.", redact(arrays))
        written.finish(paths.values())
        if not (paths or arrays or options.out or "table" in run.files):
            log.warning("The remedy was not kept; add --out, --vectors or --table to keep it.")

    return write


TABLE = table("each row's bias or scale", _why_no_table)
VECTORS = Output(
    [
        file_flag("--vectors", "Write the corpus's vectors for an index as .npy, .parquet or .zarr."),
        file_flag("--query-vectors", "Write the --queries as that index takes them."),
        file_flag("--arrays", "Write whiten's mean and matrix to an .npz file, for a server without dhub."),
        click.Option(["--width"], type=int, metavar="N", help="Pad the vectors with zeros to this many columns."),
        click.Option(["--queries"], metavar="PATH", help="The rows for --query-vectors."),
        click.Option(["--queries-key"], metavar="NAME", help="--key for those rows."),
        click.Option(["--query-ids"], metavar="FILE|COLUMN", help="A name for each of them."),
    ],
    _prepare,
)
