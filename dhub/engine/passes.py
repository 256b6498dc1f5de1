"""One pass of a fold: from its row sets to a `Pass` for the planner, and what each of its tasks does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dhub.arrays import Arrays, numbered, prefixed
from dhub.engine.cache import cache_of
from dhub.engine.costs import PanelCost, Pass, PassPlan
from dhub.engine.grid import walk
from dhub.engine.panels import Loader, RowSet, read_ahead
from dhub.engine.schedule import Merge, Visit
from dhub.engine.space import Space
from dhub.folds.base import BlockFold
from dhub.folds.panel import Panel
from dhub.storage.checkpoints import Checkpoints
from dhub.storage.subset import numbers


def _together(panel_costs: Sequence[PanelCost]) -> PanelCost:
    """Costs add up over a pass's spaces, but they are read one after the other."""
    joins: dict[str, Any] = {"lean": all, "shareable": all, "reading_bytes": max, "most_rows": min, "sparse": any}
    return PanelCost(
        **{name: joins.get(name, sum)(vars(each)[name] for each in panel_costs) for name in vars(panel_costs[0])}
    )


def describe(title: str, fold: BlockFold, spaces: Sequence[Space], rows: RowSet, columns: RowSet) -> Pass:
    cost, precomputed = fold.cost, spaces[0].metric.precomputed
    can_be_lean = cost.accuracy != "canonical" and any(space.width and not space.sparse for space in spaces)
    panel_costs = tuple(
        _together([space.panel_cost(cost.accuracy, lean) for space in spaces])
        for lean in ([False, True] if can_be_lean else [False])
    )
    # A precomputed matrix need not be symmetric, unless the fold has made sure.
    self_join = rows is columns and (not precomputed or fold.trusts_symmetry)
    sources = zip(spaces, (rows.source, *rows.images), strict=True)
    pair_read_bytes = sum(source.dtype.itemsize for space, source in sources if space.metric.precomputed)
    costs = rows.cost(spaces), columns.cost(spaces)
    return Pass(title, fold.layout, *costs, self_join, cost, panel_costs, pair_read_bytes, bool(fold.prunes_by))


@dataclass(frozen=True)
class Tasks:
    """All that a pass's tasks need, in any process. Each reads its own input and saves its own result."""

    #: Tells this run's caches from another's.
    token: str
    plan: PassPlan
    fold: BlockFold
    spaces: Sequence[Space]
    row_sets: tuple[RowSet, RowSet]
    checkpoints: Checkpoints

    def perform(self, step: Visit | Merge) -> int:
        """Returns the bytes of input that it read."""
        loader = Loader(self.spaces, self.plan.panel_cost.lean, self.fold.groups_copies)
        self.checkpoints.save(step.name, self._visit(step, loader) if isinstance(step, Visit) else self._merge(step))
        return loader.bytes_read

    def _visit(self, step: Visit, loader: Loader) -> Arrays:
        plan, fold = self.plan, self.fold
        blocks = plan.grid.rows[step.cell[0]], plan.grid.columns[step.cell[1]]
        by_columns, diagonal = plan.work.shape == "columns", plan.grid.symmetric and blocks[0] == blocks[1]
        ids, states = [], []
        for row_set, block, name in zip(
            self.row_sets, blocks, (None, None) if by_columns else step.earlier, strict=False
        ):
            ids.append(numbers(row_set.rows(block)))
            earlier = self.checkpoints.load(name, endings=fold.prunes_by) if name and fold.prunes_by else None
            states.append(fold.open(ids[-1], earlier))
        self._meet_all(loader, blocks, diagonal, states[0], states[-1] if diagonal or states[1:] else None)
        partials = [fold.close(states.pop(0)) for _ in ids]
        if not plan.final:
            return numbered(partials)
        results = [fold.combine(each, None, iter([partials.pop(0)])) for each in ids]
        return prefixed("rows/", results[0]) | results[1] if by_columns else results[0]

    def _meet_all(
        self, loader: Loader, blocks: Sequence[range], diagonal: bool, left_state: object, right_state: object
    ) -> None:
        """The one loop over panels."""
        plan = self.plan
        lengths = zip(self.row_sets, (plan.left_rows, plan.right_rows), strict=True)
        splits = [partial(loader.cut, row_set, most) for row_set, most in lengths]
        with cache_of(self.token, plan.cache_bytes) as cache:

            def load(at: int, part: range) -> Panel:
                fresh = partial(loader.load, self.row_sets[at], blocks[at], part)
                if not plan.cached[at]:
                    return fresh()
                size = len(part) * plan.work.cache_row_bytes(plan.panel_cost, (plan.work.rows, plan.work.columns)[at])
                return cache.get((0 if plan.grid.symmetric else at, part), int(size), fresh)

            for part, others in walk(blocks[0], blocks[1], diagonal, *splits):
                left = load(0, part)
                if meets_itself := diagonal and others[0] == part:
                    self.fold.meet(loader.meeting(left, left), left_state, right_state)
                for right in read_ahead(partial(load, 1), others[1:] if meets_itself else others):
                    self.fold.meet(loader.meeting(left, right), left_state, right_state)
                    del right
                del left

    def _merge(self, step: Merge) -> Arrays:
        ids = numbers(self.row_sets[0].rows(self.plan.grid.rows[step.block]))
        partials = (self.checkpoints.load(name, f"{position}/") for name, position in step.partials)
        return self.fold.combine(ids, self.checkpoints.load(step.earlier) if step.earlier else None, partials)
