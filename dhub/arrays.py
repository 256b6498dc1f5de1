"""Rows of a matrix, and named sets of arrays, which are what a fold gives and a checkpoint holds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Rows: TypeAlias = "np.ndarray | csr_array"
Arrays = dict[str, np.ndarray]


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def numbered(parts: Sequence[Arrays]) -> Arrays:
    """Several sets of arrays as one, under "0/", "1/" and so on."""
    return {name: array for at, arrays in enumerate(parts) for name, array in prefixed(f"{at}/", arrays).items()}


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
