"""One run of the top-k kernel over two panels, under one screen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dhub.folds.lists import Lists
from dhub.folds.panel import Panel
from dhub.folds.slices import slices
from dhub.kernels import nearest as kernel
from dhub.kernels.memory import Struct, aligned
from dhub.kernels.pair import BATCH, TILE, TILE_COLS, TILE_ROWS
from dhub.kernels.tiles import GRID_NORMS
from dhub.metrics import sieves
from dhub.metrics.operands import padded_row
from dhub.metrics.points import spread_out
from dhub.metrics.screens import Pairing
from dhub.rescalings.base import Rescaling, keeps_order, statistics_struct

#: A screen is given up when it wastes as much as canonical distances for this share of pairs would.
_WASTE_SHARE = 1 / 20
#: Pairs × features from which a sweep repays a pilot, and the share of its time that a sieve must get it under.
_PILOT_FROM, _WORTH_A_SIEVE = 1e9, 0.9


def capacity_for(k: int) -> int:
    """How many of a row's survivors may wait to be decided."""
    return max(64, 3 * (k + BATCH) if k <= 1000 else 2 * k + 1000)


class Sweep:
    def __init__(
        self,
        pairing: Pairing,
        left: Panel,
        right: Panel,
        left_lists: Sequence[Lists],
        right_lists: Sequence[Lists] | None,
        rescaling: Rescaling | None,
        guesses: np.ndarray | None = None,
    ) -> None:
        self._pairing, self._rescaling, self._k = pairing, rescaling, left_lists[0].ranking.k
        self._mode = kernel.ONE_WAY if right_lists is None else kernel.DIAGONAL if left is right else kernel.BOTH_WAYS
        self._panels = left, right
        self._buffer = aligned((kernel.PLACES + (GRID_NORMS if pairing.screen == "grid" else 1) * TILE,), np.float32)
        query_thresholds = [padded_row(left.points.count, np.nan if guesses is None else guesses) for _ in left_lists]
        corpus_thresholds = (
            query_thresholds
            if self._mode == kernel.DIAGONAL
            else [padded_row(right.points.count, np.nan) for _ in left_lists]
        )
        #: The first metric's. One that ends below its guess shows that the guess lost nothing.
        self.thresholds, self._right_thresholds = query_thresholds[0][: left.points.count], corpus_thresholds[0]
        self._left = self._top_k_states(left, left_lists, query_thresholds, right.points.count)
        self._right = (
            self._left
            if query_thresholds is corpus_thresholds
            else self._top_k_states(right, right_lists, corpus_thresholds, left.points.count)
        )

    def _statistics(self, values: np.ndarray | None) -> Struct:
        return statistics_struct(self._rescaling, values, self._pairing)

    def _top_k_states(
        self, panel: Panel, all_lists: Sequence[Lists] | None, all_thresholds: list[np.ndarray], others: int
    ) -> Struct:
        count, members, capacity = panel.points.count, panel.groups.members, min(capacity_for(self._k), others + 1)
        shared: dict[str, Any] = {
            "starts": panel.groups.starts,
            "members": members + panel.offset,
            "numbers": panel.numbers[members],
            "copies": len(members) > count,
            "statistics": self._statistics(panel.statistics),
        }
        if all_lists is None:
            return Struct(kernel.TOP_K, *(shared | {"thresholds": thresholds} for thresholds in all_thresholds))
        records, narrows = [], self._rescaling is None and self._pairing.bounds_above
        shared["recheck"] = self._pairing.recheck() if keeps_order(self._rescaling) else 0
        for lists, thresholds in zip(all_lists, all_thresholds, strict=True):
            buffers = {
                "thresholds": thresholds,
                "waiting": np.zeros(count, np.int32),
                "keys": np.empty((count, capacity), np.float32),
                "others": np.empty((count, capacity), np.int32),
                "picks": np.empty(capacity + 1, np.int32),
                "distances": np.empty(capacity + BATCH),
                "values": np.empty(capacity),
                "uppers": np.empty(capacity, np.float32),
            }
            sizes = {"capacity": capacity, "batch": -(-self._k // BATCH) * BATCH, "narrows": narrows}
            records.append(shared | buffers | sizes | {"lists": lists.struct()})
        return Struct(kernel.TOP_K, *records)

    def run(self, *, patient: bool) -> bool:
        """Whether the sweep was finished. If not, another can start over with the same lists."""
        count = self._pairing.right.count
        self._columns(None, 0, 0)  # This only sets the thresholds.
        sieve = self._best_sieve()
        for start, stop in slices(count):
            self._columns(sieve, start, stop)
            if not patient and stop < count and self._is_wasteful(*self._done(stop)):
                return False
        return True

    def _columns(self, sieve: sieves.Sieve | sieves.GridSieve | None, start: int, stop: int) -> int:
        pairs = self._pairing.records
        stages = sieve.records if sieve else pairs[:0]
        return kernel.sweep(pairs, stages, self._left.array, self._right.array, self._mode, start, stop, self._buffer)

    def _best_sieve(self) -> sieves.Sieve | sieves.GridSieve | None:
        """A pilot: count what each sieve lets through of one tile from all over the panels just now."""
        pairing, width = self._pairing, self._pairing.width
        rows, pairs = self._done(pairing.right.count)
        if pairing.screen == "grid" and self._rescaling is None and sieves.GridSieve.suits(pairing, self._k):
            return sieves.GridSieve(pairing)
        if pairing.screen != "integer" or not keeps_order(self._rescaling) or pairs * width < _PILOT_FROM:
            return None
        picks = spread_out(pairing.left.count, TILE_ROWS, 0.25), spread_out(pairing.right.count, TILE_COLS, 0.5)
        trial, top_k_states = pairing.between(*picks), []
        for panel, thresholds, picked in zip(
            self._panels, (self.thresholds, self._right_thresholds), picks, strict=True
        ):
            statistics = self._statistics(None if panel.statistics is None else panel.statistics[picked])
            top_k_states.append(
                Struct(
                    kernel.TOP_K, {"thresholds": padded_row(len(picked), thresholds[picked]), "statistics": statistics}
                )
            )
        # A packed panel usually meets more than one other.
        packed = (rows + pairing.right.count if self._mode == kernel.ONE_WAY else rows) / pairs / 2
        best, least = [], _WORTH_A_SIEVE
        for prefix in sieves.candidates(pairing, self.thresholds):
            if sieves.relative_cost(prefix, width, 0, packed) >= least:
                continue
            sieve, sides = sieves.Sieve(trial, prefix), [each.array for each in top_k_states]
            passed = kernel.sweep(trial.records, sieve.records, *sides, kernel.ONE_WAY, 0, len(picks[1]), self._buffer)
            if (cost := sieves.relative_cost(prefix, width, passed / len(picks[0]) / len(picks[1]), packed)) >= least:
                break
            best, least = [prefix], cost
        return sieves.Sieve(pairing, *best) if best else None

    def _done(self, columns: int) -> tuple[int, int]:
        """The rows whose lists have begun, and the pairs, once so many columns are swept."""
        rows = self._pairing.left.count
        if self._mode == kernel.DIAGONAL:
            return columns, columns * (columns + 1) // 2
        return rows + columns if self._mode == kernel.BOTH_WAYS else rows, rows * columns

    def _is_wasteful(self, rows: int, pairs: int) -> bool:
        wasted = sum(int(side.array["wasted"][0]) for side in {self._left, self._right})
        # While the lists fill, even a perfect screen lets a few batches through.
        return wasted / kernel.CANONICAL_COST > _WASTE_SHARE * pairs + 3 * (self._k + BATCH) * rows
