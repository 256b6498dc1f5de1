"""Secondary distances that follow from a pair's distance and a few statistics of each of its points.

Each has a canonical `value` to rank on, a lower bound on a whole tile, and the `limit` that a bound
must pass for its pair to reach a given value.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dhub.kernels.compiler import helper
from dhub.kernels.memory import doubles, floats, ints, layout, shift
from dhub.kernels.pair import SLACK, TILE, TILE_COLS, TILE_ROWS, TINY, key_of, round_up, take_roots, unit_of

KINDS = (None, "ls", "nicdm", "csls", "dsl", "mp_gauss", "snn")
PLAIN, LS, NICDM, CSLS, DSL, MP_GAUSS, SNN = range(len(KINDS))

#: `exact` has `width` float64 a row: a scale; mean and sd; or, for snn, ascending neighbour indices.
#: `fast` has one float32 a row: the scale as `bound_tile` wants it. `table` is scratch or a look-up.
STATISTICS = layout("kind width exact fast table", "spread")

TAIL_FIRST, TAIL_STEPS, TAIL_SIZE = -12.0, 128, 4096


@helper
def minus_log_tail(z: float) -> float:
    """−log of the normal upper tail, with full precision at both ends."""
    if z < 0:
        return -math.log1p(-0.5 * math.erfc(-z / math.sqrt(2)))
    if z < 30:
        return -math.log(0.5 * math.erfc(z / math.sqrt(2)))
    w = 1 / (z * z)
    series = 1 - w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w * (1 - 9 * w))))
    return z * z / 2 + math.log(z * math.sqrt(2 * math.pi) / series)


@helper
def _shared(x: Any, y: Any, width: int) -> int:
    s = t = shared = 0
    while s < width and t < width:
        shared += x[s] == y[t]
        s, t = s + (x[s] <= y[t]), t + (y[t] <= x[s])
    return shared


@helper
def value(mine: Any, i: int, theirs: Any, j: int, d: float) -> float:
    if mine.kind == PLAIN:
        return d
    x, y = shift(doubles(mine.exact), i * mine.width), shift(doubles(theirs.exact), j * mine.width)
    if mine.kind == LS or mine.kind == NICDM:
        both = x[0] * y[0]
        if 1e-290 < both < 1e290 and (1e-145 < d < 1e145 or d == 0):
            return d * d / both if mine.kind == LS else d / math.sqrt(both)
        ratio = d / (math.sqrt(x[0]) * math.sqrt(y[0]))
        return ratio * ratio if mine.kind == LS else ratio
    if mine.kind == CSLS:
        return 2 * d - x[0] - y[0]
    if mine.kind == DSL:
        return d * d - x[0] - y[0]
    if mine.kind == MP_GAUSS:
        return minus_log_tail((d - x[0]) / x[1]) + minus_log_tail((d - y[0]) / y[1])
    return 1 - _shared(x, y, mine.width) / mine.width


@helper
def limit(pair: Any, mine: Any, worst: float, primary: float) -> Any:
    """`primary` is the distance that breaks a tie at `worst`, or infinity if distance does not."""
    if mine.kind == PLAIN:
        return round_up(key_of(pair, worst))
    unit = unit_of(pair)
    if mine.kind == LS:
        return round_up(math.sqrt(worst))
    if mine.kind == CSLS:
        return round_up(worst / unit)
    if mine.kind == DSL:
        # The last term covers a square that underflowed.
        return round_up((worst + 1e-320) / unit / unit)
    if mine.kind == SNN:
        return round_up(worst * mine.width + 0.5 - 0.5 / (1 + primary / unit / mine.spread))
    return round_up(worst)


@helper
def _tail_floor(statistics: Any, row: int, d: float) -> Any:
    moments = shift(doubles(statistics.exact), 2 * row)
    place = ((d - moments[0]) / moments[1] - TAIL_FIRST) * TAIL_STEPS
    return floats(statistics.table)[int(min(place, TAIL_SIZE - 1.0))] if place > 0 else np.float32(0)


@helper
def snn_table_size(width: int) -> int:
    return 4 * TILE_COLS * width


@helper
def index_columns(theirs: Any, column: int, columns: int) -> None:
    """For snn, hash the neighbours of a tile's columns into chains."""
    if theirs.kind != SNN:
        return
    size, members = snn_table_size(theirs.width), shift(doubles(theirs.exact), column * theirs.width)
    heads = ints(theirs.table)
    for at in range(size):
        heads[at] = -1
    for at in range(columns * theirs.width):
        bucket = np.int64(members[at]) % size
        heads[size + at], heads[bucket] = heads[bucket], at


@helper
def _subtract_shared(mine: Any, row: int, theirs: Any, column: int, keys: Any) -> None:
    size, heads = snn_table_size(mine.width), ints(theirs.table)
    members = shift(doubles(theirs.exact), column * mine.width)
    for at in range(row * mine.width, (row + 1) * mine.width):
        neighbor = doubles(mine.exact)[at]
        entry = heads[np.int64(neighbor) % size]
        while entry >= 0:
            keys[entry // mine.width] -= members[entry] == neighbor
            entry = heads[size + entry]


@helper
def bound_tile(pair: Any, mine: Any, row: int, theirs: Any, column: int, tile: Any) -> None:
    """Turn a tile's bounds on keys into bounds that compare with `limit`."""
    take_roots(pair, tile, TILE)
    low, slack, zero = np.float32(1 - SLACK), np.float32(SLACK), np.float32(0)
    ys = shift(floats(theirs.fast), column)
    for i in range(min(TILE_ROWS, pair.left.count - row)):
        keys, x = shift(tile, i * TILE_COLS), floats(mine.fast)[row + i]
        if mine.kind == LS or mine.kind == NICDM:
            for j in range(TILE_COLS):
                keys[j] = max(keys[j] - np.float32(TINY), zero) * (x * ys[j])
        elif mine.kind == CSLS:
            for j in range(TILE_COLS):
                keys[j] = np.float32(2) * (keys[j] - abs(keys[j]) * slack) - (x + ys[j])
        elif mine.kind == DSL:
            for j in range(TILE_COLS):
                keys[j] = keys[j] * keys[j] * low - (x + ys[j])
        elif mine.kind == MP_GAUSS:
            for j in range(min(TILE_COLS, pair.right.count - column)):
                d = (keys[j] * (1 - SLACK) - TINY) * unit_of(pair)
                keys[j] = _tail_floor(mine, row + i, d) + _tail_floor(theirs, column + j, d)
        else:
            # Missing neighbours, plus a fraction that grows with the distance, as ties go by distance.
            spread, half = np.float32(mine.spread), np.float32(0.5)
            top = np.float32((mine.width + 0.5) * (1 - SLACK))
            for j in range(TILE_COLS):
                keys[j] = top - half * spread / (spread + max(keys[j], zero))
            _subtract_shared(mine, row + i, theirs, column, keys)
