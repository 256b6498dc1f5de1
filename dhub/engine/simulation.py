"""Play a plan through with the real schedule and caches, but no data: for dry runs and for studies of clusters."""

from __future__ import annotations

import heapq
import math
import random
from collections import deque
from dataclasses import dataclass
from functools import cache, partial
from itertools import count

from dhub.engine.cache import PanelCache
from dhub.engine.costs import PassPlan
from dhub.engine.grid import Cell, cut, walk
from dhub.engine.schedule import Merge, Schedule, Visit

_MERGE_NANOSECONDS_PER_BYTE = 4
#: So many tasks, or ten times as many panels, are played through in a fraction of a second.
_MOST_PLAYED = 4000


@dataclass
class Outcome:
    tasks: int = 0
    bytes_read: float = 0
    bytes_written: float = 0
    #: From the first task's start to the last one's end, and all visits' own times together.
    seconds: float = 0
    busy_seconds: float = 0


class _Reads:
    """What a visit reads. A cache is modelled by blocks, where the real one holds their panels."""

    def __init__(self, plan: PassPlan, outcome: Outcome) -> None:
        self._plan, self._outcome, self._row_sets = plan, outcome, (plan.work.rows, plan.work.columns)
        self._splits = [
            partial(cut, most=most, chunk_rows=1 if row_set.picked else row_set.chunk_rows)
            for row_set, most in zip(self._row_sets, (plan.left_rows, plan.right_rows), strict=True)
        ]
        self._of_block = cache(self._measure)

    def _measure(self, row_set: int, rows: range) -> tuple[int, float]:
        parts = self._splits[row_set](rows)
        return len(parts), sum(map(self._row_sets[row_set].read_bytes, parts))

    def _add(self, size: float) -> bool:
        self._outcome.bytes_read += size
        return True

    def visit(self, cell: Cell, cache: PanelCache) -> None:
        plan, work = self._plan, self._plan.work
        blocks = plan.grid.rows[cell[0]], plan.grid.columns[cell[1]]
        self._add(plan.grid.pairs(cell) * work.pair_read_bytes)
        if plan.grid.symmetric and cell[0] == cell[1] and not all(plan.cached):
            for left, rights in walk(*blocks, True, *self._splits):
                self._add(sum(map(work.rows.read_bytes, {left, *rights})))
            return
        times = 1
        for at, (row_set, rows) in enumerate(zip(self._row_sets, blocks, strict=True)):
            panels, size = self._of_block(at, rows)
            if plan.cached[at]:
                held = len(rows) * work.cache_row_bytes(plan.panel_cost, row_set)
                cache.get((0 if plan.grid.symmetric else at, rows), held, partial(self._add, size))
            else:
                self._add(size * times)
            times = panels


def traffic(plan: PassPlan, processes: int) -> Outcome:
    """A plan's tasks and bytes. Those of a large one come from the planner's formula, in place of playing it."""
    work, grid = plan.work, plan.grid
    lefts, rights = work.rows.count / plan.left_rows, work.columns.count / plan.right_rows
    on_diagonal = lefts * rights / len(grid.rows) if grid.symmetric and not all(plan.cached) else 0
    if grid.tasks + (lefts + rights + on_diagonal) / 10 <= _MOST_PLAYED:
        return simulate(plan, processes)
    read = work.pairs * work.pair_read_bytes
    for rows, row_set in zip(plan.loaded_rows(processes), (work.rows, work.columns), strict=True):
        read += grid.tasks * rows * row_set.read_bytes(range(row_set.count)) / row_set.points(row_set.count)
    # A block's later visits keep ever less, and each wave ends in a merge.
    visits = len(grid.columns)
    copies = 1 if plan.final else len(grid.waves()) + (1 + math.log(visits) if work.prunes else visits)
    rows = work.columns.count if work.shape == "columns" else work.rows.count
    return Outcome(grid.tasks, read, copies * rows * work.cost.kept)


def simulate(plan: PassPlan, processes: int, jitter: float = 0, queued: int = 1) -> Outcome:
    """A task's time varies by the share `jitter` (one deviation). A process is sent `queued` tasks per thread."""
    grid, kept, outcome, chance = plan.grid, plan.work.cost.kept, Outcome(), random.Random(0)
    schedule, reads, order = Schedule("", grid, plan.final), _Reads(plan, outcome), count()
    caches = [PanelCache(plan.cache_bytes) for _ in range(processes)]
    waiting, free = [deque[Visit | Merge]() for _ in caches], [plan.at_once] * processes
    running: list[tuple[float, int, int, Visit | Merge]] = []
    merged = [0] * len(grid.rows)
    pair_seconds = plan.work.pair_nanoseconds(plan.panel_cost, plan.left_rows) * 1e-9

    def start(place: int, step: Visit | Merge) -> None:
        factor = max(chance.gauss(1, jitter), 0.1)
        if isinstance(step, Visit):
            reads.visit(step.cell, caches[place])
            seconds = grid.pairs(step.cell) * pair_seconds * factor
            outcome.tasks, outcome.busy_seconds = outcome.tasks + 1, outcome.busy_seconds + seconds
            rows = sum(
                len(grid.rows[at]) / (1 + merged[at] if plan.work.prunes else 1) for at in grid.served_by(step.cell)
            )
        else:
            rows = len(grid.rows[step.block])
            seconds = (len(step.partials) + 2) * rows * kept * _MERGE_NANOSECONDS_PER_BYTE * 1e-9 * factor
        outcome.bytes_written += rows * kept
        heapq.heappush(running, (outcome.seconds + seconds, next(order), place, step))

    def fill(place: int) -> None:
        while free[place] and waiting[place]:
            free[place] -= 1
            start(place, waiting[place].popleft())

    # As in a runner, the processes with room in their windows take steps in turns.
    vacancies = deque(list(range(processes)) * plan.at_once * queued)
    while True:
        while vacancies and (step := schedule.take(str(vacancies[0]))):
            waiting[place := vacancies.popleft()].append(step)
            fill(place)
        if not running:
            return outcome
        outcome.seconds, _, place, step = heapq.heappop(running)
        free[place] += 1
        fill(place)
        vacancies.append(place)
        schedule.done(step)
        schedule.obsolete.clear()
        if isinstance(step, Merge):
            merged[step.block] += len(step.partials)
