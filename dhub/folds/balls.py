"""Exact counts of the columns in balls around listed rows: the step that mutual proximity and ranks share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dhub.arrays import Arrays
from dhub.folds.base import Fold, FoldCost
from dhub.folds.panel import Meeting, Panel
from dhub.folds.slices import slices
from dhub.kernels import balls as kernel
from dhub.kernels.memory import Struct, aligned

#: A ball in the kernel's form, and while it is sorted.
_BALL_BYTES = 64
_EVERY_COLUMN = 2**40


def _distinct(centres: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centres and radii of the different balls, and which of those each given one is."""
    firsts, table = np.empty(len(centres), np.int32), np.full(2 << len(centres).bit_length(), -1, np.int32)
    kernel.find_firsts(centres, radii, table, firsts)
    is_first = firsts == np.arange(len(firsts), dtype=np.int32)
    return centres[is_first], radii[is_first], (np.cumsum(is_first, dtype=np.int32) - 1)[firsts]


@dataclass(frozen=True)
class BallCounts(Fold):
    """As "counts", how many columns lie within each of the attached "radii" of a row or of its partner there.

    If the partners are not loaded, only the row is a centre, and a column on the surface counts only up to the
    partner's number: the count is then the partner's rank, with ties to the lower row.
    """

    width: int

    @property
    def cost(self) -> FoldCost:
        sizes = {"kept": 4 * self.width, "left": 2 * _BALL_BYTES * self.width, "point": 32}
        return FoldCost("tight", **sizes, nanoseconds=0.1 * self.width)

    def start(self, left: Panel) -> Arrays:
        partners = left.attached["partners"]
        listed = partners >= 0
        rows = np.arange(len(listed), dtype=np.int32).repeat(listed.sum(axis=1))
        radii = left.attached["radii"][listed]
        if left.places is None:
            centres, lasts, balls = rows, partners[listed], np.arange(len(rows)).repeat(2)
        else:
            both = np.column_stack([left.places[rows, 0], left.places[:, 1:][listed]]).reshape(-1)
            centres, radii, balls = _distinct(both, radii.repeat(2))
            lasts = np.broadcast_to(_EVERY_COLUMN, len(centres))
        # The upper halves of non-negative floats order as they do, and one key sorts far faster than two.
        order = np.argsort((centres.astype(np.int64) << 32) - (abs(radii).view(np.int64) >> 32))
        places = np.empty(len(order), np.int32)
        places[order] = np.arange(len(order))
        state = {"centres": centres[order].astype(np.int32), "radii": radii[order], "listed": listed}
        state |= {"lasts": lasts[order].astype(np.int64, copy=False), "unions": places[balls].reshape(-1, 2)}
        return state | {"counts": np.zeros(len(rows), np.int32)}

    def update(self, state: Arrays, meeting: Meeting) -> None:
        pairing, first, count = meeting.tight(rough=True), int(meeting.right.numbers[0]), len(state["radii"])
        fields: dict[str, Any] = {name: state[name] for name in ("radii", "lasts")}
        fields["starts"] = np.searchsorted(state["centres"], np.arange(pairing.left.count + 1))
        fields |= {"margins": np.empty((count, 2), np.float32), "masks": np.zeros((count, 2), np.int64)}
        kernel.set_margins(pairing.records, state["centres"], state["radii"], fields["margins"])
        fields["doubts"] = np.empty((2 * np.diff(fields["starts"]).max(), 2), np.int64)
        fields |= {"filled": np.zeros(pairing.left.count, np.int32), "recheck": pairing.recheck(above=True)}
        balls = Struct(kernel.BALLS, fields)
        work = balls.array, state["unions"], state["counts"], aligned((kernel.SCRATCH,), np.float32)
        for start, stop in slices(pairing.right.count):
            kernel.count_unions(pairing.records, start, stop, first, *work)

    def finish(self, state: Arrays) -> Arrays:
        counts = np.zeros(state["listed"].shape, np.int32)
        counts[state["listed"]] = state["counts"]
        return {"counts": counts}

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return {"counts": first["counts"] + second["counts"]}
