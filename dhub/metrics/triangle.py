"""What the triangle inequality says of canonical distances, their rounding allowed for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dhub.metrics.base import Metric


@dataclass(frozen=True)
class Triangle:
    """Works on *lengths*, which obey the inequality: distances to the metric's power `triangle`."""

    metric: Metric
    width: int

    @property
    def _power(self) -> float:
        assert self.metric.triangle is not None
        return self.metric.triangle

    def lengths(self, distances: np.ndarray) -> np.ndarray:
        return distances if self._power == 1 else distances**self._power

    def lower_bounds(
        self, to_centre: np.ndarray, radius: np.ndarray, to_own: np.ndarray, spread: np.ndarray
    ) -> np.ndarray:
        """The least canonical distance from a point to any row that lies within `radius` of a centre.

        Those rows are no farther from that centre than from the point's own, which is `to_own` away. The point may
        be anywhere within `spread` of where `to_centre` was taken. All arguments are lengths.
        """
        # Where a lower bound is positive `to_centre` is the largest length, so this covers the errors of all.
        absolute = (self.width + 8) * 2.0**-50 if self.metric.angular else 1e-300
        lower_bounds = to_centre * (1 - (self.width + 2**20) * 2.0**-48) - (spread + 8 * absolute**self._power)
        lower_bounds = np.maximum(np.maximum(lower_bounds - radius, (lower_bounds - to_own) / 2), 0)
        return lower_bounds if self._power == 1 else lower_bounds ** (1 / self._power)
