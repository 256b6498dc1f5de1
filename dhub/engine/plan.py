"""Cut a pass into tasks.

Blocks are the units of work and of checkpoints, and stay fixed once a run has begun. A task reads its
blocks in panels that fit the present budget, so a run can resume under another.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from dhub.engine.budget import Resources

#: Tasks per slot: enough that a kill loses little, unless they would be shorter or longer than these.
_TASKS_PER_SLOT, _SHORTEST, _LONGEST = 16, 1.0, 300.0
_WORTH_A_TASK = 0.02
#: The most tasks per slot between two merges, which bounds the partial results in storage.
_WIDEST_WAVE = 16
#: Fewer rows than this do not repay reading the whole corpus.
_SHORTEST_STRIP = 2048
_STATE_SHARE = 1 / 3


@dataclass(frozen=True)
class Pass:
    """All pairs of `rows` × `columns`: each unordered pair once, all in blocks, or in strips of whole rows."""

    title: str
    rows: int
    columns: int
    shape: Literal["symmetric", "blocks", "strips"]
    pair_nanoseconds: float
    #: Memory per row of a block, for as long as its task runs.
    state_bytes: int
    #: Stored size of an input row, and of what is kept per row.
    read_bytes: int
    kept_bytes: int
    #: What symmetry costs a row, whose state is then built up once per block instead of once.
    refill_nanoseconds: float = 0

    @property
    def layout(self) -> str:
        """The shape, unless symmetry would cost more than the half of the pairs that it saves."""
        wasteful = self.shape == "symmetric" and self.refill_nanoseconds > self.columns * self.pair_nanoseconds / 2
        return "strips" if wasteful else self.shape

    @property
    def pairs(self) -> float:
        return self.rows * self.columns / (2 if self.layout == "symmetric" else 1)


@dataclass(frozen=True)
class Blocks:
    count: int
    step: int

    def __len__(self) -> int:
        return -(-self.count // self.step)

    def __getitem__(self, at: int) -> range:
        return range(self.count)[range(0, self.count, self.step)[at] :][: self.step]

    def __iter__(self) -> Iterator[range]:
        return (self[at] for at in range(len(self)))


@dataclass(frozen=True)
class Grid:
    rows: Blocks
    columns: Blocks
    symmetric: bool
    #: The slots that the waves were sized for.
    slots: int

    def waves(self) -> list[range]:
        """Ranges of offsets. They start short, since what one wave finds prunes the next."""
        last = len(self.rows) // 2 + 1 if self.symmetric else len(self.columns)
        waves, rounds = [range(0)], 1
        while (start := waves[-1].stop) < last:
            width = max(rounds * self.slots // len(self.rows), min(rounds, 4))
            waves.append(range(start, min(start + width, last)))
            rounds = min(2 * rounds, _WIDEST_WAVE)
        return waves[1:]

    def partner(self, block: int, offset: int) -> int | None:
        """The column block of a row block's task at an offset, if it has one."""
        if not self.symmetric:
            return offset
        repeated = 2 * offset == len(self.rows) and block >= offset
        return None if repeated else (block + offset) % len(self.rows)

    @property
    def tasks(self) -> int:
        count = len(self.rows)
        return count * (count + 1) // 2 if self.symmetric else count * len(self.columns)


def rows_that_fit(resources: Resources, available: float, row_bytes: float, fixed_bytes: float = 0) -> int:
    rows = int((available - fixed_bytes) // max(row_bytes, 1))
    if rows < 1:
        needed = (fixed_bytes + row_bytes) * resources.task_bytes / max(available, 1)
        raise resources.too_small(needed, "each task")
    return rows


def panels(block: range, most: int) -> list[range]:
    """Equal parts of at most `most` rows."""
    step = -(-len(block) // -(-len(block) // most))
    return [block[start : start + step] for start in range(0, len(block), step)]


def task_count(seconds: float, slots: int) -> float:
    each = min(max(seconds / (slots * _TASKS_PER_SLOT), _SHORTEST), _LONGEST)
    return max(seconds / each, min(2 * slots, seconds / _WORTH_A_TASK), 1)


def split(count: int, parts: float, slots: int = 1) -> Blocks:
    """About `parts` blocks, rounded up so that no slot idles in the last round."""
    whole = math.ceil(parts)
    if whole > slots:
        whole += -whole % slots
    return Blocks(count, -(-count // min(whole, count)))


def plan(work: Pass, resources: Resources) -> Grid:
    slots = resources.slots
    tasks = task_count(work.pairs * work.pair_nanoseconds * 1e-9, slots)
    sides = 2 if work.layout == "symmetric" else 1
    least = work.rows / rows_that_fit(resources, resources.task_bytes * _STATE_SHARE, sides * work.state_bytes)
    if work.layout == "symmetric":
        parts = max(math.sqrt(2 * tasks - 1), least)
        # Two blocks would leave one task, of half the work, to run alone.
        blocks = split(work.rows, 3 if 1 < parts <= 2 and slots > 1 else parts, slots)
        return Grid(blocks, blocks, True, slots)
    if work.layout == "strips":
        parts = max(min(tasks, max(work.rows / _SHORTEST_STRIP, slots)), least)
        return Grid(split(work.rows, parts, slots), Blocks(work.columns, work.columns), False, slots)
    rows = split(work.rows, max(math.sqrt(tasks * work.rows / work.columns), least, 1), slots)
    return Grid(rows, split(work.columns, max(tasks / len(rows), 1), max(slots // len(rows), 1)), False, slots)


def panel_bytes(work: Pass, grid: Grid, resources: Resources) -> float:
    """What a task has left for panels, beside its blocks' state."""
    state = grid.rows.step * work.state_bytes * (2 if grid.symmetric else 1)
    if state > 0.9 * resources.task_bytes:
        raise resources.too_small(state / 0.9, "each block of the run being resumed")
    return resources.task_bytes - state
