"""One run of the top-k kernel in which each left row meets only the right rows of the regions that it probes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dhub.folds.lists import Lists
from dhub.folds.panel import Panel
from dhub.folds.slices import slices
from dhub.folds.sweep import Sweep
from dhub.kernels import probes as kernel
from dhub.kernels import tiles
from dhub.kernels.memory import aligned
from dhub.kernels.pair import TILE_ROWS
from dhub.metrics.operands import padded
from dhub.metrics.screens import Pairing
from dhub.rescalings.base import Rescaling


@dataclass(frozen=True)
class Probes:
    """Which points of a left panel meet which of a right one, whose points lie region by region."""

    #: Where each region's points start, and where the last one's end.
    hosts: np.ndarray
    #: The left points that probe each region, and where each region's start.
    visitors: np.ndarray
    edges: np.ndarray

    @classmethod
    def of(cls, probes: np.ndarray, first_region: int, hosts: np.ndarray) -> Probes:
        """`probes` has some regions for each left point. The right panel's are numbered from `first_region`."""
        counts, latest = np.zeros((2, len(hosts) - 1), np.int64)
        kernel.by_region(probes, first_region, counts, latest, np.empty(0, np.int32))
        edges = np.append(0, np.cumsum(counts))
        visitors = np.empty(edges[-1], np.int32)
        kernel.by_region(probes, first_region, edges[:-1].copy(), latest, visitors)
        return cls(hosts, visitors, edges)


class ProbedSweep(Sweep):
    """For the screens that multiply rows. The right rows collect neighbours too, if they have lists."""

    def __init__(
        self,
        pairing: Pairing,
        left: Panel,
        right: Panel,
        left_lists: list[Lists],
        right_lists: list[Lists] | None,
        rescaling: Rescaling | None,
    ) -> None:
        super().__init__(pairing, left, right, left_lists, right_lists, rescaling)
        self._pairs = np.concatenate([pairing.records] * 2)
        self._states = np.concatenate([self._left.array, self._right.array, self._left.array])
        window, gathered, pitch = self._pairs["left"][1], self._states[2], padded(TILE_ROWS)
        window["pitch"] = pitch
        rooms = [
            (window, "operand", int(pairing.records["depth"][0]) * TILE_ROWS),
            (window, "terms", kernel.TERMS * pitch),
            (gathered, "thresholds", pitch),
            (gathered["statistics"], "fast", pitch),
            (gathered["statistics"], "exact", 2 * TILE_ROWS * int(gathered["statistics"]["width"])),
        ]
        self._rooms = [aligned((words,), np.int32) for _, _, words in rooms]
        for (record, field, _), room in zip(rooms, self._rooms, strict=True):
            record[field] = room.ctypes.data

    def visit(self, probes: Probes) -> None:
        group, count = tiles.recipe(self._pairing.screen).columns, self._pairing.right.count
        self._columns(None, 0, 0)  # This only sets the thresholds.
        for start, stop in slices(len(probes.hosts) - 1, 1):
            regions = probes.hosts[start : stop + 1], probes.edges[start : stop + 1], probes.visitors
            kernel.visit(self._pairs, self._states, *regions, group, self._buffer)
        self._columns(None, count, count)  # This only decides the pairs that still wait.
