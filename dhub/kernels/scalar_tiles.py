"""Tiles that no dense vector kernel fills: sparse rows, and any metric through its canonical form."""

from __future__ import annotations

from functools import cache

import numpy as np

from dhub.kernels.compiler import callback, helper, kernel
from dhub.kernels.forms import scalar_step
from dhub.kernels.memory import Pointer, Record, call, doubles, ints, layout, longs, shift
from dhub.kernels.pair import HUGE, TILE_COLS, TILE_ROWS, TILE_SIGNATURE, key_of

#: One stored value of the right panel, in an index by tile and feature.
ENTRY = layout("feature column", "value power")


@cache
def canonical() -> int:
    """Needs the columns' numbers as the right operand, and a row of float64 scratch as its terms."""

    def tile(pair: Record, row: int, column: int, out: Pointer) -> None:
        a, b = pair.left, pair.right
        count, tile_row, shrink = min(TILE_COLS, b.count - column), doubles(b.terms), 1 / np.sqrt(pair.growth)
        for i in range(min(TILE_ROWS, a.count - row)):
            call(pair.exact, (pair, a, row + i, b, shift(ints(b.operand), column), count, tile_row))
            for j in range(count):
                key = max(min(key_of(pair, tile_row[j]), HUGE), -HUGE)
                out[i * TILE_COLS + j] = (key * shrink if key > 0 else key / shrink) - pair.absolute_error

    return callback(TILE_SIGNATURE, "tile_canonical", tile)


@helper
def _bucket(feature: int, count: int) -> int:
    return ((feature * 0x9E3779B1) & 0xFFFFFFFF) * count >> 32


@kernel
def index_by_feature(starts: np.ndarray, features: np.ndarray, buckets: np.ndarray, out: np.ndarray) -> None:
    """Counting-sort each tile's values by a hash of the feature, with two buckets a value.

    `out[value]` gets its place, and `buckets`, which starts as zeros, where each bucket begins.
    """
    for column in range(0, len(starts) - 1, TILE_COLS):
        first, last = starts[column], starts[min(column + TILE_COLS, len(starts) - 1)]
        for at in range(first, last):
            out[at] = 2 * first + _bucket(np.int64(features[at]), 2 * (last - first))
            buckets[out[at]] += 1
    for at in range(1, len(buckets)):
        buckets[at] += buckets[at - 1]
    for at in range(len(out)):
        bucket = out[at]
        buckets[bucket] -= 1
        out[at] = buckets[bucket]


@helper
def _as_is(total: float, of_left: float, of_right: float, shrink: float, width: int) -> float:
    return total


@helper
def _less_means(total: float, of_left: float, of_right: float, shrink: float, width: int) -> float:
    return total + of_left * of_right


@helper
def _share(total: float, of_left: float, of_right: float, shrink: float, width: int) -> float:
    return total * (shrink / width)


@helper
def _share_of_union(total: float, of_left: float, of_right: float, shrink: float, width: int) -> float:
    return 2 * total * shrink / max(total + of_left + of_right, 1.0)


#: Whether a shared feature takes off just twice the product, and what makes a key of the sum.
_SPARSE_FORMS = {
    **dict.fromkeys(("l1", "quarters", "power"), (False, _as_is)),
    **dict.fromkeys(("l2", "dot", "cosine"), (True, _as_is)),
    "correlation": (True, _less_means),
    "hamming": (False, _share),
    "jaccard": (False, _share_of_union),
}


@cache
def sparse(form: str) -> int:
    """Each row's own sum, corrected at the features that the two share.

    The terms are those sums, a row of scratch, and a second number per row for the form's last step.
    """
    step, (is_product, finish) = scalar_step(form), _SPARSE_FORMS[form]

    def tile(pair: Record, row: int, column: int, out: Pointer) -> None:
        a, b, count = pair.left, pair.right, min(TILE_COLS, pair.right.count - column)
        first, last = longs(b.starts)[column], longs(b.starts)[column + count]
        buckets, offsets = shift(ints(b.buckets), 2 * first), shift(doubles(b.terms), column)
        tile_row, shrink, width = shift(doubles(b.terms), b.pitch), 1 / np.sqrt(pair.growth), pair.width
        for i in range(row, min(row + TILE_ROWS, a.count)):
            for j in range(count):
                tile_row[j] = doubles(a.terms)[i] + offsets[j]
            for at in range(longs(a.starts)[i], longs(a.starts)[i + 1] if last > first else 0):
                feature = np.int64(ints(a.features)[at])
                bucket = _bucket(feature, 2 * (last - first))
                for entry in range(buckets[bucket], buckets[bucket + 1]):
                    whole, real = shift(longs(b.operand), 4 * entry), shift(doubles(b.operand), 4 * entry)
                    if whole[0] != feature:
                        continue
                    x, x_power = doubles(a.operand)[2 * at], doubles(a.operand)[2 * at + 1]
                    if is_product:
                        tile_row[whole[1]] -= 2 * x * real[2]
                    else:
                        tile_row[whole[1]] += step(0.0, x, real[2], pair.p) - x_power - real[3]
            of_left, of_right = doubles(a.terms)[a.pitch + TILE_COLS + i], shift(tile_row, TILE_COLS + column)
            for j in range(count):
                out[(i - row) * TILE_COLS + j] = finish(tile_row[j], of_left, of_right[j], shrink, width)

    return callback(TILE_SIGNATURE, f"tile_sparse_{form}", tile)
