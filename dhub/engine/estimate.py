"""What a job would cost, from running it on its first rows and planning its passes for all of them."""

from __future__ import annotations

import contextlib
import logging
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from dhub import defaults
from dhub.engine import plan
from dhub.engine.budget import Resources
from dhub.engine.costs import Pass, RowSetCost
from dhub.engine.destination import Destination
from dhub.engine.devices import wants_devices
from dhub.engine.job import Job
from dhub.engine.lazy_inputs import previewed
from dhub.engine.opening import open_inputs, open_session, validate_inputs
from dhub.engine.options import RunOptions
from dhub.engine.probing.forecast import ProbingCost
from dhub.engine.probing.traffic import usual_traffic
from dhub.engine.pruning import pilot
from dhub.engine.pruning.forecast import Forecast
from dhub.engine.runners.threads import ThreadRunner
from dhub.engine.session import Session
from dhub.engine.simulation import traffic
from dhub.engine.space import Space
from dhub.engine.validation import sample_of
from dhub.errors import InputError
from dhub.storage.inputs import Dataset
from dhub.storage.inputs.destination import refuse_overlaps
from dhub.storage.locations import absolute
from dhub.storage.results import as_stored
from dhub.storage.scratch import Scratch
from dhub.storage.subset import Subset

_FIRST_ROWS, _TRIAL_SECONDS = 1024, 0.5
#: For so long, a refusal of the first rows is put down to their being too few.
_RETRY_SECONDS = 2.0
#: So few picked rows are a probe, which does not grow with the input.
_PROBE_ROWS = 128


class _Trial(NamedTuple):
    #: On one thread here.
    seconds: float
    passes: list[Pass]
    pilots: list[RowSetCost]
    result_bytes: int
    orderable: dict[int, Space]
    reserved: list[tuple[int, float, str]]
    probable: dict[tuple[str, int, int], tuple[Space, int, float | None]]


def _head(dataset: Dataset, rows: int, square: bool) -> Dataset:
    picked, columns = (np.arange(min(rows, size)) for size in dataset.source.shape)
    vectors = dataset.labels, dataset.ids, dataset.groups, dataset.texts
    labels, ids, groups, texts = (None if vector is None else vector[:rows] for vector in vectors)
    head = Subset(dataset.source, picked, columns if square else None)
    head.chunk_rows = dataset.source.chunk_rows
    return replace(dataset, source=head, labels=labels, ids=ids, groups=groups, texts=texts)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    logging.disable(logging.INFO)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _trial(job: Job, datasets: Mapping[str, Dataset], counts: Mapping[str, int], resources: Resources) -> _Trial:
    runner = ThreadRunner(None, False)
    runner.resources = replace(resources, processes=1, threads=1)
    with contextlib.closing(Scratch("memory://dhub")) as folder, contextlib.closing(runner), _quiet():
        session = Session(runner, False)
        session.keep_checkpoints_in(folder.fresh())
        session.orderable = orderable = dict[int, Space]()
        session.probable = {}
        session.full_counts = {datasets[role].source.shape[0]: counts[role] for role in reversed(list(counts))}
        began = time.perf_counter()
        part = (job.trial or job.compute)(session, validate_inputs(job.inputs, session, datasets))
        size = sum(int(np.prod(array.shape)) * array.dtype.itemsize for array in part.arrays.values())
        passes = [each.work for each in session.plans]
        seconds = time.perf_counter() - began
        return _Trial(seconds, passes, session.pilots, size, orderable, session.reserved, session.probable)


def _cost(passes: list[Pass]) -> float:
    return sum(each.nanoseconds for each in passes)


def _might_order(
    work: Pass, space: Space | None, sample: Callable[[], np.ndarray], resources: Resources
) -> Forecast | None:
    """For a search that the pilot would look into. What it would then decide takes a read of all the rows."""
    if space is None or not pilot.could_pay(forecast := Forecast(work, space, resources)):
        return None
    return forecast if pilot.looks_promising(replace(space, sample=sample()), forecast.regions) else None


def _projected(work: Pass, resources: Resources, ordered: Forecast | None) -> dict[str, Any]:
    chosen = plan.plan(work, resources)
    outcome = traffic(chosen, resources.processes)
    if ordered:
        outcome.bytes_read += ordered.sorting_reads + ordered.spare_reads
        outcome.bytes_written += ordered.sorting_writes
    return {
        "title": work.title,
        "pairs": int(work.pairs),
        "tasks": outcome.tasks,
        "threads": resources.processes * chosen.at_once,
        "bytes_read": int(outcome.bytes_read),
        "bytes_written": int(outcome.bytes_written),
        "upper_bound": ordered is not None,
    }


def _probed(cost: ProbingCost, space: Space, resources: Resources) -> dict[str, Any]:
    outcome = usual_traffic(cost, space, resources)
    return {
        "title": cost.work.title,
        "pairs": int(cost.work.rows.count * (cost.centres + sum(cost.usual_widths) * cost.region_rows)),
        "tasks": outcome.tasks,
        "threads": resources.slots,
        "bytes_read": int(outcome.bytes_read),
        "bytes_written": int(outcome.bytes_written),
        "upper_bound": False,
    }


def _check_output(job: Job, options: RunOptions) -> None:
    if options.out is not None:
        refuse_overlaps(url := absolute(options.out), job.reads)
        asked = as_stored({"kind": job.kind, "parameters": job.parameters, "stamps": None})
        Destination(url, options.overwrite).unchanged(asked)


def _reserve(session: Session, job: Job, trial: _Trial, sizes: Mapping[str, int], counts: Mapping[str, int]) -> None:
    """What the trial set aside for its rows, for all of them. Those are one input's or two inputs'."""
    roles = [*combinations(counts, 2), *combinations(reversed(list(counts)), 1)]
    full = {sum(sizes[role] for role in some): sum(counts[role] for role in some) for some in roles}
    for rows, each, purpose in trial.reserved:
        whole = full.get(rows, rows)
        session.reserve_rows(min(whole, job.sample or whole), each, purpose)


def estimate(job: Job, options: RunOptions) -> dict[str, Any]:
    """It writes nothing, and refuses what the run would, but for faults in rows beyond those of its trials."""
    if wants_devices(options.device):
        logging.getLogger("dhub").warning("A dry run uses no card: its figures are those of the job on the CPU.")
        options = replace(options, device=None)
    _check_output(job, options)
    with open_session(options) as session:
        resources, datasets = session.resources, open_inputs(previewed(job.inputs), session, lambda: None)
        job.check(datasets)
        counts = {role: dataset.source.shape[0] for role, dataset in datasets.items()}
        rows, largest = _FIRST_ROWS + 2 * job.longest_list, max(counts.values(), default=0)
        trials: list[_Trial] = []
        deadline = time.perf_counter() + _RETRY_SECONDS
        while len(trials) < 3 or (trials[-1].seconds < _TRIAL_SECONDS and rows < 2 * largest):
            # The first trial also loads the kernels, so it is repeated. Each role gets a size of its own.
            sizes = {
                role: min(counts[role], rows + at if given.like else rows)
                for at, (role, given) in enumerate(job.inputs.items())
            }
            heads = {role: _head(datasets[role], sizes[role], each.is_precomputed) for role, each in job.inputs.items()}
            try:
                trials.append(_trial(job, heads, counts, resources))
            except InputError:
                if rows >= largest or time.perf_counter() > deadline:
                    raise
                rows *= 2
                continue
            _reserve(session, job, trials[-1], sizes, counts)
            if len(trials) > 1:
                rows *= 2
    return _extrapolate(job, trials[-2:], sizes, counts, datasets, resources)


def _extrapolate(
    job: Job,
    trials: list[_Trial],
    sizes: Mapping[str, int],
    counts: Mapping[str, int],
    datasets: Mapping[str, Dataset],
    resources: Resources,
) -> dict[str, Any]:
    (half_seconds, half_passes, *_), (seconds, passes, pilots, result_bytes, orderable, _, probable) = trials
    full = {sizes[role]: counts[role] for role in reversed(list(counts))}
    sample = job.sample
    growth = max(counts[role] / sizes[role] for role in counts) if counts else 1

    def grown(row_set: RowSetCost) -> RowSetCost:
        whole, partner_rows = (full.get(rows, rows) for rows in (row_set.whole, row_set.partner_rows))
        count = row_set.count * whole // row_set.whole
        if row_set.picked and sample and row_set.count == min(sample, row_set.whole):
            count = min(sample, whole)
        elif row_set.picked and row_set.count <= _PROBE_ROWS:
            count = row_set.count
        return replace(row_set, count=count, whole=whole, partner_rows=partner_rows)

    whole = [replace(work, rows=grown(work.rows), columns=grown(work.columns)) for work in passes]
    # Two sizes tell the time that grows with the rows from the time that grows with the pairs.
    excess = _cost(passes) - 2 * _cost(half_passes)
    paired = (seconds - 2 * half_seconds) * _cost(passes) / excess if excess > 0.2 * _cost(passes) else seconds
    paired = min(max(paired, seconds / 3), seconds)
    probed, asked = dict[int, tuple[ProbingCost, Space]](), None
    for at, (tried, work) in enumerate(zip(passes, whole, strict=True)):
        if found := probable.get((tried.title, tried.rows.count, tried.columns.count)):
            space, k, asked = found
            if (cost := ProbingCost(work, space.width, k, asked or defaults.USUAL_RECALL)).usually_pays:
                probed[at] = cost, space
    saved = sum(cost.work.nanoseconds - cost.usual for cost, _ in probed.values())
    exact, approximate = (
        paired * nanoseconds / max(_cost(passes), 1) + (seconds - paired) * growth
        for nanoseconds in (_cost(whole), _cost(whole) - saved)
    )
    stored = sum(counts[role] * dataset.source.row_bytes for role, dataset in datasets.items())
    stored += sum(int(row_set.read_bytes(range(row_set.count))) for row_set in map(grown, pilots))
    listed: list[dict[str, Any]] = [
        {
            "title": "Checking the input",
            "pairs": 0,
            "tasks": 2 * resources.slots * len(counts),
            "threads": resources.slots,
            "bytes_read": stored,
            "bytes_written": 0,
            "upper_bound": False,
        }
    ]
    sampled = cache(lambda: sample_of(next(iter(datasets.values())).source))
    for at, work in enumerate(whole):
        if asked and at in probed:
            listed.append(_probed(*probed[at], resources))
        else:
            listed.append(_projected(work, resources, _might_order(work, orderable.get(at), sampled, resources)))
    threads = max(listed, key=lambda each: each["pairs"])["threads"]
    return {
        "passes": listed,
        "tasks": sum(each["tasks"] for each in listed),
        "threads": threads,
        "memory_per_worker": resources.process_bytes,
        "bytes_read": sum(each["bytes_read"] for each in listed),
        "bytes_written": sum(each["bytes_written"] for each in listed) + int(result_bytes * growth),
        "upper_bound": any(each["upper_bound"] for each in listed),
        "estimated_seconds": (approximate if asked else exact) / threads,
        "min_recall": asked,
        "exact_seconds": exact / threads,
        "approximate_seconds": approximate / threads if probed else None,
        "calibration_rows": next(iter(sizes.values()), 0),
    }
