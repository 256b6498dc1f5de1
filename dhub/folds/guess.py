"""Thresholds for lists that are still empty, which would otherwise take in most of what they meet first."""

from __future__ import annotations

import math

import numpy as np

from dhub.folds.panel import Panel
from dhub.folds.slices import slices
from dhub.kernels.guess import guess_thresholds
from dhub.kernels.memory import aligned
from dhub.kernels.pair import SLACK, TILE, TILE_COLS, TILE_ROWS
from dhub.metrics.screens import Pairing
from dhub.rescalings.base import Rescaling, statistics_struct

#: The sample is at most this share of the columns, holds about this many neighbours, and costs this per neighbour.
_SHARE, _NEIGHBORS, _NANOSECONDS = 1 / 8, 7, 200
#: Standard deviations of room, which leave about one guess in a hundred too low.
_MARGIN = 2.5
_SLICE_ROWS = 16 * TILE_ROWS
#: For each neighbour, the columns around a row that are looked at, and the slots for their keys; and the most slots.
_COLUMNS, _SLOTS, _MOST_SLOTS = 16, 3, 8 * TILE_COLS


def guessed_thresholds(
    pairing: Pairing, left: Panel, right: Panel, k: int, rescaling: Rescaling | None
) -> np.ndarray | None:
    """One threshold per left row, or None where the panel is too short to sample."""
    metric, (count, width) = pairing.metric, right.points.rows.shape
    affordable = k * _NANOSECONDS / (width * metric.costs.screen)
    if k == 1 and TILE_COLS <= count <= affordable and left is not right:
        return _thresholds(pairing, left, right, k, count, rescaling)
    reach = min(max(right.reach, _COLUMNS * k), affordable, count)
    if left is right and right.reach and _SLOTS * k <= _MOST_SLOTS and reach >= max(2 * _SLOTS * k, TILE_COLS):
        return _thresholds(pairing, left, right, k + 1, reach, rescaling)
    if not (size := int(min(count * min(_SHARE, _NEIGHBORS / k), affordable)) // TILE_COLS * TILE_COLS):
        return None
    chosen = np.zeros(count, bool)
    chosen[np.random.default_rng(0).choice(count, size, replace=False)] = True
    sample, expected = right.only(chosen), k * size / count
    pairing = Pairing([metric], left.points, sample.points, pairing.frame, pairing.screen, for_nearest=True)
    return _thresholds(
        pairing, left, sample, math.ceil(expected + _MARGIN * math.sqrt(expected) + 0.5), size, rescaling
    )


def _thresholds(
    pairing: Pairing, left: Panel, right: Panel, rank: int, reach: float, rescaling: Rescaling | None
) -> np.ndarray:
    sides = [statistics_struct(rescaling, each.statistics, pairing) for each in (left, right)]
    statistics = np.concatenate([side.array for side in sides])
    buffer = aligned((TILE + TILE_COLS + math.ceil(_SLOTS * rank / TILE_COLS) * TILE,), np.float32)
    thresholds, columns = np.empty(left.points.count, np.float32), math.ceil(reach / TILE_COLS) * TILE_COLS
    for start, stop in slices(left.points.count, _SLICE_ROWS):
        guess_thresholds(pairing.records, statistics, rank, columns, start, stop, buffer, thresholds)
    # A guess may be the last neighbour's own bound, and has to clear its key.
    with np.errstate(over="ignore", invalid="ignore"):
        return thresholds + abs(thresholds) * np.float32(pairing.records["growth"][0] - 1 + 8 * SLACK)
