"""The check that a GPU must pass before its first use, since no maker promises how tensor cores round."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from dhub.errors import DeviceError
from dhub.gpu import kernels, launch
from dhub.gpu.device import Device
from dhub.gpu.rows import DeviceKeys, DeviceRows, sum_error
from dhub.metrics.frame import Frame
from dhub.metrics.metric import resolve
from dhub.metrics.screens import Pairing

_DEPTHS = (64, 1024)
#: The largest float16 under 1, all of whose bits are set.
_FULL = 1 - 2.0**-11


def check(device: Device) -> None:
    with device.lane():
        faults = [f"sums of {depth} float16 products" for depth in _DEPTHS if not _sums_hold(device, depth)]
        faults += [f"{name} distances" for name in ("euclidean", "cosine", "dot") if not _keys_hold(device, name)]
    if faults:
        raise DeviceError(
            f"The {device.name} failed dhub's check: its {faults[0]} are off by more than the bound that exact lists "
            f"rest on (PyTorch {torch.__version__}). Use another card or the CPU."
        )


def hard_sums(depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of float16 rows whose products lose the most to a sum that truncates or keeps too few bits."""
    rng, pairs = np.random.default_rng(0), []
    for sign in (1, -1):
        # One large product, first or last, and many that each fall just short of the last bit kept at some precision.
        for bits in range(8, 28):
            for place in (0, -1):
                x, y = np.full(depth, _FULL * 2.0 ** (14 - bits // 2)), np.full(depth, 2.0 ** (14 + -bits // 2))
                x[place] = y[place] = 2.0**14
                pairs.append((x, sign * y))
        # Sums that grow by full mantissas, and sums that cancel after they have grown.
        for signs in (1, np.repeat([1, -1], depth // 2), rng.choice([1, -1], depth)):
            for x, y in (np.full((2, depth), _FULL), rng.uniform(0.5, 1, (2, depth))):
                pairs += [(x * size, sign * signs * y * size) for size in (2.0**14, 2.0**-13)]
    left, right = np.array(pairs, np.float16).swapaxes(0, 1)
    return left, right


def _passed(operands: list[launch.Operand], terms: list[Tensor], caps: Tensor, precision: torch.dtype) -> np.ndarray:
    """For each i, whether the screen passes the pair (i, i) when its left row's cap is caps[i]."""
    rows, at, both = range(len(caps)), np.arange(len(caps)), zip(terms, (caps, caps - np.inf), strict=True)
    sides = [launch.terms(torch.vstack([own, *[cap] * 4]), precision) for own, cap in both]
    bits = launch.screen(operands[0], operands[1], sides, rows, rows, kernels.CAP, False).cpu().numpy()
    return (bits[at, at // 32] >> at % 32 & 1).astype(bool)


def _sums_hold(device: Device, depth: int) -> bool:
    """Through the screen itself: it must pass each pair at its key plus the bound, and none at its key less that."""
    left, right = hard_sums(depth)
    products, unused = left.astype(np.float64) * right, device.upload(np.zeros(1))
    keys, errors = -2 * products.sum(axis=1), 2 * sum_error(depth) * abs(products).sum(axis=1)
    operands = [launch.Operand(device.upload(each), unused, unused) for each in (left, right)]
    terms = [device.upload(np.tile([[0.0], [1.0]], len(left)))] * 2
    above, below = (_passed(operands, terms, device.upload(keys + side * errors), torch.float32) for side in (1, -1))
    return bool(above.all() and not below.any())


def _keys_hold(device: Device, name: str) -> bool:
    """Rounding, both screens and the measuring together, against canonical distances of near and far pairs."""
    rng, metric, count = np.random.default_rng(0), resolve(name, None), 64
    left = rng.standard_normal((count, 40)) * 10.0 ** rng.choice([-40, -6, 0, 0, 0, 3], (count, 1))
    right = left * (1 + rng.standard_normal(left.shape) * 10.0 ** rng.integers(-8, 2, (count, 1)))
    points = [metric.points(each.astype(np.float32)) for each in (left, right)]
    frame = Frame.of(metric, float(abs(np.append(left, right)).max()) * 1.01, left)
    keys, at = DeviceKeys(metric, frame), device.upload(np.arange(count))
    queries, corpus = sides = [DeviceRows(device, keys, each, range(count)) for each in points]
    exact = device.upload(Pairing([metric], points[0], points[1], frame).distances(queries.order, corpus.order))
    low, high = queries.distances(at, corpus, at)
    caps = (exact * keys.gain) ** (2 if keys.rooted else 1)
    return bool(((low <= exact) & (exact <= high)).all()) and all(
        _passed([side.operands[each] for side in sides], [side.terms[each] for side in sides], caps, each).all()
        for each in launch.SCREEN
    )
