"""A panel of rows as the neighbour fold takes it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dhub.metrics.points import Groups, Points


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

    def only(self, kept: np.ndarray) -> Panel:
        """The groups that a mask keeps."""
        points = Points(self.points.rows[kept], cosine=self.points.cosine)
        statistics = None if self.statistics is None else self.statistics[kept]
        return replace(self, points=points, groups=self.groups.only(kept), statistics=statistics)
