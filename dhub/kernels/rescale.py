"""How kernels reach a rescaling: through the addresses of its compiled functions, which are 0 for plain distances."""

from __future__ import annotations

import numba
import numpy as np
from numba import types

from dhub.kernels.compiler import helper, kernel
from dhub.kernels.memory import Pointer, Record, call, doubles, evaluate, layout, shift
from dhub.kernels.pair import PAIR, TILE, key_of, round_up, take_roots

#: `exact` has `width` float64 a row, and `fast` one float32. `table` and `spread` are the tile bound's own.
STATISTICS = layout("value bound threshold index_columns width exact fast table", "spread")

_PAIR, _STATISTICS, _ROW = numba.from_dtype(PAIR), numba.from_dtype(STATISTICS), types.CPointer(types.float64)
VALUE = types.float64(types.float64, _ROW, _ROW, types.int64)
BOUND = types.void(_PAIR, _STATISTICS, types.int64, _STATISTICS, types.int64, types.CPointer(types.float32))
THRESHOLD = types.float64(_PAIR, _STATISTICS, types.float64, types.float64)
INDEX_COLUMNS = types.void(_STATISTICS, types.int64, types.int64)


@helper
def value(queries: Record, i: int, corpus: Record, j: int, d: float) -> float:
    if not queries.value:
        return d
    x, y = shift(doubles(queries.exact), i * queries.width), shift(doubles(corpus.exact), j * queries.width)
    return evaluate(queries.value, (d, x, y, queries.width))


@helper
def threshold(pair: Record, statistics: Record, worst: float, primary: float) -> np.float32:
    """The largest entry of a tile whose pair can reach the value `worst`."""
    if not statistics.value:
        return round_up(key_of(pair, worst))
    return round_up(evaluate(statistics.threshold, (pair, statistics, worst, primary)))


@helper
def index_columns(corpus: Record, column: int, columns: int) -> None:
    if corpus.index_columns:
        call(corpus.index_columns, (corpus, column, columns))


@helper
def bound_tile(pair: Record, queries: Record, row: int, corpus: Record, column: int, tile: Pointer) -> None:
    """Turn a tile's bounds on keys into bounds that compare with `threshold`."""
    if queries.value:
        take_roots(pair, tile, TILE)
        call(queries.bound, (pair, queries, row, corpus, column, tile))


@kernel
def matrix(left: np.ndarray, right: np.ndarray, values: np.ndarray) -> None:
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            values[i, j] = value(left[0], i, right[0], j, values[i, j])
