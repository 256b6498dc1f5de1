"""A panel on the GPU, and the bounds on its pairs' keys. docs/gpu.md derives them.

A key is |u − v|² for Euclidean and cosine, and −2 u·v for dot. u is a row times a power of two, or for cosine its
direction.
"""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from dhub.gpu import launch
from dhub.gpu.device import Device
from dhub.metrics.frame import Frame
from dhub.metrics.metric import Metric
from dhub.metrics.points import Points

#: About the share of a row's norm that float16 loses. Any value gives a true bound, and this one a close one.
_BALANCE = 2.0**-12


def sum_error(depth: int) -> float:
    """What tensor cores may lose of a float16 product's float32 sum, as a share of the sum of its terms' sizes."""
    return (depth + 16) * 2.0**-22


class DeviceKeys:
    """How a metric's keys follow from its distances."""

    def __init__(self, metric: Metric, frame: Frame) -> None:
        self.form = metric.form
        self.cosine, self.product, self.rooted = (metric.form == form for form in ("cosine", "dot", "l2"))
        #: It puts keys high in float32's range, which leaves room for small distances.
        self.scale = 1.0 if self.cosine else 2.0 ** (39 - math.frexp(frame.magnitude)[1])
        self.centre = frame.centre * self.scale
        #: A distance times this is the key, or the key's root if `rooted`.
        self.gain = self.scale if self.rooted else 2 * self.scale**2


class DeviceRows:
    """Some of a panel's rows, in a random `order`, so that the first few are a fair sample however they are sorted.

    Under each screen, a key is at least offset[i] + offset[j] − 2 × step[i] × step[j] × the product of its operands.
    """

    def __init__(self, device: Device, keys: DeviceKeys, points: Points, part: range) -> None:
        self.keys, self.count, self.width = keys, len(part), points.rows.shape[1]
        self.order = part.start + np.random.default_rng(self.count).permutation(self.count)
        factors = points.inverse_norms() if keys.cosine else np.full(points.count, keys.scale)
        uploaded = (
            device.upload(points.rows, self.order),
            device.upload(factors, self.order),
            device.upload(keys.centre),
        )
        self._stored = launch.Operand(*uploaded)
        halves, sums = launch.pack(self._stored)
        steps, squares, lost_squares, along = sums.unbind(1)
        norms = (squares.sqrt() + lost_squares.sqrt()).square() * (1 + 2.0**-20)
        # Under cosine a zero vector is at 1 from everything, which is a key of 2.
        self._extra = (self._stored.factors == 0).double()
        offsets, rounding = squares + self._extra, (self.width + 8) * 2.0**-48
        # A row's share of what float64 sums, the canonical one among them, lose beyond a share of the key itself.
        self._doubt = torch.full_like(norms, rounding if keys.cosine else 2.0**-1000 * self.width)
        if keys.product:
            centre_squares = float(np.square(keys.centre).sum())
            offsets = -2 * along - centre_squares
            self._doubt += rounding * (norms + centre_squares) + self.width * (2.0**-535 * keys.scale) ** 2

        def lowered(precision: torch.dtype) -> Tensor:
            kind = torch.finfo(precision)
            return offsets - (self._doubt + rounding * norms + 8 * kind.eps * (norms + offsets.abs()) + 64 * kind.tiny)

        coarseness = lost_squares / _BALANCE + (_BALANCE + sum_error(halves.shape[1])) * norms
        #: By the type that the screen sums in: its operands, and its offsets and steps.
        self.operands = {torch.float32: self._stored._replace(values=halves), torch.float64: self._stored}
        self.terms = {
            torch.float32: torch.stack([lowered(torch.float32) - coarseness, steps]),
            torch.float64: torch.stack([lowered(torch.float64), torch.ones_like(steps)]),
        }
        device.finish()

    @staticmethod
    def bytes_each(points: Points) -> int:
        width = points.rows.shape[1]
        return width * points.rows.itemsize + 2 * (width + launch.DEPTH_STEP) + 64

    def distances(self, i: Tensor, others: DeviceRows, j: Tensor) -> tuple[Tensor, Tensor]:
        """Bounds from below and above on the canonical distances of listed pairs."""
        keys = launch.measure(self._stored, others._stored, i, j, self.keys.product)
        if self.keys.cosine:
            keys += self._extra[i] + others._extra[j]
        error = keys.abs() * ((self.width + 8) * 2.0**-49) + self._doubt[i] + others._doubt[j]
        low, high = keys - error, keys + error
        if not self.keys.product:
            low = low.clamp(min=0)
        if self.keys.rooted:
            low, high = low.sqrt(), high.sqrt()
        return low / self.keys.gain, high / self.keys.gain
