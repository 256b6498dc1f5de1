"""Open a job's session and its inputs."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from dhub.engine.budget import parse_memory
from dhub.engine.devices import Devices, wants_devices
from dhub.engine.job import Input
from dhub.engine.options import RunOptions
from dhub.engine.rounding import without_rounding
from dhub.engine.runners.choice import open_runner
from dhub.engine.runners.tasks import explained, with_retries
from dhub.engine.session import Session
from dhub.engine.validation import Data, validate
from dhub.storage.inputs import Dataset, open_dataset
from dhub.storage.inputs.checks import listed
from dhub.storage.inputs.destination import location_of
from dhub.storage.scratch import Scratch

log = logging.getLogger("dhub")


@contextlib.contextmanager
def open_session(options: RunOptions) -> Iterator[Session]:
    memory = None if options.memory is None else parse_memory(options.memory)
    on_devices = wants_devices(options.device)
    try:
        with open_runner(options.client, memory, options.whole_process, on_devices) as runner:
            if devices := Devices(runner) if on_devices else None:
                runner.resources = runner.measure()  # PyTorch and CUDA have taken their share
            yield Session(runner, options.progress, devices)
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
        if corpus := datasets[given.like] if given.like else None:
            given = _read_like(given, corpus)
        where: dict[str, Any] = {
            "scratch": partial(stage, role),
            "memory": session.resources.driver_bytes,
            "shared": session.runner.shared,
            "corpus": corpus,
            "usual_key": "neighbors" if given.lists else None,
            "arguments": given.arguments,
            "task_memory": session.resources.task_bytes,
        }
        datasets[role] = dataset = with_retries(
            partial(open_dataset, given.data, options=given.options, **given.vectors, **where)
        )
        log.info("%s", describe(dataset.summary))
        for message in dataset.warnings:
            session.warn(message)
    # Workers read a staged input from scratch, so they need not see where it came from.
    session.runner.require(filter(None, (location_of(inputs[role].data) for role in datasets.keys() - staged)))
    return datasets


def _read_like(given: Input, corpus: Dataset) -> Input:
    """A LIBSVM file does not state its width or first index, and a few queries may not reveal them."""
    if "first_index" not in corpus.summary or not isinstance(given.data, str | os.PathLike):
        return given
    settled = {"features": corpus.source.shape[1], "first_index": corpus.summary["first_index"]}
    return replace(given, options=replace(given.options, **settled))


def name_with_key(summary: Mapping[str, Any]) -> str:
    """Some formats have put the key into the name already."""
    name = summary["name"]
    return f"{name} [{summary['key']}]" if "key" in summary and not name.endswith(f"({summary['key']})") else name


def describe(summary: Mapping[str, Any]) -> str:
    kind = ("sparse " if summary["sparse"] else "") + summary["dtype"]
    left_out = f"; left out: {listed(summary['left_out'], most=20)}" if summary["left_out"] else ""
    shape = f"{summary['rows']:,} rows × {summary['features']:,} features"
    line = f"Read {name_with_key(summary)}: {shape}, {kind}{left_out}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)  # a terminal obeys control characters


@contextlib.contextmanager
def lasting_session(
    inputs: Mapping[str, Input], check: Callable[[Mapping[str, Dataset]], None], options: RunOptions
) -> Iterator[tuple[Session, dict[str, Data], Scratch]]:
    """For a lazy result: staged input and checkpoints stay for as long as the scratch folder is referenced."""
    with open_session(options) as session:
        folder = Scratch(options.scratch)
        session.keep_checkpoints_in(folder.fresh())
        datasets = open_inputs(inputs, session, folder.fresh)
        check(datasets)
        yield session, validate_inputs(inputs, session, datasets), folder


def validate_inputs(inputs: Mapping[str, Input], session: Session, datasets: Mapping[str, Dataset]) -> dict[str, Data]:
    data = {}
    for role, given in inputs.items():
        data[role] = validate(session, role, datasets[role], given.find_copies, given.hash_rows, given.lists)
        if given.needs_distances and given.is_precomputed:
            data[role] = without_rounding(data[role], square=given.like is None)
    return data
