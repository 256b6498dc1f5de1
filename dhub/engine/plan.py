"""Choose a pass's threads, blocks and panels together: the fastest plan whose projection is within the budget.

Blocks are the units of work and of checkpoints, and stay fixed once a run has begun. All else is chosen anew,
so a run can resume under another budget.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace

from dhub.engine.budget import Resources
from dhub.engine.costs import PanelCost, Pass, PassPlan
from dhub.engine.grid import SHORTEST_PANEL, Blocks, Grid

#: Tasks per slot: enough that a kill loses little, unless they would be shorter or longer than these.
_TASKS_PER_SLOT, _SHORTEST, _LONGEST = 16, 4.0, 300.0
_WORTH_A_TASK = 0.02
#: Fewer rows than this do not repay reading the whole corpus.
_SHORTEST_SLICE = 2048
#: Of a task's memory, what its blocks' states may take; of a process's, what its cache may.
_STATE_SHARE, _CACHE_SHARE = 1 / 3, 0.7
_SUPER_BLOCKS = (2, 4, 8, 12, 16)


def task_count(seconds: float, slots: int) -> float:
    each = min(max(seconds / (slots * _TASKS_PER_SLOT), _SHORTEST), _LONGEST)
    return max(seconds / each, min(2 * slots, seconds / _WORTH_A_TASK), 1)


def split(count: int, parts: float, slots: int = 1) -> Blocks:
    """About `parts` blocks, rounded up so that no slot idles in the last round."""
    whole = math.ceil(parts)
    if whole > slots:
        whole += -whole % slots
    return Blocks(count, -(-count // min(whole, count)))


def with_room_for(resources: Resources, needed: float, purpose: str) -> Resources:
    """The same with only as many threads as can each hold `needed` bytes."""
    if needed > resources.pool_bytes:
        raise resources.too_small(needed, purpose, resources.pool_bytes)
    return replace(resources, threads=int(min(resources.threads, resources.pool_bytes // max(needed, 1))))


def _grid(work: Pass, slots: int, longest: float, widest: float = math.inf, super_block: int = 1) -> Grid:
    """Blocks of at most `longest` rows and `widest` columns."""
    (rows, columns), shape = (work.rows.count, work.columns.count), work.shape
    tasks, least = task_count(work.nanoseconds * 1e-9, slots), rows / max(int(min(longest, widest)), 1)
    if shape == "symmetric":
        parts = max(math.sqrt(2 * tasks - 1), least)
        # Two blocks would leave one task, of half the work, to run alone.
        blocks = split(rows, 3 if 1 < parts <= 2 and slots > 1 else parts, slots)
        return Grid(blocks, blocks, True, slots, super_block)
    if shape == "rows":
        parts = max(min(tasks, max(rows / _SHORTEST_SLICE, slots)), least)
        return Grid(split(rows, parts, slots), Blocks(columns, columns), False, slots)
    if shape == "columns":
        return Grid(Blocks(rows, rows), split(columns, max(tasks, columns / max(longest, 1)), slots), False, slots)
    # Rows share their partners, so the more of them are loaded together, the fewer distances there are.
    of_left = split(rows, max(1 if work.rows.partners else math.sqrt(tasks * rows / columns), least, 1), slots)
    of_right = split(columns, max(tasks / len(of_left), columns / widest, 1), max(slots // len(of_left), 1))
    return Grid(of_left, of_right, False, slots, super_block)


def _super_block_bytes(work: Pass, panel_cost: PanelCost, super_block: int, at_once: int) -> tuple[float, float]:
    """Per row of a row block and of a column block: the blocks that stay, and those that running tasks pass."""
    staying, passing = (work.cache_row_bytes(panel_cost, row_set) for row_set in (work.rows, work.columns))
    return super_block * math.ceil(at_once / super_block**2) * staying, (math.ceil(at_once / super_block) + 2) * passing


def _grids(work: Pass, panel_cost: PanelCost, resources: Resources, at_once: int) -> Iterator[Grid]:
    slots, pool = resources.processes * at_once, resources.pool_bytes
    longest = pool / at_once * _STATE_SHARE / (work.state_bytes * (2 if work.shape == "symmetric" else 1))
    yield _grid(work, slots, longest)
    if panel_cost.shareable and at_once > 1 and work.shape in ("symmetric", "blocks") and not work.rows.partners:
        for super_block in _SUPER_BLOCKS:
            widest = max(pool * _CACHE_SHARE / sum(_super_block_bytes(work, panel_cost, super_block, at_once)), 1)
            yield _grid(work, slots, longest * (1 - _CACHE_SHARE), widest, super_block)


def _cachings(plan: PassPlan) -> Iterator[PassPlan]:
    """The ways to share panels, from the one that reads least."""
    work, panel_cost, grid = plan.work, plan.panel_cost, plan.grid
    rows, columns = (row_set.count * work.cache_row_bytes(panel_cost, row_set) for row_set in (work.rows, work.columns))
    if panel_cost.shareable and not work.rows.partners and grid.super_block > 1:
        staying, passing = _super_block_bytes(work, panel_cost, grid.super_block, plan.at_once)
        yield replace(plan, cached=(True, True), cache_bytes=staying * grid.rows.step + passing * grid.columns.step)
    elif panel_cost.shareable and grid.tasks > 1:
        if len(grid.columns) > 1 and not work.rows.partners:
            yield replace(plan, cached=(True, True), cache_bytes=rows if grid.symmetric else rows + columns)
            if not grid.symmetric:
                yield replace(plan, cached=(True, False), cache_bytes=rows)
        if not grid.symmetric:
            yield replace(plan, cached=(False, True), cache_bytes=columns)
    yield plan


def _panellings(plan: PassPlan, pool_bytes: float) -> Iterator[PassPlan]:
    """For ever shorter right panels, the longest left one that fits."""
    most, right = plan.left_rows, plan.right_rows
    same = plan.grid.symmetric and all(plan.cached)

    def sized(left: int) -> PassPlan:
        return replace(plan, left_rows=left, right_rows=right)

    while True:
        least = min(right, most) if same or plan.grid.symmetric else min(SHORTEST_PANEL, most)
        if sized(least).process_bytes <= pool_bytes:
            lengths = range(least, (least if same else most) + 1)
            fitting = bisect_right(lengths, pool_bytes, key=lambda left: sized(left).process_bytes)
            yield sized(lengths[fitting - 1])
            if fitting == len(lengths):
                return
        if right <= SHORTEST_PANEL:
            return
        right = max(-(-right // 2), SHORTEST_PANEL)


def _outlines(work: Pass, resources: Resources, fixed: Grid | None) -> Iterator[PassPlan]:
    """Plans whose panels are whole blocks, from the one that is best where memory abounds."""
    at_once = resources.threads
    while at_once:
        for panel_cost in work.panel_costs:
            for grid in [fixed] if fixed else _grids(work, panel_cost, resources, at_once):
                lengths = grid.rows.step * work.left_weight, grid.columns.step
                left, right = (min(length, panel_cost.most_rows) for length in lengths)
                yield from _cachings(PassPlan(work, grid, panel_cost, at_once, left, right))
        at_once = at_once * 3 // 4


def plan(work: Pass, resources: Resources, fixed: Grid | None = None) -> PassPlan:
    """`fixed` are the blocks of a run that is being resumed."""
    pool, roomiest = resources.pool_bytes, next(_outlines(work, resources, fixed))
    if roomiest.process_bytes <= pool and (any(roomiest.cached) or roomiest.grid.tasks == 1):
        return roomiest
    outlines = list(_outlines(work, resources, fixed))
    if fitting := [each for outline in outlines for each in _panellings(outline, pool)]:
        return min(fitting, key=lambda each: each.seconds(resources.processes))
    shortest = (
        replace(each, left_rows=min(each.left_rows, SHORTEST_PANEL), right_rows=min(each.right_rows, SHORTEST_PANEL))
        for each in outlines
    )
    purpose = "each block of the run being resumed" if fixed else "a single task"
    raise resources.too_small(min(each.process_bytes for each in shortest), purpose, pool)
