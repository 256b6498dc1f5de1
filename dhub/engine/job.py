"""A job from its inputs to its stored result: open, check, resume or start, compute, publish."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import re
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from dhub.engine.budget import parse_memory
from dhub.engine.session import Runner, Session
from dhub.engine.survey import Data, survey
from dhub.engine.tasks import explained, with_retries
from dhub.engine.threads import ThreadRunner
from dhub.errors import DhubError, InputError, OutputError
from dhub.storage import blobs, results
from dhub.storage.blobs import Scratch
from dhub.storage.inputs import Dataset, ReadOptions, files, open_dataset, stamp
from dhub.storage.inputs.destination import location_of, refuse_overlap
from dhub.storage.locations import absolute, redact
from dhub.storage.locks import exclusive
from dhub.storage.results import Manifest, Part, StoredResult
from dhub.version import __version__

Location = str | os.PathLike[str]
log = logging.getLogger("dhub")


@dataclass(frozen=True)
class Input:
    data: Any
    options: ReadOptions = field(default_factory=ReadOptions)
    labels: Any = None
    ids: Any = None
    #: What the user calls `labels`: weights travel the same way.
    labels_name: str = "labels"


@dataclass(frozen=True)
class Job:
    kind: str
    #: With the inputs' content, these determine the result.
    parameters: dict[str, Any]
    inputs: dict[str, Input]
    #: Refuses inputs by their shapes, before any pass.
    check: Callable[[Mapping[str, Dataset]], None]
    compute: Callable[[Session, Mapping[str, Data]], Part]
    find_copies: bool = False


@dataclass(frozen=True)
class Settings:
    """How a job runs. None of these changes its result."""

    out: Location | None = None
    overwrite: bool = False
    scratch: Location | None = None
    memory: str | float | None = None
    client: Any = None
    progress: bool | None = None
    #: Whether `memory` bounds the whole process, as on the command line, or what the call adds to it.
    whole_process: bool = False


def _runner(settings: Settings) -> Runner:
    memory, client = None if settings.memory is None else parse_memory(settings.memory), settings.client
    if client is None and "distributed" in sys.modules:
        with contextlib.suppress(ValueError):
            client = sys.modules["distributed"].default_client()
    if client is None:
        return ThreadRunner(memory, settings.whole_process)
    from dhub.engine.cluster import ClusterRunner

    return ClusterRunner(client, memory, settings.whole_process)


@contextlib.contextmanager
def open_session(settings: Settings) -> Iterator[Session]:
    try:
        with contextlib.closing(_runner(settings)) as runner:
            yield Session(runner, settings.progress)
    except Exception as error:
        if (clear := explained(error)) is error:
            raise
        raise clear from None


def open_inputs(inputs: Mapping[str, Input], session: Session, staging: Callable[[], str]) -> dict[str, Dataset]:
    datasets: dict[str, Dataset] = {}
    staged = set()

    def stage(role: str) -> str:
        staged.add(role)
        return staging()

    for role, given in inputs.items():
        if corpus := datasets["X"] if role in ("queries", "reference") else None:
            given = _read_like(given, corpus)
        vectors = {"labels": given.labels, "ids": given.ids}
        where: dict[str, Any] = {
            "scratch": partial(stage, role),
            "memory": session.resources.driver_bytes,
            "shared": session.runner.shared,
            "corpus": corpus,
            "task_memory": session.resources.task_bytes,
        }
        try:
            datasets[role] = dataset = with_retries(
                partial(open_dataset, given.data, options=given.options, **vectors, **where)
            )
        except DhubError as error:
            error.args = (re.sub(r"(?<=[ -])labels\b", given.labels_name, str(error)).replace("--query_", "--query-"),)
            raise
        log.info("%s", describe(dataset.summary))
    # Workers read a staged input from scratch, so they need not see where it came from.
    session.runner.require(filter(None, (location_of(inputs[role].data) for role in datasets.keys() - staged)))
    return datasets


def _read_like(given: Input, corpus: Dataset) -> Input:
    """A LIBSVM file does not state its width or first index, and a few queries may not reveal them."""
    if "first_index" not in corpus.summary or not isinstance(given.data, str | os.PathLike):
        return given
    settled = {"features": corpus.source.shape[1], "first_index": corpus.summary["first_index"]}
    return replace(given, options=replace(given.options, **settled))


def describe(summary: Mapping[str, Any]) -> str:
    key = f" [{summary['key']}]" if "key" in summary else ""
    kind = ("sparse " if summary["sparse"] else "") + summary["dtype"]
    left_out = f"; left out: {', '.join(map(str, summary['left_out']))}" if summary["left_out"] else ""
    return f"Read {summary['name']}{key}: {summary['rows']:,} rows × {summary['features']:,} features, {kind}{left_out}"


@contextlib.contextmanager
def lasting_session(
    inputs: Mapping[str, Input], check: Callable[[Mapping[str, Dataset]], None], settings: Settings
) -> Iterator[tuple[Session, dict[str, Data], Scratch]]:
    """For a lazy result: staged input and checkpoints stay for as long as the scratch folder is referenced."""
    with open_session(settings) as session:
        folder = Scratch(settings.scratch)
        session.keep_checkpoints_in(folder.fresh())
        datasets = open_inputs(inputs, session, folder.fresh)
        check(datasets)
        yield session, {role: survey(session, role, each, False) for role, each in datasets.items()}, folder


def survey_inputs(job: Job, session: Session, datasets: Mapping[str, Dataset]) -> dict[str, Data]:
    return {role: survey(session, role, dataset, job.find_copies and role == "X") for role, dataset in datasets.items()}


def _how_read(given: Input) -> dict[str, Any]:
    """What a command needs to read the input again."""
    named = {given.labels_name: given.labels, "ids": given.ids}
    options = {name: redact(value) for name, value in named.items() if isinstance(value, str | os.PathLike)}
    options |= {name: value for name, value in asdict(given.options).items() if value not in (None, ())}
    stored = isinstance(given.data, str | os.PathLike)
    in_memory = [name for name, value in named.items() if value is not None and name not in options]
    return {"options": options, "in_memory": in_memory, "path": redact(given.data) if stored else None}


def _stamps(job: Job) -> list[Any] | None:
    """A cheap stand-in for the inputs' content, if they are all stored."""
    stamps = []
    for role, given in job.inputs.items():
        parts = [value is None or stamp(value) for value in (given.data, given.labels, given.ids)]
        if None in parts:
            return None
        stamps.append([role, repr(given.options), *parts])
    return stamps


def vector_digest(values: np.ndarray | None) -> str | None:
    if values is None:
        return None
    raw = repr(values.tolist()).encode() if values.dtype == object else np.ascontiguousarray(values).data
    return hashlib.sha256(raw).hexdigest()[:32]


def _content(data: Data) -> list[str | None]:
    return [data.digest, vector_digest(data.labels), vector_digest(data.ids)]


def _difference(old: Manifest, new: Manifest) -> str | None:
    """How the stored job differs from this one, as far as `new` is known."""
    if old["kind"] != new["kind"]:
        return f"it is a {old['kind']} result"
    for name, value in new["parameters"].items():
        if old["parameters"].get(name) != value:
            return f"it was computed with {name}={old['parameters'].get(name)!r}, not {value!r}"
    for role in [*old["content"], *new["content"]] if "content" in new else ():
        if old["content"].get(role) != new["content"].get(role):
            return f"the content of {role} has changed since"
    if not old["complete"] and old["dhub_version"] != __version__:
        return f"dhub {old['dhub_version']} left it unfinished"
    return None


class _Output:
    """What may be reused of the store at `out`."""

    def __init__(self, url: str, overwrite: bool) -> None:
        self.url, self._overwrite = url, overwrite

    def matching(self, manifest: Manifest) -> Manifest | None:
        old = with_retries(partial(results.check_output, self.url, self._overwrite))
        if old is None or (difference := _difference(old, manifest)) is None:
            return old
        self._refuse(f"{redact(self.url)} holds another result: {difference}.")
        return None

    def intact(self, manifest: Manifest | None) -> StoredResult | None:
        if manifest is None or not manifest["complete"]:
            return None
        stored = StoredResult(self.url, manifest)
        try:
            with_retries(stored.verify)
        except InputError as error:
            self._refuse(str(error))
            return None
        log.info("%s already holds this result.", redact(self.url))
        return stored

    def unchanged(self, manifest: Manifest) -> StoredResult | None:
        """The finished result, if the inputs' stamps vouch for it and its run left nothing to tidy."""
        old = self.matching(manifest)
        if not (old and manifest["stamps"] and old["stamps"] == manifest["stamps"]):
            return None
        return None if results.CHECKPOINTS in with_retries(partial(blobs.entries, self.url)) else self.intact(old)

    def _refuse(self, reason: str) -> None:
        if not self._overwrite:
            raise OutputError(f"{reason} Pass --overwrite (overwrite=True) to replace it, or choose another output.")


def execute(job: Job, settings: Settings) -> StoredResult:
    """Nothing at `out` changes until the inputs have passed their checks."""
    began = time.monotonic()
    manifest = results.as_stored({"kind": job.kind, "parameters": job.parameters, "dhub_version": __version__})
    manifest["stamps"] = with_retries(partial(_stamps, job))
    output = None if settings.out is None else _Output(absolute(settings.out), settings.overwrite)
    if output:
        for given in job.inputs.values():
            for source in filter(None, map(location_of, (given.data, given.labels, given.ids))):
                with_retries(partial(refuse_overlap, output.url, source))
        if stored := output.unchanged(manifest):
            return stored
    # In this order, so that scratch goes and the lock is released only once all tasks have stopped.
    with contextlib.ExitStack() as cleanup, open_session(settings) as session:
        datasets = open_inputs(job.inputs, session, _staging(session, settings, cleanup))
        job.check(datasets)
        owner, confirm = None, None
        if output:
            url = output.url
            # A new output is made only after the survey, so that a refused input leaves nothing behind.
            if with_retries(partial(files.exists, url)):
                confirm = cleanup.enter_context(exclusive(url))
        else:
            owner = scratch = Scratch(settings.scratch)
            url = scratch.url
            cleanup.push(lambda failure, *_: scratch.close() if failure else None)
        session.runner.require([url])
        data = survey_inputs(job, session, datasets)
        manifest["content"] = {role: _content(each) for role, each in data.items()}
        manifest["inputs"] = {role: dataset.summary | _how_read(job.inputs[role]) for role, dataset in datasets.items()}
        # Workers of a killed job may still write. Each fresh start has a folder of its own, out of their reach.
        manifest["run"], checkpoints = uuid.uuid4().hex[:12], files.child(url, results.CHECKPOINTS)
        if output:
            confirm = confirm or cleanup.enter_context(exclusive(url))
            with_retries(confirm)
            old = output.matching(manifest)
            if stored := output.intact(old):
                with_retries(partial(blobs.remove, checkpoints))
                return stored
            if old is None or old["complete"]:
                with_retries(partial(results.start_afresh, url, manifest))
            else:
                manifest["run"] = old["run"]
                log.info("Resuming from the checkpoints in %s.", redact(url))
        session.keep_checkpoints_in(files.child(checkpoints, manifest["run"]), durable=output is not None)
        part = job.compute(session, data)
        if confirm:
            with_retries(confirm)
        if manifest["stamps"] != with_retries(partial(_stamps, job)):
            _refuse_edited(session, datasets, data, checkpoints)
        manifest |= {"warnings": session.warnings, "seconds": round(time.monotonic() - began, 3)}
        manifest = with_retries(partial(results.publish, url, manifest, part))
        with_retries(partial(blobs.remove, checkpoints))
        return StoredResult(url, manifest, owner)


def _refuse_edited(
    session: Session, datasets: Mapping[str, Dataset], data: Mapping[str, Data], checkpoints: str
) -> None:
    """An input's files were touched during the run. If its values changed too, checkpoints mix old and new."""
    for role, dataset in datasets.items():
        if survey(session, role, dataset, False).digest != data[role].digest:
            with_retries(partial(blobs.remove, checkpoints))
            raise InputError(f"{dataset.source.name} changed during the run. Run it again once the data is final.")


def _staging(session: Session, settings: Settings, cleanup: contextlib.ExitStack) -> Callable[[], str]:
    def fresh() -> str:
        folder = cleanup.enter_context(contextlib.closing(Scratch(settings.scratch)))
        session.runner.require([folder.url])
        return folder.fresh()

    return fresh
