"""The share of their neighbours that two rows do not have in common. Statistics are ascending row numbers."""

from __future__ import annotations

import numpy as np

from dhub.kernels.memory import Pointer, Record, doubles, ints, shift
from dhub.kernels.pair import SLACK, TILE_COLS, unit_of
from dhub.metrics.operands import Fields
from dhub.metrics.screens import Pairing
from dhub.rescalings.base import Rescaling, TileBound

#: The hash table's buckets for each neighbour of a tile's columns. The chains follow them.
_BUCKETS = 4


def _unshared(d: float, x: Pointer, y: Pointer, width: int) -> float:
    s = t = shared = 0
    while s < width and t < width:
        shared += x[s] == y[t]
        s, t = s + (x[s] <= y[t]), t + (y[t] <= x[s])
    return 1 - shared / width


def _table_and_spread(neighbors: np.ndarray, pairing: Pairing) -> Fields:
    """The spread is a typical distance, around which the bound tells distances apart best."""
    spread = float(np.clip(np.median(pairing.matrix(0, 1)) / pairing.unit, 2.0**-60, 2.0**100))
    return {"table": np.empty((_BUCKETS + 1) * TILE_COLS * neighbors.shape[1], np.int32), "spread": spread}


def _index_columns(corpus: Record, column: int, columns: int) -> None:
    """Hash the neighbours of a tile's columns into chains."""
    size, heads = _BUCKETS * TILE_COLS * corpus.width, ints(corpus.table)
    members = shift(doubles(corpus.exact), column * corpus.width)
    for at in range(size):
        heads[at] = -1
    for at in range(columns * corpus.width):
        bucket = np.int64(members[at]) % size
        heads[size + at], heads[bucket] = heads[bucket], at


def _bound(pair: Record, queries: Record, row: int, corpus: Record, column: int, keys: Pointer) -> None:
    """Missing neighbours, plus a fraction that grows with the distance, as ties go by distance."""
    width, spread = queries.width, np.float32(queries.spread)
    top = np.float32((width + 0.5) * (1 - SLACK))
    for j in range(TILE_COLS):
        keys[j] = top - np.float32(0.5) * spread / (spread + max(keys[j], np.float32(0)))
    size, heads, members = (
        _BUCKETS * TILE_COLS * width,
        ints(corpus.table),
        shift(doubles(corpus.exact), column * width),
    )
    for at in range(row * width, (row + 1) * width):
        neighbor = doubles(queries.exact)[at]
        entry = heads[np.int64(neighbor) % size]
        while entry >= 0:
            keys[entry // width] -= members[entry] == neighbor
            entry = heads[size + entry]


def _threshold(pair: Record, statistics: Record, worst: float, primary: float) -> float:
    return worst * statistics.width + 0.5 - 0.5 / (1 + primary / unit_of(pair) / statistics.spread)


SHARED_NEIGHBORS = Rescaling(
    "snn",
    _unshared,
    monotone=None,
    of_row_numbers=True,
    tile_bound=TileBound(_bound, _table_and_spread, _threshold, _index_columns),
)
