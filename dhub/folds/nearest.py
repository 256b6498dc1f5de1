"""Fold the pairs of two panels into neighbour lists, moving to a tighter screen where one prunes badly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dhub.folds.clusters import far_clusters, halves
from dhub.folds.guess import guessed_thresholds
from dhub.folds.lists import Lists
from dhub.folds.panel import Panel
from dhub.folds.sweep import Sweep, capacity_for
from dhub.kernels.pair import TILE_ROWS
from dhub.metrics.frame import Frame
from dhub.metrics.metric import Metric
from dhub.metrics.screens import Pairing, choices, promising
from dhub.rescalings.base import Rescaling, keeps_order

#: With fewer quarter-step p than this, separate kernels beat the one that computes all sixteen.
_GRID_FROM = 3
#: The rows that a cluster's own frame is taken from.
_FRAME_ROWS = 48
#: Up to this size of a packed row, taking the differences costs less than the error terms of a product do.
_NARROW_BYTES = 32


def bytes_per_row(metric_count: int) -> int:
    """What a panel's rows need while they are swept."""
    return metric_count * 16 + 64


def waiting_bytes(k: int, metric_count: int) -> int:
    """What a row that collects neighbours needs beside."""
    return metric_count * 8 * capacity_for(k)


def _is_narrow(panel: Panel) -> bool:
    rows = panel.points.rows
    return (8 * (rows.shape[1] + 1) if panel.points.cosine else rows.shape[1] * rows.itemsize) <= _NARROW_BYTES


def fold_nearest(
    metrics: Sequence[Metric],
    frame: Frame,
    left: Panel,
    right: Panel,
    left_lists: Sequence[Lists],
    right_lists: Sequence[Lists] | None,
    rescaling: Rescaling | None,
) -> None:
    """Update one set of lists per metric. A panel that meets itself passes the same lists twice."""
    packs = not (left.points.sparse or left.points.lean or right.points.lean)
    on_grid = [at for at, metric in enumerate(metrics) if metric.quarters and packs]
    on_grid = on_grid if len(on_grid) >= _GRID_FROM else []
    for together in ([on_grid] if on_grid else []) + [[at] for at in range(len(metrics)) if at not in on_grid]:
        of_right = None if right_lists is None else [right_lists[at] for at in together]
        fold = _PanelSearch(
            [metrics[at] for at in together], frame, [left_lists[at] for at in together], of_right, rescaling
        )
        if together is on_grid:
            fold.by_turns(["grid"], left, right)
        else:
            fold.meet(left, right)


@dataclass(frozen=True)
class _PanelSearch:
    metrics: Sequence[Metric]
    frame: Frame
    of_left: Sequence[Lists]
    of_right: Sequence[Lists] | None
    rescaling: Rescaling | None

    def meet(self, left: Panel, right: Panel) -> None:
        metric, sides = self.metrics[0], (left.points, right.points)
        every = choices(metric, left.points, tight=False)
        if "l2" in every and _is_narrow(left):
            self._with_screen("l2", left, right, patient=True)
            return
        screens = promising(metric, *sides, self.frame)
        if "l2" not in every:
            self.by_turns(screens, left, right)
        elif screens != every or not self._with_screen(screens.pop(0), left, right, patient=False):
            if clusters := far_clusters(metric, self.frame, *sides):
                self._by_clusters(left, right, *clusters)
            else:
                self.by_turns(screens, left, right)

    def by_turns(self, screens: Sequence[str], left: Panel, right: Panel) -> None:
        for screen in screens:
            if self._with_screen(screen, left, right, patient=screen == screens[-1]):
                return

    def _by_clusters(self, left: Panel, right: Panel, of_left: np.ndarray, of_right: np.ndarray) -> None:
        """Each cluster from an origin of its own. Then the thresholds are tight, and any screen rules out the rest."""
        metric, clusters = self.metrics[0], range(max(of_left.max(), of_right.max()) + 1)
        meetings = [(clusters[at : at + 1],) * 2 for at in clusters] + list(halves(clusters))
        meetings += [(second, first) for first, second in halves(clusters) if left is not right]
        left.points.forget()
        right.points.forget()
        for first, second in meetings:
            rows, columns = np.isin(of_left, first), np.isin(of_right, second)
            if not rows.any() or not columns.any():
                continue
            some = left.only(rows)
            others = some if left is right and first == second else right.only(columns)
            if first == second:
                sample = others.points.sample(_FRAME_ROWS, 0.5).rows.astype(np.float64)
                fold = replace(self, frame=Frame.of(metric, self.frame.magnitude, sample))
                fold.by_turns(promising(metric, some.points, others.points, fold.frame), some, others)
            else:
                self.by_turns(choices(metric, some.points, tight=False), some, others)
            del some, others

    def _pairing(self, screen: str, left: Panel, right: Panel) -> Pairing:
        return Pairing(self.metrics, left.points, right.points, self.frame, screen, for_nearest=True)

    def _with_screen(self, screen: str, left: Panel, right: Panel, *, patient: bool) -> bool:
        """Whether the screen pruned well enough to finish."""
        pairing, guesses, lists = self._pairing(screen, left, right), None, self.of_left[0]
        repays = screen == "integer" or (screen == "l2" and _is_narrow(left)) or (right.reach and pairing.bounds_above)
        if repays and keeps_order(self.rescaling) and lists.are_unfilled(left.offset + left.groups.members):
            guesses = guessed_thresholds(pairing, left, right, lists.ranking.k, self.rescaling)
        sweep = Sweep(pairing, left, right, self.of_left, self.of_right, self.rescaling, guesses)
        if not sweep.run(patient=patient):
            return False
        unproven = np.flatnonzero([] if guesses is None else ~(sweep.thresholds < guesses))
        del sweep
        # These rows are copied, so only a share of the panel at a time.
        step = max(left.points.count // 8, TILE_ROWS)
        for start in range(0, len(unproven), step):
            kept = np.zeros(left.points.count, bool)
            kept[unproven[start : start + step]] = True
            again = left.only(kept)
            Sweep(self._pairing(screen, again, right), again, right, self.of_left, None, self.rescaling).run(
                patient=True
            )
            del again
        return True
