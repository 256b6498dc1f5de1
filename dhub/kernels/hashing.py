"""A 128-bit hash of each row's values, the same for any number type and for dense or sparse storage."""

from __future__ import annotations

from typing import Any

import numpy as np

from dhub.kernels.compiler import helper, kernel
from dhub.kernels.lists import mix
from dhub.kernels.memory import bits_of

_NO_SIGN = 2**63 - 1


@helper
def _absorb(state: tuple, keys: np.ndarray, feature: int, value: Any) -> tuple:
    bits = bits_of(np.float64(value))
    size, word = bits & _NO_SIGN, np.uint64(bits)
    low, high = mix(word + keys[0, feature]), mix(word ^ keys[1, feature])
    zero = np.uint64(0)
    return state[0] + (low if size else zero), state[1] + (high if size else zero), max(state[2], size)


@kernel
def feature_keys(features: np.ndarray, keys: np.ndarray) -> None:
    for at in range(len(features)):
        keys[0, at] = mix(np.uint64(features[at]) + np.uint64(0x9E3779B97F4A7C15))
        keys[1, at] = mix(keys[0, at])


@kernel
def hash_rows(
    values: np.ndarray,
    starts: np.ndarray,
    keys: np.ndarray,
    dense: bool,
    hashes: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """`keys` has a column per feature if `dense`, else per value. `sizes` gets the bits of max |value|."""
    for row in range(len(hashes)):
        state, own = (np.uint64(0), np.uint64(0), 0), values[starts[row] : starts[row + 1]]
        first = np.uint64(0 if dense else starts[row])
        for at in range(len(own)):
            state = _absorb(state, keys, first + np.uint64(at), own[at])
        hashes[row, 0], hashes[row, 1], sizes[row] = state
