"""What an ordered search would cost and read, and the sizes that suit it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from dhub.engine import plan
from dhub.engine.budget import Resources
from dhub.engine.costs import Pass, RowSetCost
from dhub.engine.pruning import shuffle
from dhub.engine.pruning.ordering import RECORD_BYTES
from dhub.engine.pruning.visits import CENTRE_BYTES, PAGE_BYTES, ROW_BYTES
from dhub.engine.simulation import traffic
from dhub.engine.space import Space
from dhub.storage.checkpoints import Field

#: The share of the plain pass's time that the pilot may take.
_PILOT_SHARE = 0.03
#: The sample's rows per region, and how often they meet the centres.
SAMPLE_PER_REGION, _FITTINGS = 10, 4
_REGIONS_PER_PANEL, _SHORTEST_PANEL = 10, 192
#: The regions that a panel meets at a time hold at most this many times its rows.
_HALO = 2
#: Setting up a panel's meetings; labelling a row; and moving a byte to storage and back.
_PANEL_NANOSECONDS, _ROW_NANOSECONDS, _BYTE_NANOSECONDS = 5e6, 3000, 3
#: On the driver: a row's region, distance, place and statistics with the copies that sorting makes; two centres.
_ORDER_BYTES, _CENTRE_PAIR_BYTES = 100, 24
#: Of a task's memory, what may hold pages of the ordered copy. With less than the least there is no room for them.
_PAGE_SHARE, _LEAST_TASK_BYTES = 1 / 4, 16e6
#: How often the visits may read the ordered copy, beside once per process and what the plain pass would read.
_REREADS = 4


@dataclass(frozen=True)
class Forecast:
    #: The search as a plain pass.
    work: Pass
    space: Space
    resources: Resources
    #: The share of the columns that the bounds leave to a panel.
    share: float = 0

    @property
    def _row_sets(self) -> list[RowSetCost]:
        return [self.work.columns] + ([self.work.rows] if not self.work.self_join else [])

    def _copy_bytes(self, row_set: RowSetCost) -> float:
        return row_set.count * (self.space.width * self.space.dtype.itemsize + row_set.extra_bytes + RECORD_BYTES)

    @property
    def panel_rows(self) -> int:
        """The length at which a panel's own pairs cost as much as setting it up and loading its columns do."""
        work, panel_cost = self.work, self.work.panel_costs[0]
        fixed = _PANEL_NANOSECONDS + self.share * work.columns.count * panel_cost.load_nanoseconds
        pair = panel_cost.pair_nanoseconds * max(work.columns.count / work.rows.count, 1)
        return max(int(math.sqrt(2 * fixed / pair)), _SHORTEST_PANEL)

    @property
    def page_bytes(self) -> float:
        """For each task."""
        return min(self.resources.task_bytes * _PAGE_SHARE, sum(map(self._copy_bytes, self._row_sets)))

    @property
    def regions(self) -> int:
        """As many as pay and fit, which may be none."""
        work, resources, panel_cost, columns = (
            self.work,
            self.resources,
            self.work.panel_costs[0],
            self.work.columns.count,
        )
        if (
            resources.task_bytes < _LEAST_TASK_BYTES + self.space.overhead
            or sum(row_set.count for row_set in self._row_sets) * _ORDER_BYTES > resources.driver_bytes
        ):
            return 0
        wanted = min(_REGIONS_PER_PANEL * work.rows.count / self.panel_rows, 4 * math.sqrt(columns))
        pairs = _PILOT_SHARE * work.nanoseconds / resources.slots / panel_cost.pair_nanoseconds
        in_time = math.sqrt(pairs / SAMPLE_PER_REGION / _FITTINGS)
        sampled = min(resources.driver_bytes / 2 / (3 * panel_cost.held_bytes + 2000), columns) / SAMPLE_PER_REGION
        linked = math.sqrt(resources.driver_bytes / 2 / _CENTRE_PAIR_BYTES)
        in_tasks = resources.task_bytes / 8 / (CENTRE_BYTES + panel_cost.ahead_bytes)
        return int(min(wanted, in_time, sampled, linked, in_tasks))

    def _met(self, regions: int) -> float:
        """The columns that a panel meets."""
        return self.work.columns.count * max(self.share, self.panel_rows / self.work.rows.count, 2 / regions)

    def nanoseconds(self, regions: int) -> float:
        """On one core, beside what the plain pass spends on each row too."""
        work, panel_cost, met = self.work, self.work.panel_costs[0], self._met(regions)
        labelling = sum(row_set.count for row_set in self._row_sets) * (
            regions * panel_cost.pair_nanoseconds + _ROW_NANOSECONDS
        )
        moved = self.sorting_reads + 2 * shuffle.bytes_read(work.rows.count * work.cost.kept, self.resources)
        panels = work.rows.count / self.panel_rows * (_PANEL_NANOSECONDS + met * panel_cost.load_nanoseconds)
        return labelling + moved * _BYTE_NANOSECONDS + panels + work.rows.count * met * panel_cost.pair_nanoseconds

    def visiting(self, regions: int) -> Pass:
        """The visits as the planner should see them."""
        work, usual = self.work, self.work.panel_costs[0]
        cost = replace(
            work.cost,
            distances=self.nanoseconds(regions) / work.rows.count / work.columns.count / usual.pair_nanoseconds,
            fixed=work.cost.fixed
            + Field.read_overhead
            + self.page_bytes
            + regions * (CENTRE_BYTES + usual.ahead_bytes),
            # The rows that meet a region are a copy, which is packed anew, and a panel also meets itself.
            left=work.cost.left + ROW_BYTES + 2 * usual.held_bytes,
        )
        panel_cost = replace(usual, shareable=False, reading_bytes=0, most_rows=_HALO * self.panel_rows)
        return replace(work, layout="rows", cost=cost, panel_costs=(panel_cost,))

    @property
    def sorting_reads(self) -> float:
        """The bytes read for the sample, the labels and the ordered copy."""
        inputs = [row_set.read_bytes(range(row_set.count)) for row_set in self._row_sets]
        copies = [shuffle.bytes_read(self._copy_bytes(row_set), self.resources) for row_set in self._row_sets]
        return inputs[0] + 2 * sum(inputs) + sum(copies)

    @property
    def sorting_writes(self) -> float:
        return 2 * sum(map(self._copy_bytes, self._row_sets)) + 2 * self.work.rows.count * self.work.cost.kept

    @property
    def spare_reads(self) -> float:
        """The bytes that the visits may read beyond those of the plain pass."""
        return (self.resources.processes + _REREADS) * sum(map(self._copy_bytes, self._row_sets))

    def reads_little(self, regions: int) -> bool:
        """Whether the visits should stay well within what a dry run allows them."""
        work, resources, columns = self.work, self.resources, self._copy_bytes(self.work.columns)
        visits, copies = plan.plan(self.visiting(regions), resources), sum(map(self._copy_bytes, self._row_sets))
        room = self.page_bytes * min(visits.at_once, visits.grid.tasks)
        if copies <= room:
            return True
        wanted = min(2 * self.share * columns + PAGE_BYTES, columns)
        panels = work.rows.count / min(visits.left_rows, self.panel_rows)
        # Panels that follow each other want much the same pages.
        reads = copies + wanted * visits.grid.tasks if 2 * wanted <= self.page_bytes else wanted * panels
        return 2 * reads <= self.spare_reads + traffic(plan.plan(work, resources), resources.processes).bytes_read
