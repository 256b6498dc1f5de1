"""A job from its inputs to its stored result: check, resume or start, compute, publish."""

from __future__ import annotations

import contextlib
import logging
import os
import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

from dhub.engine.destination import Destination
from dhub.engine.job import Input, Job, vector_digest
from dhub.engine.opening import open_inputs, open_session, validate_inputs
from dhub.engine.options import RunOptions
from dhub.engine.runners.tasks import with_retries
from dhub.engine.session import Session
from dhub.engine.validation import Data, validate
from dhub.errors import InputError
from dhub.storage import files, results
from dhub.storage.checkpoints import DamagedCheckpointError
from dhub.storage.inputs import Dataset
from dhub.storage.inputs.destination import refuse_overlaps
from dhub.storage.locations import absolute, redact
from dhub.storage.locks import exclusive
from dhub.storage.results import StoredResult
from dhub.storage.scratch import Scratch, remove_abandoned
from dhub.version import __version__

log = logging.getLogger("dhub")


def _how_read(given: Input) -> dict[str, Any]:
    """For the result's provenance."""
    named = {given.arguments.get(what, what): value for what, value in given.vectors.items()}
    options = {name: redact(value) for name, value in named.items() if isinstance(value, str | os.PathLike)}
    options |= {name: value for name, value in asdict(given.options).items() if value not in (None, ())}
    stored = isinstance(given.data, str | os.PathLike)
    in_memory = [name for name, value in named.items() if value is not None and name not in options]
    return {"options": options, "in_memory": in_memory, "path": redact(given.data) if stored else None}


def _fingerprints(job: Job) -> list[list[object]] | None:
    """A cheap stand-in for the inputs' content, if they are all stored."""
    fingerprints = [given.stamp(role) for role, given in job.inputs.items()]
    return None if None in fingerprints else list(filter(None, fingerprints))


def _content(data: Data) -> list[str | None]:
    vectors = [data.labels, data.ids, *([] if data.groups is None else [data.groups])]
    of_texts = [] if data.texts is None else [f"texts {vector_digest(data.texts)}"]
    return [data.digest, *map(vector_digest, vectors), *of_texts]


def _ways(given: Input) -> list[object] | None:
    ways: list[object] = [given.options.join, given.options.first_index]
    return ways if given.lists and ways != [None, None] else None


def execute(job: Job, options: RunOptions) -> StoredResult:
    """Nothing at `out` changes until the inputs have passed their checks."""
    damaged: set[str] = set()
    while True:
        try:
            return _attempt(job, options, damaged)
        except DamagedCheckpointError as error:
            if not options.overwrite or (stage := error.args[1]) in damaged:
                raise
            log.warning("A checkpoint is damaged, so its pass starts again.")
            damaged.add(stage)


def _attempt(job: Job, options: RunOptions, damaged: set[str]) -> StoredResult:
    began = time.monotonic()
    asked = {"kind": job.kind, "parameters": job.parameters, "call": job.call}
    manifest = results.as_stored(asked | {"dhub_version": __version__})
    manifest["stamps"] = with_retries(partial(_fingerprints, job))
    if options.out is not None:
        output = Destination(absolute(options.out), options.overwrite)
        with_retries(partial(refuse_overlaps, output.url, job.reads))
        if stored := output.unchanged(manifest):
            return stored
    # In this order, so that scratch goes and the lock is released only once all tasks have stopped.
    with contextlib.ExitStack() as cleanup, open_session(options) as session:
        staged: list[str] = []
        datasets = open_inputs(job.inputs, session, partial(_stage, session, options, cleanup, staged))
        job.check(datasets)
        owner, confirm = None, None
        if options.out is None:
            owner = scratch = Scratch(options.scratch)
            output = Destination(scratch.url, False)
            cleanup.push(lambda failure, *_: scratch.close() if failure else None)
        # A new output is made only after validation, so that a refused input leaves nothing behind.
        elif with_retries(partial(files.exists, output.url)):
            confirm = cleanup.enter_context(exclusive(output.url))
        session.runner.require([output.url])
        data = validate_inputs(job.inputs, session, datasets)
        manifest["content"] = {role: _content(each) for role, each in data.items()}
        # These decide what lists and judgements mean, and leave no trace in the content.
        manifest["content"] |= {f"{role} read": ways for role, given in job.inputs.items() if (ways := _ways(given))}
        manifest["inputs"] = {role: each.summary | _how_read(job.inputs[role]) for role, each in datasets.items()}
        manifest["run"] = uuid.uuid4().hex[:12]
        if owner is None:
            confirm = confirm or cleanup.enter_context(exclusive(output.url))
            with_retries(confirm)
            if stored := output.finished(manifest):
                return stored
            manifest["run"], abandoned = output.begin(manifest | {"scratch": staged}, damaged)
            remove_abandoned(options.scratch, abandoned)
        session.keep_checkpoints_in(files.child(output.checkpoints, manifest["run"]), durable=owner is None)
        part = job.reuse(session, manifest) or job.compute(session, data)
        if confirm:
            with_retries(confirm)
        if manifest["stamps"] != with_retries(partial(_fingerprints, job)):
            _refuse_edited(session, datasets, data, output)
        for role, each in datasets.items():
            manifest["inputs"][role] |= {"joins": list(dict.fromkeys(each.joins))} if each.joins else {}
        manifest |= {"warnings": session.warnings, "seconds": round(time.monotonic() - began, 3)}
        return StoredResult(output.url, output.publish(manifest, part), owner)


def _refuse_edited(
    session: Session,
    datasets: Mapping[str, Dataset],
    data: Mapping[str, Data],
    output: Destination,
) -> None:
    """An input's files were touched during the run. If its values changed too, checkpoints mix old and new."""
    for role, dataset in datasets.items():
        if validate(session, role, dataset).digest != data[role].digest:
            output.drop_checkpoints()
            raise InputError(f"{dataset.source.name} changed during the run. Run it again once the data is final.")


def _stage(session: Session, options: RunOptions, cleanup: contextlib.ExitStack, staged: list[str]) -> str:
    folder = cleanup.enter_context(contextlib.closing(Scratch(options.scratch)))
    staged.append(folder.name)
    session.runner.require([folder.url])
    return folder.fresh()
