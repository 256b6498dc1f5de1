"""The tasks of an ordered search: each panel meets the regions that may still improve its lists, nearest first."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dhub.arrays import Arrays
from dhub.engine.cache import PanelCache, cache_of
from dhub.engine.costs import PassPlan
from dhub.engine.panels import Loader
from dhub.engine.pruning.ordering import Ordered, panel_of
from dhub.engine.pruning.regions import Regions
from dhub.engine.pruning.shuffle import as_run
from dhub.engine.schedule import Merge, Visit
from dhub.engine.space import Space
from dhub.folds.panel import Panel
from dhub.folds.search import Nearest
from dhub.metrics.points import Points
from dhub.metrics.screens import Pairing
from dhub.metrics.triangle import Triangle
from dhub.storage.checkpoints import CheckpointTable

#: The ordered copy is read and cached in pages of this size.
PAGE_BYTES = 2**20
#: The most regions in a panel, and the most that its rows are bounded against at a time.
_AT_ONCE = 32
#: Those bounds with their temporaries: for a centre, and for a panel's row.
CENTRE_BYTES = ROW_BYTES = _AT_ONCE * 8 * 6
#: Half regions around a row, among which its first threshold is found.
_REACH = 3


class _Pages:
    """Reads ordered records in pages, which the process's threads share."""

    def __init__(self, cache: PanelCache) -> None:
        self._cache, self.bytes_read = cache, 0

    def _read(self, table: CheckpointTable, rows: range) -> np.ndarray:
        records = table.read("records", rows.start, rows.stop)
        self.bytes_read += records.nbytes
        return records

    def take(self, row_set: Ordered, places: np.ndarray) -> np.ndarray:
        """`places` ascend."""
        table, height, parts, at = row_set.table, max(PAGE_BYTES // row_set.record.itemsize, 1), [], 0
        while at < len(places):
            top = int(places[at] - places[at] % table.step)
            first = int(places[at] - (places[at] - top) % height)
            rows = range(first, min(first + height, top + table.step, table.rows))
            page = self._cache.get(
                (row_set.name, first), len(rows) * row_set.record.itemsize, partial(self._read, table, rows)
            )
            stop = int(np.searchsorted(places, rows.stop))
            parts.append(page.take(places[at:stop] - first))
            at = stop
        return np.concatenate(parts)


@dataclass(frozen=True)
class Visits:
    """All that the tasks need, in any process. Each takes a block of rows, and saves their lists as a run."""

    #: Tells this run's caches from another's.
    token: str
    plan: PassPlan
    fold: Nearest
    space: Space
    #: Each has the checkpoint of its `Regions` under its name.
    rows: Ordered
    columns: Ordered
    #: The checkpoint of the centres.
    centres: str

    def perform(self, step: Visit | Merge) -> int:
        """Returns the bytes of input that it read."""
        assert isinstance(step, Visit)
        with cache_of(self.token, self.plan.cache_bytes) as cache:
            task = _RegionTask(self, cache)
            parts = [task.search(part) for part in task.cut(self.plan.grid.rows[step.cell[0]])]
        records = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        self.rows.table.checkpoints.save(step.name, as_run(records, records.pop("places")))
        return task.pages.bytes_read


class _RegionTask:
    def __init__(self, visits: Visits, cache: PanelCache) -> None:
        self._visits, self._fold, space, checkpoints = visits, visits.fold, visits.space, visits.rows.table.checkpoints
        self._queries, self._corpus = (
            Regions(**checkpoints.load(f"{row_set.name}.regions")) for row_set in (visits.rows, visits.columns)
        )
        self._centres = space.metric.points(checkpoints.load(visits.centres)["values"])
        self._triangle = Triangle(space.metric, int(space.width))
        self._loader = Loader([space])
        self.pages = _Pages(cache)

    def cut(self, block: range) -> Iterator[range]:
        """Panels that end at the widest gap between two regions in their second half, so that clusters stay whole."""
        filled, start, most = np.flatnonzero(self._queries.sizes), block.start, self._visits.plan.left_rows
        ends = self._queries.edges[filled + 1]
        gaps = self._to_centres(self._centres, self._centres).distances(filled, np.roll(filled, -1))
        while start < block.stop:
            later = np.flatnonzero(ends > start)[:_AT_ONCE]
            stop = min(start + most, block.stop, int(ends[later[-1]]))
            if stop < block.stop and len(whole := later[(2 * ends[later] > start + stop) & (ends[later] <= stop)]):
                stop = int(ends[whole[gaps[whole].argmax()]])
            yield range(start, stop)
            start = stop

    def _panel(self, records: np.ndarray) -> Panel:
        return panel_of(self._visits.space, records, records["hash"], lean=self._visits.plan.panel_cost.lean)

    def _to_centres(self, points: Points, centres: Points) -> Pairing:
        return Pairing([self._visits.space.metric], points, centres, self._visits.space.frame)

    def _hopeful(
        self, lower_bounds: np.ndarray, statistics: np.ndarray, regions: np.ndarray, thresholds: np.ndarray
    ) -> np.ndarray:
        return self._fold.may_reach(lower_bounds, statistics, self._corpus.corners[:, regions], thresholds)

    def search(self, part: range) -> Arrays:
        """The finished lists of a panel."""
        visits, fold, loader, places = self._visits, self._fold, self._loader, np.arange(part.start, part.stop)
        records = self.pages.take(visits.rows, places)
        left, former = self._panel(records), records["place"].copy()
        del records
        state = fold.open(left.numbers, None)
        if self_join := visits.plan.work.self_join:
            left = replace(left, reach=_REACH * visits.rows.table.rows // self._centres.count // 2)
            fold.meet(loader.meeting(left, left), state, state)
        for some, others in self._meetings(left, part, self_join, partial(fold.worst, state)):
            fold.meet(loader.meeting(some, self._panel(self.pages.take(visits.columns, others))), state, None)
            del some
        return fold.finished(state) | {"places": former}

    def _meetings(
        self, left: Panel, part: range, self_join: bool, thresholds: Callable[[], np.ndarray]
    ) -> Iterator[tuple[Panel, np.ndarray]]:
        """Rows of the panel and places of the columns that must meet, judged anew by the `thresholds()` after each."""
        triangle, corpus, groups, most = self._triangle, self._corpus, left.groups, self._visits.plan.right_rows
        own, zero = self._queries.containing(part.start + groups.firsts), np.zeros(1)
        to_own = triangle.lengths(self._to_centres(left.points, self._centres).distances(np.arange(len(own)), own))
        statistics = np.empty((0, len(own), 0)) if left.statistics is None else left.statistics[None]
        regions, starts = np.unique(own, return_index=True)
        apart = triangle.lengths(self._to_centres(self._centres.only(regions), self._centres).matrix())
        spread = np.maximum.reduceat(to_own, starts)[:, None]
        coarse = triangle.lower_bounds(apart, corpus.radii, spread, spread)
        met = (corpus.edges[:-1] >= part.start) & (corpus.edges[1:] <= part.stop) & self_join
        waiting = np.flatnonzero((corpus.sizes > 0) & ~met)
        waiting = waiting[np.argsort(apart.min(axis=0)[waiting])]
        while len(waiting):
            worst = np.maximum.reduceat(thresholds()[groups.members], groups.starts[:-1])
            corners, highest = self._queries.corners[:, regions], np.maximum.reduceat(worst, starts)
            waiting = waiting[self._hopeful(coarse[:, waiting], corners, waiting, highest).any(axis=0)]
            if not len(batch := waiting[:_AT_ONCE]):
                return
            lengths = triangle.lengths(self._to_centres(left.points, self._centres.only(batch)).matrix())
            lower_bounds = triangle.lower_bounds(lengths, corpus.radii[batch], to_own[:, None], zero)
            hopes = self._hopeful(lower_bounds, statistics, batch, worst)
            wanted = hopes.any(axis=0)
            # As many regions as fill a panel, and at least one.
            taken = wanted & ((np.cumsum(corpus.sizes[batch] * wanted) <= most) | (np.cumsum(wanted) == 1))
            waiting = np.concatenate([batch[wanted & ~taken], waiting[_AT_ONCE:]])
            kept = np.asarray(hopes[:, taken].any(axis=1))
            del lengths, lower_bounds, hopes
            places = corpus.places(np.sort(batch[taken]))
            places = places[(places < part.start) | (places >= part.stop)] if self_join else places
            for start in range(0, len(places), most):
                yield left if kept.all() else left.only(kept), places[start : start + most]
