"""Rank sketches, the candidates that they leave for mutual proximity, and exact counts in balls."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from dhub.folds.strips import check_stop, strips
from dhub.kernels import balls as ball_kernels
from dhub.kernels import ranks as kernel
from dhub.kernels.memory import aligned
from dhub.kernels.pair import TILE, TILE_COLS, TILE_ROWS
from dhub.metrics.operands import padded
from dhub.metrics.screens import Pairing

SORTED_ROWS = 2 * TILE_ROWS
_NO_COLUMN = 2**kernel.LEVEL_SHIFT - 1


@lru_cache(maxsize=256)
def rank_grid(n: int, fineness: int = 1) -> np.ndarray:
    """Ranks from 1 to n, dense at both ends: an anti-hub stands near the last place in everyone's order."""
    ranks = [1]
    while ranks[-1] < n:
        step = min(ranks[-1] / 16, (n - ranks[-1]) / 16, n / 320) / fineness
        ranks.append(ranks[-1] + max(1, int(step)))
    return np.array(ranks, np.int64)


class Sketches:
    """Knots for a block of rows, built from one panel of the corpus after another."""

    def __init__(self, rows: int, corpus: int) -> None:
        self._corpus, self._seen = corpus, 0
        self.knots, self._counts = np.empty((rows, 0), np.float32), np.empty((rows, 0), np.int32)

    @staticmethod
    def bytes_per_row(corpus: int) -> int:
        return 16 * len(rank_grid(corpus, 2))

    def add(self, pairing: Pairing) -> None:
        self._seen += pairing.right.count
        grid = rank_grid(self._seen, 1 if self._seen == self._corpus else 2)
        rows, tile = len(self.knots), aligned((TILE,), np.float32)
        knots, counts = np.empty((rows, len(grid)), np.float32), np.empty((rows, len(grid)), np.int32)
        lines = np.empty((min(SORTED_ROWS, rows), pairing.right.count), np.float32)
        spare, places = np.empty(pairing.right.count, np.uint32), np.empty((2, kernel.DIGITS), np.uint32)
        for row in range(0, rows, SORTED_ROWS):
            check_stop()
            part, keys = slice(row, row + SORTED_ROWS), lines[: rows - row]
            kernel.upper_keys(pairing.records, row, tile, keys)
            kernel.sort_rounded_up(keys.view(np.uint32), spare, places)
            kernel.merge_sorted(self.knots[part], self._counts[part], keys, grid, knots[part], counts[part])
        self.knots, self._counts = knots, counts

    def finish(self) -> np.ndarray:
        """No key lies above the last knot, so that one can stand for every level."""
        self.knots[:, -1] = np.inf
        return self.knots


class Candidates:
    """For each row, the `widths` columns of least level among those under its `ceilings` level."""

    def __init__(self, knots: np.ndarray, widths: np.ndarray, ceilings: np.ndarray) -> None:
        self._knots, self._starts = np.ascontiguousarray(knots), np.append(0, np.cumsum(widths))
        self._heaps = np.repeat((ceilings.astype(np.int64) << kernel.LEVEL_SHIFT) + _NO_COLUMN, widths)

    def add(self, pairing: Pairing, numbers: np.ndarray, knots: np.ndarray) -> None:
        tile, table = aligned((TILE,), np.float32), aligned((knots.shape[1], TILE_COLS), np.float32)
        for start in range(0, pairing.right.count, TILE_COLS):
            check_stop()
            stop = min(start + TILE_COLS, pairing.right.count)
            table[:, : stop - start] = knots[start:stop].T
            kernel.least_levels(
                pairing.records, start, stop, numbers, self._knots, table, self._starts, self._heaps, tile
            )

    def finish(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pairs as rows and columns, and for each row the least level that any other column can have."""
        columns = self._heaps & _NO_COLUMN
        rows = np.repeat(np.arange(len(self._knots)), np.diff(self._starts))
        filled = columns != _NO_COLUMN
        return rows[filled], columns[filled], self._heaps[self._starts[:-1]] >> kernel.LEVEL_SHIFT


class Unions:
    """How many witnesses lie within `radii` of left row x or y. On the surface, only those up to `last`."""

    BYTES_PER_CENTRE = 4 * TILE_COLS + 8
    BYTES_PER_PAIR = ball_kernels.BALLS.itemsize + ball_kernels.EDGES.itemsize

    def __init__(self, x: np.ndarray, y: np.ndarray, radii: np.ndarray, last: np.ndarray | int) -> None:
        self._balls, self._edges = np.zeros(len(x), ball_kernels.BALLS), np.zeros(len(x), ball_kernels.EDGES)
        self._balls["x"], self._balls["y"], self._edges["radius"], self._edges["last"] = x, y, radii, last

    def add(self, pairing: Pairing, first: int) -> None:
        rows = padded(pairing.left.count)
        work = aligned((rows, TILE_COLS), np.float32), np.empty(rows, np.float32), np.empty(2 * TILE_COLS)
        ball_kernels.set_margins(pairing.records, self._balls, self._edges)
        for start, stop in strips(pairing.right.count):
            ball_kernels.count_unions(pairing.records, start, stop, first, self._balls, self._edges, *work)

    @property
    def counts(self) -> np.ndarray:
        return self._balls["count"].copy()
