"""A pass as the planner sees it, in numbers alone, and the one formula each for its memory, reads and time."""

from __future__ import annotations

import math
from dataclasses import dataclass

from dhub.engine.grid import Grid
from dhub.folds.base import FoldCost, Layout
from dhub.storage.source import SPAN_BYTES

#: Writing a task's result and reading it back, per task and per byte.
_TASK_NANOSECONDS, _BYTE_NANOSECONDS = 3e6, 1.0
#: The Python that sets up a meeting of two panels, which a process's threads cannot do at once.
_SERIAL_NANOSECONDS = 5e5
#: They also share one disk or network link.
_LINK_NANOSECONDS_PER_BYTE = 0.25


@dataclass(frozen=True)
class RowSetCost:
    """One row set of a pass."""

    count: int
    #: The rows of its source, and whether the row set consists of some picked ones.
    whole: int
    picked: bool
    stored_bytes: float
    chunk_rows: int = 1
    #: Per row: its statistics and attached values.
    extra_bytes: float = 0
    #: Rows of a source that are loaded with each row, how many that source has, and whether it is the row set's own.
    partners: int = 0
    partner_rows: int = 0
    partners_are_own: bool = False

    def points(self, rows: float) -> float:
        """How many points a panel of so many rows holds at most."""
        return min(rows * (1 + self.partners), self.partner_rows + (0 if self.partners_are_own else rows))

    def read_bytes(self, part: range) -> float:
        """A chunk is read whole, and picked rows with all that lie between them in a span."""
        rows: float = chunk_rounded(part.start, part.stop, self.chunk_rows, self.whole)
        if self.picked:
            rows = self._scattered(len(part), len(part) * self.whole / self.count)
        if self.partners:
            of_right = self._scattered(len(part) * self.partners, self.partner_rows)
            rows = max(rows, of_right) if self.partners_are_own else rows + of_right
        return rows * self.stored_bytes + len(part) * self.extra_bytes

    def _scattered(self, picks: float, among: float) -> float:
        span = min(max(SPAN_BYTES / max(self.stored_bytes, 1), self.chunk_rows), among)
        each = picks * span / among
        spread = 1 - 2 / each + math.exp(-each) * (1 + 2 / each)
        return min(among * (spread - math.expm1(-each) * self.chunk_rows / span), among + self.chunk_rows, self.whole)


def chunk_rounded(start: int, stop: int, chunk_rows: int, rows: int) -> int:
    """The rows that reading a range decodes."""
    return min(stop + -stop % chunk_rows, rows) - (start - start % chunk_rows)


@dataclass(frozen=True)
class PanelCost:
    """One way to hold a pass's panels. Bytes are per point, over all of the pass's spaces."""

    #: Whether nothing is packed for a screen, so that every pair is computed canonically.
    lean: bool
    #: Packed for the left row set only, packed for both, and while it is read ahead.
    left_bytes: float
    held_bytes: float
    ahead_bytes: float
    #: Per task: for packing, and for reading. Then per pair of a meeting.
    fixed_bytes: float
    reading_bytes: float
    pair_bytes: float
    pair_nanoseconds: float
    load_nanoseconds: float
    meeting_nanoseconds: float
    shareable: bool
    most_rows: int = 2**30
    #: Whether a panel's length counts rows of the usual weight, so that it holds fewer heavy ones.
    sparse: bool = False


@dataclass(frozen=True)
class Pass:
    title: str
    layout: Layout
    rows: RowSetCost
    columns: RowSetCost
    #: Whether both row sets are the same rows.
    self_join: bool
    cost: FoldCost
    #: The usual way first.
    panel_costs: tuple[PanelCost, ...]
    #: What a pair reads of precomputed matrices.
    pair_read_bytes: int = 0
    #: Whether a task keeps only what improves on its blocks' results so far.
    prunes: bool = False

    @property
    def shape(self) -> Layout:
        """The layout, but without a symmetry that would cost more than the half of the pairs that it saves."""
        if self.layout != "symmetric":
            return self.layout
        saved = self.columns.count * self.panel_costs[0].pair_nanoseconds * self.cost.distances / 2
        return "blocks" if not self.self_join else "rows" if self.cost.refill_nanoseconds > saved else "symmetric"

    @property
    def pairs(self) -> float:
        return self.rows.count * self.columns.count / (2 if self.shape == "symmetric" else 1)

    @property
    def state_bytes(self) -> float:
        """A result is held in parts, whole, and twice on its way to storage."""
        return max(self.cost.state, 4 * self.cost.kept)

    def pair_nanoseconds(self, panel_cost: PanelCost, left_rows: float) -> float:
        distances = self.cost.distances * self.rows.points(left_rows) / left_rows
        return distances * panel_cost.pair_nanoseconds + self.cost.nanoseconds

    @property
    def nanoseconds(self) -> float:
        """On one core, if memory were no concern. For a few queries, most of it goes to loading the corpus."""
        loading = abs(self.columns.count - self.rows.count) * self.panel_costs[0].load_nanoseconds
        return self.pairs * self.pair_nanoseconds(self.panel_costs[0], self.rows.count) + loading

    @property
    def left_weight(self) -> int:
        """How many columns hold the values of one row. Only sparse row sets differ in that."""
        return max(1, round(self.rows.stored_bytes / self.columns.stored_bytes)) if self.panel_costs[0].sparse else 1

    def cache_row_bytes(self, panel_cost: PanelCost, row_set: RowSetCost) -> float:
        return panel_cost.held_bytes + row_set.extra_bytes


@dataclass(frozen=True)
class PassPlan:
    """How a pass runs under one budget."""

    work: Pass
    grid: Grid
    panel_cost: PanelCost
    #: Tasks at once in each process.
    at_once: int
    #: The left panel stays while the right ones pass, so a longer one means less reading.
    left_rows: int
    right_rows: int
    #: Whether the left and the right panels go on the process's cache, and what that may hold.
    cached: tuple[bool, bool] = (False, False)
    cache_bytes: float = 0

    @property
    def final(self) -> bool:
        """Whether each task's result is a whole one, which needs no merging."""
        return self.work.shape == "columns" or len(self.grid.columns) == 1

    @property
    def task_bytes(self) -> float:
        work, panel_cost, left, right = self.work, self.panel_cost, self.left_rows, self.right_rows
        two_states = self.grid.symmetric or work.shape == "columns"
        states = (self.grid.rows.step + (self.grid.columns.step if two_states else 0)) * work.state_bytes
        points = work.rows.points(left)
        # On the diagonal a left panel is also packed for the right.
        of_left = max(
            points * panel_cost.left_bytes, min(left, right) * panel_cost.held_bytes if self.grid.symmetric else 0
        )
        of_left += left * (2 * work.rows.extra_bytes + work.cost.left) + points * work.cost.point
        of_right = right * (
            panel_cost.held_bytes + panel_cost.ahead_bytes + 3 * work.columns.extra_bytes + work.cost.right
        )
        of_right += right * work.cost.mirrored if self.grid.symmetric else 0
        fixed = panel_cost.fixed_bytes + panel_cost.reading_bytes + work.cost.fixed
        return states + fixed + of_left + of_right + points * right * panel_cost.pair_bytes

    @property
    def process_bytes(self) -> float:
        """The projection: what the pass holds in one process at most."""
        return self.cache_bytes + min(self.at_once, self.grid.tasks) * self.task_bytes

    @property
    def _panels(self) -> tuple[int, int]:
        """Of a task: the left ones, and the right ones that pass each."""
        return -(-self.grid.rows.step // self.left_rows), -(-self.grid.columns.step // self.right_rows)

    def loaded_rows(self, processes: int) -> list[float]:
        """Roughly what a task loads of the rows, and of the columns."""
        work, grid, lefts = self.work, self.grid, self._panels[0]
        loaded = [
            lefts * work.rows.points(self.left_rows) * max(1, work.rows.chunk_rows / self.left_rows),
            lefts * grid.columns.step * max(1, work.columns.chunk_rows / self.right_rows),
        ]
        for at, row_set in enumerate((grid.rows, grid.columns)):
            if self.cached[at]:
                loaded[at] = (
                    row_set.step / grid.super_block if grid.super_block > 1 else row_set.count * processes / grid.tasks
                )
        return loaded

    def seconds(self, processes: int) -> float:
        """Rough, but it ranks the plans of one pass."""
        work, grid, panel_cost = self.work, self.grid, self.panel_cost
        (lefts, rights), loaded = self._panels, self.loaded_rows(processes)
        kept = (grid.rows.step + (grid.columns.step if grid.symmetric else 0)) * work.cost.kept
        each = sum(loaded) * panel_cost.load_nanoseconds + lefts * rights * panel_cost.meeting_nanoseconds
        each += _TASK_NANOSECONDS + 4 * kept * _BYTE_NANOSECONDS
        total = work.pairs * work.pair_nanoseconds(panel_cost, self.left_rows) + grid.tasks * each
        link = sum(loaded) * work.columns.stored_bytes * _LINK_NANOSECONDS_PER_BYTE
        serial = grid.tasks * (lefts * rights * _SERIAL_NANOSECONDS + _TASK_NANOSECONDS + link) / processes
        return (total / min(self.at_once * processes, grid.tasks) + serial) * 1e-9
