"""Fold the pairs of two panels into neighbour lists, moving to a tighter screen where one prunes badly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dhub.folds.lists import Lists
from dhub.folds.rescaling import statistics_struct
from dhub.folds.strips import strips
from dhub.kernels import nearest as kernel
from dhub.kernels.memory import Struct, aligned
from dhub.kernels.pair import BATCH, TILE
from dhub.kernels.tiles import GRID_PLANES
from dhub.metrics.metric import Metric
from dhub.metrics.operands import line
from dhub.metrics.points import Groups, Points
from dhub.metrics.screens import Frame, Pairing, promising

#: With fewer quarter-step p than this, separate kernels beat the one that computes all sixteen.
_GRID_FROM = 3
#: A screen is given up when more than this share of pairs survives it in vain.
_WASTE_SHARE = 1 / 20


@dataclass(frozen=True)
class Panel:
    """One row per group of copies, since no bound separates copies and real data has thousands."""

    #: `Points`, or rows of a distance matrix until they meet their columns.
    points: Any
    groups: Groups
    #: The number of the first row in its matrix, and in its block's lists.
    first: int
    offset: int
    statistics: np.ndarray | None = None

    def holding(self, points: Points) -> Panel:
        return replace(self, points=points)


def _capacity(k: int) -> int:
    return max(64, 3 * (k + BATCH))


def bytes_per_row(k: int, planes: int) -> int:
    """What a panel's rows need while they are swept: the buffers, and a copy of the lists to retreat to."""
    return planes * (8 * _capacity(k) + 24 * k + 16) + 64


def fold_nearest(
    metrics: Sequence[Metric],
    frame: Frame,
    left: Panel,
    right: Panel,
    left_lists: Sequence[Lists],
    right_lists: Sequence[Lists] | None,
    reduction: str | None,
) -> None:
    """Update one set of lists per metric. A panel that meets itself passes the same lists twice."""
    on_grid = [at for at, metric in enumerate(metrics) if metric.quarters and not left.points.sparse]
    on_grid = on_grid if len(on_grid) >= _GRID_FROM else []
    for planes in [on_grid] * bool(on_grid) + [[at] for at in range(len(metrics)) if at not in on_grid]:
        mine = [left_lists[at] for at in planes]
        theirs = None if right_lists is None else [right_lists[at] for at in planes]
        screens = ["grid"] if planes is on_grid else promising(metrics[planes[0]], left.points, right.points, frame)
        for screen in screens:
            pairing = Pairing([metrics[at] for at in planes], left.points, right.points, frame, screen)
            if _Sweep(pairing, left, right, mine, theirs, reduction).run(patient=screen == screens[-1]):
                break


class _Sweep:
    def __init__(
        self,
        pairing: Pairing,
        left: Panel,
        right: Panel,
        left_lists: list[Lists],
        right_lists: list[Lists] | None,
        reduction: str | None,
    ) -> None:
        self._pairing, self._reduction, self._k = pairing, reduction, left_lists[0].ranking.k
        self._mode = kernel.ONE_WAY if right_lists is None else kernel.DIAGONAL if left is right else kernel.BOTH_WAYS
        self._spread = 1.0
        if reduction == "snn":
            self._spread = float(np.clip(np.median(pairing.matrix(0, 1)) / pairing.unit, 2.0**-60, 2.0**100))
        self._changed: list[np.ndarray] = []
        self._left = self._seekers(left, left_lists)
        self._right = self._left if self._mode == kernel.DIAGONAL else self._seekers(right, right_lists)

    def _seekers(self, panel: Panel, all_lists: list[Lists] | None) -> Struct:
        count, members, capacity = panel.points.count, panel.groups.members, _capacity(self._k)
        shared = {
            "starts": panel.groups.starts,
            "members": members + panel.offset,
            "numbers": members + panel.first,
            "statistics": statistics_struct(self._reduction, panel.statistics, self._pairing.unit, self._spread),
        }
        if all_lists is None:
            return Struct(kernel.SEEKER, *[shared | {"limits": line(count, np.nan)}] * len(self._pairing.records))
        records, narrows = [], self._reduction is None and self._pairing.bounds_above
        for lists in all_lists:
            self._changed += [array[panel.offset :][: len(members)] for array in lists.arrays.values()]
            buffers = {
                "limits": line(count, np.nan),
                "waiting": np.zeros(count, np.int32),
                "keys": np.empty((count, capacity), np.float32),
                "others": np.empty((count, capacity), np.int32),
                "picks": np.empty(capacity + 1, np.int32),
                "distances": np.empty(capacity + BATCH),
                "uppers": np.empty(capacity, np.float32),
            }
            sizes = {"capacity": capacity, "batch": -(-self._k // BATCH) * BATCH, "narrows": narrows}
            records.append(shared | buffers | sizes | {"lists": lists.struct()})
        return Struct(kernel.SEEKER, *records)

    def run(self, *, patient: bool) -> bool:
        """Whether the sweep was finished. If not, the lists are as they were."""
        before = [] if patient else [array.copy() for array in self._changed]
        pairing, tile = self._pairing, aligned((GRID_PLANES * TILE,), np.float32)
        for start, stop in strips(pairing.right.count):
            kernel.sweep(pairing.records, self._left.array, self._right.array, self._mode, start, stop, tile)
            if not patient and stop < pairing.right.count and self._is_wasteful(stop):
                for array, saved in zip(self._changed, before, strict=True):
                    array[...] = saved
                return False
        return True

    def _is_wasteful(self, columns: int) -> bool:
        wasted, rows = int(self._left.array["wasted"][0]), self._pairing.left.count
        pairs = rows * columns
        if self._mode == kernel.DIAGONAL:
            rows, pairs = columns, columns * columns // 2
        elif self._mode == kernel.BOTH_WAYS:
            wasted, rows = wasted + int(self._right.array["wasted"][0]), rows + columns
        # While the lists fill, even a perfect screen lets a few batches through.
        return wasted > _WASTE_SHARE * pairs + 3 * (self._k + BATCH) * rows
