"""Rank sketches, and the candidates that they leave for mutual proximity."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from dhub.arrays import Arrays
from dhub.folds.base import Fold, FoldCost
from dhub.folds.panel import Meeting, Panel
from dhub.folds.slices import check_stop
from dhub.kernels import ranks as kernel
from dhub.kernels import rivals
from dhub.kernels.memory import Struct, aligned
from dhub.kernels.pair import TILE, TILE_COLS, TILE_ROWS

_SORTED_ROWS = 2 * TILE_ROWS
#: Keys within this share of each other may be equal.
_PLATEAU = 1e-3
_NO_COLUMN = 2**kernel.LEVEL_SHIFT - 1


@lru_cache(maxsize=256)
def rank_grid(n: int, fineness: int = 1) -> np.ndarray:
    """Ranks from 1 to n, dense at both ends: an anti-hub stands near the last place in everyone's order."""
    ranks = [1]
    while ranks[-1] < n:
        step = min(ranks[-1] / 16, (n - ranks[-1]) / 16, n / 320) / fineness
        ranks.append(ranks[-1] + max(1, int(step)))
    return np.array(ranks, np.int64)


@dataclass(frozen=True)
class Sketches(Fold):
    """Each row's "knots": for each rank of the grid, a key under which at least so many of the `n` columns lie."""

    n: int

    layout = "rows"

    @property
    def cost(self) -> FoldCost:
        sizes = {"kept": 4 * len(rank_grid(self.n)), "left": 16 * len(rank_grid(self.n, 2))}
        return FoldCost("tight", **sizes, right=4 * _SORTED_ROWS + 4, nanoseconds=3)

    def start(self, left: Panel) -> dict[str, Any]:
        rows = len(left.numbers)
        return {"seen": 0, "knots": np.empty((rows, 0), np.float32), "counts": np.empty((rows, 0), np.int32)}

    def update(self, state: dict[str, Any], meeting: Meeting) -> None:
        pairing = meeting.tight(rough=True)
        seen = state["seen"] + pairing.right.count
        grid = rank_grid(seen, 1 if seen == self.n else 2)
        rows, tile = len(state["knots"]), aligned((TILE,), np.float32)
        knots, counts = np.empty((rows, len(grid)), np.float32), np.empty((rows, len(grid)), np.int32)
        key_rows = np.empty((min(_SORTED_ROWS, rows), pairing.right.count), np.float32)
        spare, places = np.empty(pairing.right.count, np.uint32), np.empty((2, kernel.DIGITS), np.uint32)
        for row in range(0, rows, _SORTED_ROWS):
            check_stop()
            part, keys = slice(row, row + _SORTED_ROWS), key_rows[: rows - row]
            kernel.upper_keys(pairing.records, row, tile, keys)
            kernel.sort_rounded_up(keys.view(np.uint32), spare, places)
            kernel.merge_sorted(state["knots"][part], state["counts"][part], keys, grid, knots[part], counts[part])
        state |= {"seen": seen, "knots": knots, "counts": counts}

    def finish(self, state: dict[str, Any]) -> Arrays:
        """No key lies above the last knot, so that one can stand for every level."""
        state["knots"][:, -1] = np.inf
        return {"knots": state["knots"]}


def _knot_tables(right: Panel) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each tile's columns, with their knots as [knot][column]. A later copy, of "sizes" 0, is under no level."""
    assert right.statistics is not None
    table, later = aligned((right.statistics.shape[1], TILE_COLS), np.float32), right.attached["sizes"][:, 0] == 0
    for start in range(0, len(later), TILE_COLS):
        check_stop()
        stop = min(start + TILE_COLS, len(later))
        table[:, : stop - start] = right.statistics[start:stop].T
        table[:, np.flatnonzero(later[start:stop])] = np.nan
        yield start, stop, table


@dataclass(frozen=True)
class Candidates(Fold):
    """As "partners", each row's `width` columns of least level. Both sides' statistics are their knots.

    "frontiers" is the least union that any other column can have, given the `bounds` of each level.
    """

    width: int
    bounds: np.ndarray

    layout = "rows"

    @property
    def cost(self) -> FoldCost:
        return FoldCost("tight", kept=4 * self.width + 8, left=32 * self.width + len(self.bounds) + 64, right=16)

    def start(self, left: Panel) -> Arrays:
        assert left.statistics is not None
        knots = left.statistics
        # Where most points lie at one distance, no sketch tells them apart, and `Rivals` does better.
        middle = knots[:, np.searchsorted(self.bounds[:-1], self.bounds[-1] // 2) - 1, None]
        nearer = (knots < middle * np.float32(1 - _PLATEAU)).sum(axis=1)
        ceilings = np.where(self.bounds[nearer] < self.bounds[-1] // 8, nearer, len(self.bounds))
        return {"heaps": np.repeat((ceilings << kernel.LEVEL_SHIFT) + _NO_COLUMN, self.width)}

    def update(self, state: Arrays, meeting: Meeting) -> None:
        pairing, of_left, right = meeting.tight(rough=True), meeting.left.statistics, meeting.right
        tile, starts = aligned((TILE,), np.float32), np.arange(0, len(state["heaps"]) + 1, self.width)
        for start, stop, table in _knot_tables(right):
            kernel.least_levels(
                pairing.records, start, stop, right.numbers, of_left, table, starts, state["heaps"], tile
            )

    def finish(self, state: Arrays) -> Arrays:
        heaps = state["heaps"].reshape(-1, self.width)
        columns = heaps & _NO_COLUMN
        partners = np.where(columns == _NO_COLUMN, -1, columns).astype(np.int32)
        return {"partners": partners, "frontiers": np.append(self.bounds, np.inf)[heaps[:, 0] >> kernel.LEVEL_SHIFT]}


@dataclass(frozen=True)
class Rivals(Fold):
    """As "partners" at "radii", each row's `width` nearest columns among those under its attached "ceilings" level.

    Sketches cannot tell how many points lie at exactly one distance, but here they are counted. So "frontiers",
    the least union of any other column, sees a row whose ball holds all `n` points as soon as it holds a stranger.
    Columns that cannot beat the attached "unions" or are among the "known" are dropped; "lengths" counts the rest.
    """

    width: int
    n: int
    #: Of columns that tie at a union of n, how many of the lowest suffice. None if ties do not go by the row.
    lowest: int | None

    layout = "rows"

    @property
    def cost(self) -> FoldCost:
        return FoldCost("tight", kept=20 * self.width + 16, left=96 * self.width + 64, right=16, nanoseconds=5)

    def start(self, left: Panel) -> Arrays:
        assert left.statistics is not None
        tops, shape = left.attached["ceilings"][:, 0].astype(np.int64) - 1, (len(left.numbers), self.width)
        heaps = {"radii": np.full(shape, np.inf), "entries": np.full(shape, rivals.NOBODY)}
        rows = {"tops": tops, "thresholds": left.statistics[np.arange(len(tops)), tops], "spilled": np.zeros_like(tops)}
        rows |= {"unions": left.attached["unions"][:, 0], "known": left.attached["known"]}
        return heaps | rows | {"free": np.full(len(tops), self.width)}

    def update(self, state: Arrays, meeting: Meeting) -> None:
        pairing, right, buffer = meeting.tight(rough=True), meeting.right, aligned((2 * TILE,), np.float32)
        columns = {"numbers": right.numbers, "sizes": right.attached["sizes"].astype(np.int64), "width": self.width}
        struct = Struct(rivals.RIVALS, {name: (state | columns)[name] for name in rivals.RIVALS.names or ()})
        for start, stop, table in _knot_tables(right):
            rivals.nearest_rivals(pairing.records, start, stop, struct.array, table, buffer)

    def finish(self, state: Arrays) -> Arrays:
        radii, entries = state["radii"], state["entries"]
        within = (entries & (2**rivals.SIZE_BITS - 1)).sum(axis=1) + state["spilled"]
        kept, frontiers = entries != rivals.NOBODY, np.where(state["free"] > 0, np.inf, within)
        farthest = radii == radii.max(axis=1, where=kept, initial=-np.inf, keepdims=True)
        kept &= ~(farthest & (within > state["unions"])[:, None])
        holds_all = farthest & kept & (within == self.n)[:, None]
        if self.lowest and self.lowest <= self.width:
            last = np.partition(np.where(holds_all, entries, rivals.NOBODY), self.lowest - 1)[:, self.lowest - 1]
            kept &= ~(holds_all & (entries > last[:, None]))
            frontiers[last != rivals.NOBODY] = np.inf
        offsets = np.arange(len(radii))[:, None] * (self.n + 1)
        kept[kept] = np.isin(((entries >> rivals.SIZE_BITS) + offsets)[kept], state["known"] + offsets, invert=True)
        lengths = kept.sum(axis=1)
        found = {"partners": np.full(radii.shape, -1, np.int32), "radii": np.zeros_like(radii)}
        found["reaches"], first = np.zeros_like(radii), np.arange(self.width) < lengths[:, None]
        found["partners"][first], found["radii"][first] = entries[kept] >> rivals.SIZE_BITS, radii[kept]
        # A ball without a surface has no witness to decide.
        found["reaches"][first] = np.where(holds_all[kept], np.inf, radii[kept])
        return found | {"frontiers": frontiers, "lengths": lengths}
