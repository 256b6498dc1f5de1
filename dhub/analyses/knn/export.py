"""Stored neighbour lists, with their ids or vectors, on their way to a file."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dhub.declaration.outputs import Invocation, Output, file_flag
from dhub.engine.job import Input
from dhub.errors import InputError
from dhub.storage import exports
from dhub.storage.inputs import Dataset, open_dataset
from dhub.storage.inputs.destination import refuse_overlaps
from dhub.storage.locations import absolute, redact
from dhub.storage.results import StoredResult
from dhub.storage.scratch import Scratch
from dhub.storage.stored_ids import StoredIds

_READING_MEMORY = 2**27
_NOT_TRUTH = "Exports are ground truth, and lists from min_recall are approximate."

log = logging.getLogger("dhub")


def _reopened(stored: StoredResult, role: str, given: Input, scratch: Scratch, corpus: Dataset | None) -> Dataset:
    known, options = stored.manifest["inputs"][role], given.options
    if "first_index" in known:
        options = replace(options, features=known["features"], first_index=known["first_index"])
    where: dict[str, Any] = {"scratch": scratch.fresh, "memory": _READING_MEMORY, "corpus": corpus}
    dataset = open_dataset(given.data, options=options, **given.vectors, **where)
    if (shape := dataset.source.shape) != (known["rows"], known["features"]):
        raise InputError(
            f"{role} is {shape[0]:,} × {shape[1]:,}, and the lists come from {known['rows']:,} × {known['features']:,}."
        )
    return dataset


def export_lists(
    stored: StoredResult,
    path: str | os.PathLike[str],
    metric: str | None,
    self_join: bool,
    X: object,
    queries: object,
    overwrite: bool,
) -> None:
    if stored.approximation:
        raise InputError(f"{_NOT_TRUTH} Read them from `indices` and `distances`, or search without min_recall.")
    exports.check(path, overwrite, metric, self_join)
    indices, distances, ids = stored.array("indices"), stored.array("distances"), StoredIds.of(stored)
    assert indices
    assert distances
    truth = exports.Truth(indices, distances, metric, ids, ids if self_join else StoredIds.of(stored, "query_ids"))
    if not exports.holds_vectors(path):
        if X is not None or queries is not None:
            raise InputError("Only an HDF5 export holds the vectors, so leave X and queries out.")
        exports.write(path, truth, overwrite)
        return
    if X is None or queries is None:
        raise InputError("ann-benchmarks' HDF5 form holds the vectors too. Pass them as X= and queries=.")
    rows, asked = Input.of(X), Input.of(queries)
    refuse_overlaps(absolute(path), (rows.data, asked.data))
    with contextlib.closing(Scratch(None)) as scratch:
        corpus = _reopened(stored, "X", rows, scratch, None)
        vectors = corpus.source, _reopened(stored, "queries", asked, scratch, corpus).source
        exports.write(path, replace(truth, vectors=vectors), overwrite)


def _prepare(run: Invocation) -> Callable[[Any], None] | None:
    job, path, out = run.job, run.flags["export"], run.options.out
    if path is None:
        if out is None:
            return lambda _: log.warning("The lists were not kept; add --out or --export to keep them.")
        if exports.is_export(out):
            log.warning(
                "Warning: --out writes a zarr folder, whatever its name. For a file of that form, use --export."
            )
        return None
    if job.parameters["min_recall"]:
        raise InputError(f"{_NOT_TRUTH} Keep them with --out, or leave --min-recall out.")
    run.check_apart("export")
    metric = None if job.parameters["reduction"] else job.parameters["metric"]
    exports.check(path, run.options.overwrite, metric, "queries" not in job.inputs)
    vectors = {role: job.inputs[role] for role in ("X", "queries")} if exports.holds_vectors(path) else {}

    def write(graph: Any) -> None:
        graph.export(path, overwrite=run.options.overwrite, **vectors)
        log.info("The lists are in %s.", redact(path))

    return write


EXPORT = Output([file_flag("--export", "Write the lists as .ivecs, .bin, .ibin, .hdf5, .npy or .parquet.")], _prepare)
