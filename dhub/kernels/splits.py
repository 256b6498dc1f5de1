"""Find and apply a cut among a few hundred float32 keys, in loops without unpredictable branches."""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels.compiler import helper
from dhub.kernels.memory import Pointer, floats, ints


@helper
def _count_under(keys: Pointer, count: int, cut: Any) -> Any:
    under = np.int32(0)
    for at in range(count):
        under = np.int32(under + (keys[at] <= cut))
    return under


@helper
def _order_of(bits: Any) -> Any:
    """An integer that orders as the float with these bits does, and the other way round."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@helper
def cut_for(address: int, count: int, least: int, most: int) -> Any:
    """A key with at least `least` of the keys at or under it, and if bisection finds one, at most `most`."""
    lowest, highest = np.int32(2**31 - 1), np.int32(-(2**31))
    for at in range(count):
        order = _order_of(ints(address)[at])
        lowest, highest = min(lowest, order), max(highest, order)
    low, high = np.int32(_order_of(lowest)).view(np.float32), np.int32(_order_of(highest)).view(np.float32)
    for _ in range(16 if count > most else 0):
        middle = np.float32(0.5) * low + np.float32(0.5) * high
        under = _count_under(floats(address), count, middle)
        low, high = (middle if under < least else low), (high if under < least else middle)
        if least <= under <= most:
            break
    return high


@helper
def keep_under(keys: Pointer, others: Pointer, count: int, threshold: Any) -> int:
    kept = 0
    for at in range(count):
        key = keys[at]
        keys[kept], others[kept] = key, others[at]
        kept += key <= threshold
    return kept
