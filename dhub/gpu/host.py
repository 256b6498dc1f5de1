"""The host's half of a side: the CPU decides the pairs that the GPU has shortlisted, as it always does."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dhub.errors import DeviceError
from dhub.folds.lists import Lists
from dhub.folds.panel import Panel
from dhub.folds.slices import slices
from dhub.kernels import shortlist
from dhub.metrics.frame import Frame
from dhub.metrics.metric import Metric
from dhub.metrics.screens import Pairing
from dhub.rescalings.base import Rescaling, statistics_struct

#: The most pairs of a shortlist, per wanted neighbour.
MOST_SHORTLISTED = 2
#: Rows go to the GPU through page-locked memory in pieces of this size.
PIECE_BYTES = 2**22
_PAIRS_AT_ONCE = 4096


def host_bytes(k: int) -> tuple[int, int]:
    """What a meeting on the GPU takes of the host's memory: per row of either panel, and beside."""
    return MOST_SHORTLISTED * (k + 1) * 48 + 128, 4 * PIECE_BYTES


class Shortlist(NamedTuple):
    """Pairs of two panels' points, those of one row together, with the GPU's bounds on their values."""

    rows: np.ndarray
    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray


class HostLists:
    def __init__(
        self, metric: Metric, frame: Frame, panel: Panel, lists: Lists | None, rescaling: Rescaling | None
    ) -> None:
        self._metric, self._frame, self.lists, self.rescaling = metric, frame, lists, rescaling
        self.points, self._struct = panel.points, statistics_struct(rescaling, panel.statistics)
        self.statistics: Any = None if panel.statistics is None else panel.statistics.astype(np.float64, copy=False)
        #: A point stands for a group of copies, which have their rows in the lists and their numbers in the corpus.
        self._starts, members = panel.groups.starts, panel.groups.members
        self._members, self._numbers = members + panel.offset, panel.numbers[members].astype(np.int64)

    def thresholds(self, points: np.ndarray) -> np.ndarray:
        """The worst value in the lists of each point's copies."""
        if not self.lists:
            return np.zeros(len(points))
        first, starts = points.min(), self._starts[points.min() : points.max() + 2]
        worst = self.lists.arrays["values"][self._members[starts[0] : starts[-1]], -1]
        return np.maximum.reduceat(worst, starts[:-1] - starts[0])[points - first]

    def decide(self, found: Shortlist, others: HostLists) -> None:
        if not self.lists:
            return
        pairing, lists = Pairing([self._metric], self.points, others.points, self._frame), self.lists.struct()
        groups = self._starts, self._members, others._starts, others._numbers
        for start, stop in slices(len(found.rows), _PAIRS_AT_ONCE):
            rows, columns, low, high = (field[start:stop] for field in found)
            distances, values = pairing.distances(rows, columns), np.empty(len(rows))
            shortlist.rescale_pairs(self._struct.array, others._struct.array, rows, columns, distances, values)
            if ((values < low) | (values > high)).any():
                raise DeviceError(
                    "The card gave a distance that the CPU does not confirm, so its lists cannot be trusted. "
                    "Start afresh, on another card or on the CPU."
                )
            shortlist.offer_pairs(lists.array, rows, columns, values, distances, *groups)
