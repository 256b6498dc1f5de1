"""The scale, origin and axes in which a job's screens see its rows. They change speed, never a result."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dhub.kernels.packing import AXES
from dhub.metrics.metric import LARGEST_P, Metric

#: Above this, int32 sums of bytes could overflow.
WIDEST_FOR_INTEGERS = 32768
#: Rows this many times as large as an ordinary one have no say in the origin and the axes.
_WILD = 2.0**30


@dataclass(frozen=True)
class Frame:
    """What all panels of a job share, so that their keys compare."""

    #: At least the largest |value|.
    magnitude: float
    #: Near the middle of the rows (for cosine, of their directions), as a product's error grows with norms.
    centre: np.ndarray
    #: Rows, orthonormal or zero, along which the integer screen does not round.
    axes: np.ndarray
    #: The largest |value| of an ordinary row, or 0 if that is unknown.
    typical: float = 0
    #: The two values that binary rows would hold.
    levels: tuple[float, float] = (0, 1)

    @classmethod
    def of(cls, metric: Metric, magnitude: float, sample: np.ndarray, sparse: bool = False) -> Frame:
        sizes = abs(sample).max(axis=1, initial=0)
        typical = float(np.quantile(sizes[sizes > 0], 0.5, method="higher")) if sizes.any() else 0.0
        if sparse or metric.precomputed:
            return cls(magnitude, np.empty(0), np.empty((AXES, 0)), typical)
        levels = (float(sample.min()), float(sample.max())) if sample.size and sample.min() < sample.max() else (0, 1)
        if metric.angular:
            sample = sample / np.maximum(sizes[:, None], 5e-324)
            if len(sample):
                points = metric.points(sample)
                sample = (sample - points.means[:, None]) * points.inverse_norms()[:, None]
        else:
            sample = sample[sizes / _WILD <= typical]
        # Without the extremes, one wild row cannot move the mean.
        kept = np.sort(sample, axis=0)[len(sample) // 8 : len(sample) - len(sample) // 8]
        centre = (kept / max(len(kept), 1)).sum(axis=0)
        axes = np.zeros((AXES, len(centre)))
        if metric.is_product and sample.size and len(centre) <= WIDEST_FOR_INTEGERS:
            axes[: len(centre)] = _axes(sample / 2 - centre / 2)
        return cls(magnitude, centre, axes, typical, levels)

    def scale(self, metric: Metric, largest_p: float, cut_off: bool) -> tuple[float, float]:
        """A power of two that puts keys high in float32's range, and the |value| at which rows are cut off.

        With `cut_off`, a few huge values do not push the ordinary rows' keys out of the range's low end.
        """
        if not metric.degree and not metric.precomputed:
            return 1.0, math.inf
        power = largest_p if largest_p <= LARGEST_P else 1
        top, bottom = int(min(40, 90 / power)), int(min(30, 60 / power))
        bits = needed = math.frexp(self.magnitude)[1]
        # A product of two huge values has to stay finite in the keys' unit.
        if cut_off and self.typical and (metric.is_distance or float(self.magnitude) / 2.0**400 < self.typical):
            bits = min(bits, math.frexp(self.typical)[1] + top + bottom)
        scale = 2.0 ** max(min(top - 1 - bits, 1000 // max(metric.degree, 1)), -1020)
        return scale, 2.0**bits if bits < needed else math.inf


def _axes(rows: np.ndarray) -> np.ndarray:
    """The direction of most spread, such as an outlier feature, and that of the tightest clump of near-copies.

    Rounding along the first would coarsen every row, and along the second would blur the clump's members.
    """
    rows = rows / max(abs(rows).max(), 5e-324)
    # Not BLAS, whose threads would keep spinning while the job starts.
    products = np.einsum("id,jd->ij", rows, rows)
    spread = products[products.diagonal().argmax()]
    for _ in range(4):
        spread = (products * spread).sum(axis=1)
        spread /= max(math.hypot(*spread), 5e-324)
    products -= np.outer(spread, (products * spread).sum(axis=1))
    lengths = np.sqrt(np.maximum(products.diagonal(), 1e-100))
    gaps = 1 - products / np.outer(lengths, lengths)
    # Exact copies are swept as one row, and need no axis.
    gaps[gaps < 1e-9] = np.inf
    nearest = gaps.min(axis=1).argmin()
    clump = gaps[nearest] <= 2 * gaps[nearest].min()
    clump[nearest] = True
    directions = np.einsum("ai,id->da", np.stack([spread, clump]), rows)
    return np.linalg.qr(directions)[0].T
