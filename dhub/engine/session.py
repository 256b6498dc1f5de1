"""What an analysis runs on: passes over pairs and scans of lists, whose results are checkpoints."""

from __future__ import annotations

import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from dask.utils import funcname

from dhub.arrays import Arrays
from dhub.engine import plan as planner
from dhub.engine.budget import Resources, size
from dhub.engine.cache import drop_cache
from dhub.engine.costs import Pass, PassPlan, RowSetCost
from dhub.engine.devices import Devices
from dhub.engine.grid import Blocks, Grid
from dhub.engine.panels import Loader, RowSet
from dhub.engine.passes import Tasks, describe
from dhub.engine.progress import Progress
from dhub.engine.runners.tasks import Runner, Task, in_order, with_retries
from dhub.engine.schedule import Merge, Schedule, Visit
from dhub.engine.space import Space
from dhub.errors import DhubWarning
from dhub.folds.base import BlockFold
from dhub.folds.panel import Meeting
from dhub.storage.checkpoints import Checkpoints, CheckpointTable, Field
from dhub.storage.files import entries
from dhub.storage.inputs import ArraySource
from dhub.storage.source import Source

#: An entry of a list, with the sorted copies, masks and indices that NumPy makes of it.
_ENTRY_BYTES = 100
_T = TypeVar("_T")


def stage_name(kind: str, *what: object) -> str:
    """A name for checkpoints, from everything that sets this stage apart within one job."""
    return f"{kind}-{hashlib.sha256(repr(what).encode()).hexdigest()[:12]}"


def reading_bytes(chunked: Iterable[Source] = (), whole: Iterable[Source] = ()) -> int:
    """What a task holds to pick rows from a result's `chunked` arrays, one at a time, and to read others `whole`."""
    chunk = max((source.chunk_rows * source.row_bytes for source in chunked), default=0)
    return 3 * (chunk + sum(source.shape[0] * source.row_bytes for source in whole))


def _save(checkpoints: Checkpoints, name: str, compute: Callable[[range], Arrays], rows: range) -> None:
    checkpoints.save(name, compute(rows))


class Session:
    checkpoints: Checkpoints

    def __init__(self, runner: Runner, show_progress: bool | None, devices: Devices | None = None) -> None:
        self.runner, self.resources, self._show_progress = runner, runner.resources, show_progress
        self.devices, self._titles = devices, Counter[str]()
        self.warnings: list[str] = []
        #: What has run so far, for a dry run to scale up.
        self.plans: list[PassPlan] = []
        self.pilots: list[RowSetCost] = []
        self.reserved: list[tuple[int, float, str]] = []
        self.bytes_read = 0
        self.saved: set[str] = set()
        #: Only in a dry run, whose searches meet all pairs: those that might skip some, by their place in `plans`.
        self.orderable: dict[int, Space] | None = None
        #: Only in a dry run: the searches that `min_recall` serves, by title and numbers of rows and columns,
        #: with their space, the length of their lists, and the recall that was asked for.
        self.probable: dict[tuple[str, int, int], tuple[Space, int, float | None]] | None = None
        #: Only in a dry run: the rows of each input, by the number of its first rows that the trial has.
        self.full_counts: dict[int, int] = {}

    def whole_rows(self, rows: int) -> int:
        """How many rows an input has in truth, for choices that a dry run's trial must make as the run would."""
        return self.full_counts.get(rows, rows)

    def keep_checkpoints_in(self, url: str, durable: bool = False) -> None:
        self.checkpoints = Checkpoints(url, durable or self.runner.shared)
        with_retries(self.checkpoints.create)
        self.runner.require([url])
        self.saved = with_retries(partial(entries, url))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            warnings.warn(message, DhubWarning, stacklevel=2)

    def progress(self, title: str, total: float) -> Progress:
        return Progress(title, total, self._show_progress)

    def _task_name(self, title: str) -> str:
        """What Dask's dashboard calls a pass's tasks. Passes with the same title are numbered."""
        self._titles[title] += 1
        return title if self._titles[title] == 1 else f"{title} #{self._titles[title]}"

    def run(
        self, name: str, title: str, fold: BlockFold, space: Space | Sequence[Space], rows: RowSet, columns: RowSet
    ) -> CheckpointTable:
        """Fold all pairs of `rows` and `columns`. Give one row set twice for a self-join.

        `name` sets the pass apart within its job. Every task is a checkpoint, so a resumed pass repeats only those
        that were cut off. With several spaces, each row set has `images` for all but the first.
        """
        spaces = [space] if isinstance(space, Space) else list(space)
        left, right = self.stored(name, rows, columns)
        work = describe(title, fold, spaces, left, right)
        if self.devices:
            work, fold = self.devices.adopt(work, fold, spaces[0], self.resources.slots)
        plan = self.plan(name, work)
        tasks = Tasks(os.urandom(8).hex(), plan, fold, spaces, (left, right), self.checkpoints)
        return self.perform(name, plan, tasks.token, tasks.perform)

    def stored(self, name: str, rows: RowSet, columns: RowSet) -> tuple[RowSet, RowSet]:
        """The same row sets, with their arrays in storage."""
        left = rows.stored(lambda role, values: self.store(f"{name}.rows-{role}", values))
        if rows is columns:
            return left, left
        return left, columns.stored(lambda role, values: self.store(f"{name}.columns-{role}", values))

    def perform(self, name: str, plan: PassPlan, token: str, do: Callable[[Visit | Merge], int]) -> CheckpointTable:
        """Run the steps that are missing. `do` saves a step's result under its name, and gives the bytes it read."""
        title, grid = plan.work.title, plan.grid
        schedule, before = Schedule(name, grid, plan.final, self.saved), self.bytes_read

        def take(place: str) -> Task | None:
            step = schedule.take(place)
            bar.advance(schedule.resumed, resumed=True)
            schedule.resumed = 0
            return Task(partial(do, step), tag=step) if step else None

        def receive(task: Task, bytes_read: int | None) -> None:
            self.saved.add(task.tag.name)
            self.bytes_read += bytes_read or 0
            schedule.done(task.tag)
            bar.advance(grid.pairs(task.tag.cell) if isinstance(task.tag, Visit) else 0)
            if len(schedule.obsolete) >= grid.slots:
                self.discard(schedule.obsolete)
                schedule.obsolete.clear()

        with self.progress(title, grid.rows.count * grid.columns.count / (2 if grid.symmetric else 1)) as bar:
            try:
                self.runner.run(take, receive, plan.at_once, self._task_name(title))
            finally:
                if plan.cache_bytes:
                    self.runner.everywhere(partial(drop_cache, token))
            bar.remark = f"{size(self.bytes_read - before)} read"
        self.discard(schedule.obsolete)
        blocks = grid.columns if plan.work.shape == "columns" else grid.rows
        return CheckpointTable(self.checkpoints, schedule.results, blocks.count, blocks.step)

    def plan(self, name: str, work: Pass) -> PassPlan:
        """A pass's blocks are remembered, since its checkpoints depend on them."""
        fixed = None
        if f"{name}.plan" in self.saved:
            rows, columns, symmetric, slots, super_block = self.load(f"{name}.plan")["grid"].tolist()
            fixed = Grid(
                Blocks(work.rows.count, rows), Blocks(work.columns.count, columns), bool(symmetric), slots, super_block
            )
        plan = planner.plan(work, self.resources, fixed)
        if not fixed:
            grid = plan.grid
            self._save(
                f"{name}.plan",
                {"grid": np.array([grid.rows.step, grid.columns.step, grid.symmetric, grid.slots, grid.super_block])},
            )
        self.plans.append(plan)
        return plan

    def meeting(self, spaces: Sequence[Space], few: RowSet) -> Meeting:
        """A few picked rows meeting themselves, in this process: for a pilot that decides how a pass should run."""
        loader, rows = Loader(spaces), range(few.count)
        few = few.stored(lambda _, values: ArraySource(values.reshape(len(values), -1)))
        panel = with_retries(partial(loader.load, few, rows, rows))
        meeting = with_retries(partial(loader.meeting, panel, panel))
        self.pilots.append(few.cost(spaces))
        self.bytes_read += loader.bytes_read
        return meeting

    def spans(self, shape: tuple[int, int], fixed_bytes: int = 0) -> Blocks:
        """The rows of an array of this shape, such as neighbour lists, in parts that a task can work on with NumPy."""
        resources, row_bytes = self._for_spans(shape, fixed_bytes)
        most = (resources.task_bytes - fixed_bytes) // row_bytes
        return planner.split(
            shape[0], max(shape[0] / most, planner.task_count(shape[0] * shape[1] * 1e-7, resources.slots) / 2)
        )

    def _for_spans(self, shape: tuple[int, int], fixed_bytes: int) -> tuple[Resources, int]:
        row_bytes = (shape[1] + 1) * _ENTRY_BYTES
        needed = fixed_bytes + max(fixed_bytes // 4, row_bytes)
        return planner.with_room_for(self.resources, needed, "a task over the lists"), row_bytes

    def scan(
        self,
        shape: tuple[int, int],
        call: Callable[[range], _T],
        fixed_bytes: int = 0,
        receive: Callable[[_T], None] | None = None,
        whole: Iterable[Source] = (),
    ) -> list[_T]:
        """`call(rows)` for each of the `spans`, without checkpoints. Small results come back in order; `receive`
        takes large ones as they come. `fixed_bytes` are what each call holds whatever its rows,
        beside the sources that it reads `whole`.
        """
        fixed_bytes += reading_bytes(whole=whole)
        calls = [partial(call, rows) for rows in self.spans(shape, fixed_bytes)]
        title = "Scan: " + funcname(call).strip("_").replace("_", " ")
        return self.each(title, calls, self._for_spans(shape, fixed_bytes)[0], receive)

    def each(
        self,
        title: str,
        calls: Sequence[Callable[[], _T]],
        resources: Resources,
        receive: Callable[[_T], None] | None = None,
    ) -> list[_T]:
        """What the calls give, in order, unless `receive` takes it. Each may hold `resources.task_bytes`."""
        found: dict[int, _T] = {}
        keep = (lambda _, result: receive(result)) if receive else found.__setitem__
        self.gather(title, (Task(call, tag=at) for at, call in enumerate(calls)), keep, resources=resources)
        return [found[at] for at in sorted(found)]

    def make(
        self,
        title: str,
        savers: Mapping[str, tuple[Callable[[], None], float]],
        resources: Resources,
        bar: Progress | None = None,
    ) -> None:
        """For each checkpoint that is missing, run the call that saves it. Each call has a weight for the bar."""
        if bar:
            bar.advance(sum(weight for name, (_, weight) in savers.items() if name in self.saved), resumed=True)
        tasks = [Task(*saver, name) for name, saver in savers.items() if name not in self.saved]
        self.gather(self._task_name(title), tasks, lambda name, _: self.saved.add(name), bar, resources)

    def blocks(self, name: str, shape: tuple[int, int], fixed_bytes: int = 0) -> Blocks:
        """The `spans` of the table with this name, which stay as they are when it is resumed."""
        plan = self.remember(f"{name}.plan", lambda: {"step": np.array(self.spans(shape, fixed_bytes).step)})
        return Blocks(shape[0], int(plan["step"]))

    def table(
        self, name: str, title: str, shape: tuple[int, int], compute: Callable[[range], Arrays], fixed_bytes: int = 0
    ) -> CheckpointTable:
        """Per-row arrays from `compute(rows)` for each of the `spans`, as checkpoints."""
        blocks = self.blocks(name, shape, fixed_bytes)
        names = [f"{name}.{at}" for at in range(len(blocks))]
        resources = self._for_spans((1, blocks.step * (shape[1] + 1) - 1), fixed_bytes)[0]
        savers = {
            each: (partial(_save, self.checkpoints, each, compute, block), len(block))
            for each, block in zip(names, blocks, strict=True)
        }
        with self.progress(title, blocks.count) as bar:
            self.make(title, savers, resources, bar)
        return CheckpointTable(self.checkpoints, names, blocks.count, blocks.step)

    def finished(self, name: str, rows: int) -> CheckpointTable | None:
        """The `table` with this name, if all of it is there, so that what it was made from may be gone."""
        if f"{name}.plan" not in self.saved:
            return None
        blocks = self.blocks(name, (rows, 1))
        names = [f"{name}.{at}" for at in range(len(blocks))]
        return CheckpointTable(self.checkpoints, names, rows, blocks.step) if self.saved.issuperset(names) else None

    def gather(
        self,
        title: str,
        tasks: Iterable[Task],
        receive: Callable[[Any, Any], None],
        bar: Progress | None = None,
        resources: Resources | None = None,
    ) -> None:
        """Call `receive(tag, result)` for each task, in any order. Each may hold `resources.task_bytes`."""

        def finished(task: Task, result: object) -> None:
            receive(task.tag, result)
            if bar is not None:
                bar.advance(task.weight)

        self.runner.run(in_order(tasks), finished, (resources or self.resources).tasks_at_once, title)

    def load(self, name: str, prefix: str = "") -> Arrays:
        return with_retries(partial(self.checkpoints.load, name, prefix))

    def remember(self, name: str, make: Callable[[], Arrays]) -> Arrays:
        """What `make` gave the first time that this job asked, in this run or an earlier one."""
        if name in self.saved:
            return self.load(name)
        self._save(name, arrays := make())
        return arrays

    def store(self, name: str, values: np.ndarray) -> Field:
        """An array with an entry per row, as a source that tasks read in parts."""
        if name not in self.saved:
            self._save(name, {"values": values})
        table = CheckpointTable(self.checkpoints, [name], len(values), len(values))
        return Field(table, "values", values[:1].size, values.dtype)

    def _save(self, name: str, arrays: Arrays) -> None:
        with_retries(partial(self.checkpoints.save, name, arrays))
        self.saved.add(name)

    def discard(self, names: Iterable[str]) -> None:
        present = self.saved.intersection(names)
        with_retries(partial(self.checkpoints.discard, present))
        self.saved -= present

    def discard_stages(self, name: str, kept: Iterable[str] = ()) -> None:
        """All checkpoints under this name, but for some."""
        self.discard({each for each in self.saved if each.startswith(f"{name}.")}.difference(kept))

    def reserve(self, size: float, purpose: str) -> None:
        """Refuse unless the calling process has room for so many bytes between passes."""
        if size > self.resources.driver_bytes:
            raise self.resources.too_small(size, purpose, self.resources.driver_bytes)

    def reserve_rows(self, rows: int, each: float, purpose: str) -> None:
        """The same for so many bytes per row, which a dry run scales up. `purpose` has a field for the rows."""
        self.reserved.append((rows, each, purpose))
        self.reserve(rows * each, purpose.format(rows))
