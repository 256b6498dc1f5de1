"""Regions: the rows that share their nearest centre, and what a region's bounds say of the values to expect there."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from dhub.arrays import Arrays


@dataclass(frozen=True)
class Regions:
    """One row set's rows, ordered by region."""

    #: Where each region starts, and where the last one ends.
    edges: np.ndarray
    #: The length from each centre to the farthest of its rows.
    radii: np.ndarray
    #: For each corner of the box that holds a region's statistics, an entry per region. No corner if there are none.
    corners: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray, lengths: np.ndarray, statistics: np.ndarray | None = None) -> Regions:
        """`lengths` to their centres and `statistics` are those of the ordered rows."""
        edges = np.append(0, np.cumsum(sizes))

        def extreme(join: np.ufunc, values: np.ndarray) -> np.ndarray:
            found = np.ones((len(sizes), *values.shape[1:]))
            found[sizes > 0] = join.reduceat(values, edges[:-1][sizes > 0])
            return found

        corners = np.empty((0, len(sizes), 0))
        if statistics is not None:
            ends = [(extreme(np.minimum, each), extreme(np.maximum, each)) for each in statistics.T]
            corners = np.array([np.column_stack(corner) for corner in product(*ends)])
        return cls(edges, extreme(np.maximum, lengths), corners)

    @property
    def arrays(self) -> Arrays:
        return dict(vars(self))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.edges)

    def containing(self, places: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(self.edges, places, "right") - 1

    def places(self, regions: np.ndarray) -> np.ndarray:
        """The rows of some regions, one region after the other."""
        sizes = self.edges[regions + 1] - self.edges[regions]
        return np.arange(sizes.sum()) + np.repeat(self.edges[regions] - (np.cumsum(sizes) - sizes), sizes)
