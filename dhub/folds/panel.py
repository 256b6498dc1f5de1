"""What a fold sees: loaded panels of rows, two at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dhub.folds.slices import check_stop
from dhub.metrics.frame import Frame
from dhub.metrics.metric import Metric
from dhub.metrics.points import Groups, Points
from dhub.metrics.screens import Pairing, tight_pairing

TILE_VALUES = 2**16


@dataclass(frozen=True)
class Panel:
    """Consecutive rows of one side of a pass. Threads share panels, so no fold may change one."""

    #: One per group, or the rows of a distance matrix until they meet their columns.
    points: Any
    #: Each row on its own, unless the fold takes copies together.
    groups: Groups
    #: Each row's number in its matrix.
    numbers: np.ndarray
    #: The first row's place in its block.
    offset: int
    #: A reduction's statistics, an entry per group.
    statistics: np.ndarray | None = None
    #: The side's other values, an entry per row.
    attached: Mapping[str, np.ndarray] = field(default_factory=dict)
    #: The same rows in the pass's further spaces.
    images: Sequence[Any] = ()
    #: For a side with partners: where each row, and then each of its partners, stands in `points`.
    places: np.ndarray | None = None
    #: If near rows follow each other: the stretch around a row that holds many of its neighbours.
    reach: int = 0

    @property
    def within(self) -> slice:
        """The panel's part of an array with an entry per row of its block."""
        return slice(self.offset, self.offset + len(self.numbers))

    def only(self, kept: np.ndarray) -> Panel:
        """The groups that a mask keeps."""
        statistics = None if self.statistics is None else self.statistics[kept]
        return replace(self, points=self.points.only(kept), groups=self.groups.only(kept), statistics=statistics)


@dataclass(frozen=True)
class Meeting:
    """All pairs of a left and a right panel. `left is right` where a symmetric pass's panel meets itself."""

    left: Panel
    right: Panel
    #: One of each per space.
    metrics: Sequence[Metric]
    frames: Sequence[Frame]

    def _points(self, space: int) -> list[Points]:
        return [(panel.points, *panel.images)[space] for panel in (self.left, self.right)]

    def exact(self, space: int = 0) -> Pairing:
        """For canonical distances alone."""
        left, right = self._points(space)
        return Pairing([self.metrics[space]], left, right, self.frames[space])

    def tight(self, space: int = 0, rough: bool = False) -> Pairing:
        """For fast tiles of close lower and upper bounds. `rough` ones may be ten times as wide, and are faster."""
        left, right = self._points(space)
        return tight_pairing(self.metrics[space], left, right, self.frames[space], rough)

    def tiles(self, least_rows: int = 1) -> Iterator[tuple[slice, np.ndarray]]:
        """A few left rows at a time, with their canonical distances to all the right ones."""
        pairing = self.exact()
        step = max(least_rows, TILE_VALUES // pairing.right.count)
        for start in range(0, pairing.left.count, step):
            check_stop()
            yield slice(start, start + step), pairing.matrix(start, start + step)
