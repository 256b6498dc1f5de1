"""Open a job's session and its inputs."""

from __future__ import annotations

import contextlib
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from dhub.engine.budget import parse_memory
from dhub.engine.devices import Devices, wants_devices
from dhub.engine.doubts import check_values, dominant_column
from dhub.engine.job import Input
from dhub.engine.lazy_inputs import computed_together
from dhub.engine.options import RunOptions
from dhub.engine.rounding import without_rounding
from dhub.engine.runners.choice import open_runner
from dhub.engine.runners.tasks import explained, with_retries
from dhub.engine.session import Session
from dhub.engine.validation import Data, validate
from dhub.errors import InputError
from dhub.storage.inputs import Dataset, open_dataset
from dhub.storage.inputs.checks import listed
from dhub.storage.inputs.dataset import refuse_absent_columns
from dhub.storage.inputs.destination import location_of
from dhub.storage.inputs.options import PER_INPUT, ReadOptions
from dhub.storage.inputs.vectors import check_spelling
from dhub.storage.scratch import Scratch

log = logging.getLogger("dhub")

_READ_FLAG = re.compile(f"(?<![\\w-])--({'|'.join(PER_INPUT).replace('_', '-')})(?![\\w-])")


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


def open_inputs(inputs: Mapping[str, Input], session: Session, staging: Callable[[], str | None]) -> dict[str, Dataset]:
    """Each further input is joined to an earlier one, so that its rows and features stand in the same order."""
    datasets: dict[str, Dataset] = {}
    staged, first = set(), next(iter(inputs), "")

    def stage(role: str) -> str | None:
        staged.add(role)
        return staging()

    paths = {role: location_of(given.data) for role, given in inputs.items()}
    inputs = computed_together(inputs, staging, session.resources.driver_bytes)
    for role, given in inputs.items():
        beside = None
        if corpus := datasets[given.like] if given.like else None:
            given = _read_like(given, corpus)
        elif role != first:
            # Lists belong to the rows that were searched for, which are the first input's unless another is like it.
            beside = datasets[next((each for each in datasets if given.lists and inputs[each].like), first)]
            given = _with_idle_options(given, inputs[first].options, list(datasets.values()))
        where: dict[str, Any] = {
            "scratch": partial(stage, role),
            "memory": session.resources.driver_bytes,
            "shared": session.runner.shared,
            "task_memory": session.resources.task_bytes,
            "corpus": corpus,
            "beside": beside,
            "square": given.is_precomputed,
            "alone": len(inputs) == 1,
            "usual_key": "neighbors" if given.lists else None,
            "lists": given.lists,
            "has_ids": given.lists and role != first and datasets[first].ids is not None,
            "arguments": given.arguments,
            "offers": given.offers,
            "others": frozenset(filter(None, paths.values())) - {paths[role]},
        }
        with _own_flags(given):
            datasets[role] = dataset = with_retries(
                partial(open_dataset, given.data, options=given.options, **given.vectors, **where)
            )
        log.info("%s", describe(dataset.summary | {"joins": dataset.joins}))
        for message in dataset.warnings:
            session.warn(message)
    tables: dict[str, list[str]] = {}
    for each in (each for each in datasets.values() if each.columns is not None):
        tables.setdefault(each.source.name, []).extend(each.columns or ())  # two data frames have one name
    for given in inputs.values():
        refuse_absent_columns(given.options, tables or {datasets[first].source.name: None})
    if inputs:
        check_spelling([each.labels for each in datasets.values()], inputs[first].options)
    # Workers read a staged input from scratch, so they need not see where it came from.
    session.runner.require(filter(None, (paths[role] for role in datasets.keys() - staged)))
    return datasets


@contextlib.contextmanager
def _own_flags(given: Input) -> Iterator[None]:
    """Readers offer `--header`, and for the queries that is `--queries-header`."""
    try:
        yield
    except InputError as error:
        if given.prefix:
            error.args = (_READ_FLAG.sub(rf"--{given.prefix.replace('_', '-')}-\1", str(error)),)
        raise


def _with_idle_options(given: Input, options: ReadOptions, earlier: list[Dataset]) -> Input:
    """The plain options reach a further input too, where that cannot be meant for another."""
    own, has_table = given.options, any(each.columns is not None for each in earlier)
    changes: dict[str, Any] = {
        flag: (*getattr(own, flag), *(name for name in getattr(options, flag) if not (has_table and name.isdecimal())))
        for flag in ("drop", "keep")
    }
    if not any(each.summary["format"].startswith("csv") for each in earlier):
        changes |= {name: getattr(options, name) for name in ("header", "separator") if getattr(own, name) is None}
    return replace(given, options=replace(own, **changes))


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
    lines = [f"Read {name_with_key(summary)}: {shape}, {kind}{left_out}"]
    lines += [f"Joined {join}" for join in summary.get("joins", ())]
    # A terminal obeys control characters.
    return "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)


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
        data[role] = validate(session, role, datasets[role], given.find_copies, given.hash_rows)
        if not given.lists:
            with _own_flags(given):
                check_values(given, data[role])
        if len(data) == 1 and not given.lists:
            for message in dominant_column(given, datasets[role], data[role]):
                session.warn(message)
        if given.needs_distances and given.is_precomputed:
            data[role] = without_rounding(data[role], square=given.like is None)
    return data
