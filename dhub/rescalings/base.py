"""What a rescaling is, and how its functions reach the kernels."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal

import numpy as np

from dhub.kernels import rescale
from dhub.kernels.compiler import callback, inlined
from dhub.kernels.memory import Pointer, Record, Struct, doubles, shift
from dhub.kernels.pair import SLACK, TILE_COLS, TILE_ROWS, TINY, round_up, unit_of
from dhub.metrics.operands import Fields, padded_row
from dhub.metrics.screens import Pairing

if TYPE_CHECKING:
    from torch import Tensor

#: (distance, the query's statistics, the corpus row's, how many each has) -> the value that is ranked
Formula = Callable[[float, Pointer, Pointer, int], float]
#: (pair, the queries' statistics, one row, the corpus's, a tile's first column, that row of the tile)
RowBound = Callable[[Record, Record, int, Record, int, Pointer], None]
#: Covers a few float64 roundings, and values that underflow.
DEVICE_SLACK, DEVICE_TINY = 2.0**-46, 2.0**-1000


def _same_unit(pair: Record, statistics: Record, worst: float, primary: float) -> float:
    return worst


@dataclass(frozen=True)
class TileBound:
    """Lower bounds on a tile's values, in float32. Every rounding in it must go the way that lowers a bound."""

    #: Replaces lower bounds on distances, in the pair's unit, by lower bounds that compare with `threshold`.
    row: RowBound
    #: What `row` reads beside the statistics, as the fields of `kernels.rescale.STATISTICS`.
    prepare: Callable[[np.ndarray, Pairing], Fields]
    #: The largest bound with which a pair can reach the value `worst`. `primary` is the distance that breaks a tie
    #: there, or infinity.
    threshold: Callable[[Record, Record, float, float], float] = _same_unit
    #: Runs once for each stretch of columns, before its tiles: (the corpus's statistics, first column, count).
    index_columns: Callable[[Record, int, int], None] | None = None


class DeviceRule(ABC):
    """The same for a GPU. A pair is wanted only if distance × unit ≤ min(cap(x), shift(y) + gain(x) × spread(y)).

    `x` and `y` are the statistics of the queries and of the corpus rows that they meet.
    """

    #: Whether that inequality is about the distance's square.
    squared = False

    @abstractmethod
    def value(self, d: Tensor, x: Tensor, y: Tensor, direction: int) -> Tensor:
        """Rounded down if `direction` is −1, and up if it is 1."""

    @abstractmethod
    def query_terms(self, threshold: Tensor, x: Tensor, unit: float) -> tuple[Tensor | float, Tensor | float]:
        """The cap and gain of rows that want values up to `threshold`."""

    @abstractmethod
    def corpus_terms(self, y: Tensor, unit: float) -> tuple[Tensor | float, Tensor | float]:
        """The shift and spread."""


@dataclass(frozen=True)
class Rescaling:
    """Its functions stand at the top level of a module, and numba compiles them. Only `value` decides a result."""

    #: Results keep their lists under this name for `since`.
    name: str
    value: Formula
    #: Whether the value never falls as the distance rises, and moves one way with each statistic: "exactly", or
    #: "nearly", which is up to rounding. With None, no pair is ruled out by its distance alone.
    monotone: Literal["exactly", "nearly"] | None
    #: Whether that holds for negative distances too, such as dot's.
    signed: bool = False
    #: Whether the statistics are row numbers, which an edit of the corpus changes.
    of_row_numbers: bool = False
    #: Without one, the bounds come from `value`, which is slower.
    tile_bound: TileBound | None = None
    #: Without one, the search stays on the CPU.
    device_rule: DeviceRule | None = None

    def matrix(self, distances: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The values, in place of `distances`. `rows` and `columns` are the statistics."""
        left, right = statistics_struct(self, rows), statistics_struct(self, columns)
        rescale.matrix(left.array, right.array, distances)
        return distances


def keeps_order(rescaling: Rescaling | None) -> bool:
    """Whether a bound on a pair's distance is one on its value, to the last bit."""
    return rescaling is None or rescaling.monotone == "exactly"


def statistics_struct(rescaling: Rescaling | None, values: np.ndarray | None, pairing: Pairing | None = None) -> Struct:
    """One side's statistics as the kernels take them. With a `pairing`, its tiles can be bounded too."""
    if rescaling is None or values is None:
        return Struct(rescale.STATISTICS, {})
    fields: Fields = {"exact": np.ascontiguousarray(values, np.float64), "width": values.shape[1]}
    fields["value"] = _compiled(rescale.VALUE, rescaling.value)
    if pairing is None:
        return Struct(rescale.STATISTICS, fields)
    bound = rescaling.tile_bound or _bound_from_formula(rescaling.value, bool(rescaling.monotone), rescaling.signed)
    fields |= {"bound": _over_tile(bound.row), "threshold": _compiled(rescale.THRESHOLD, bound.threshold)}
    if bound.index_columns:
        fields["index_columns"] = _compiled(rescale.INDEX_COLUMNS, bound.index_columns)
    with np.errstate(over="ignore", under="ignore"):
        fields |= bound.prepare(values, pairing)
    return Struct(rescale.STATISTICS, fields | {"fast": padded_row(len(values), fields.get("fast", 0))})


@cache
def _compiled(signature: object, function: Callable[..., object]) -> int:
    return callback(signature, f"rescale_{function.__name__}", function)


@cache
def _over_tile(row_bound: RowBound) -> int:
    bound_row = inlined(row_bound)

    def bound_tile(pair: Record, queries: Record, row: int, corpus: Record, column: int, tile: Pointer) -> None:
        for i in range(min(TILE_ROWS, pair.left.count - row)):
            bound_row(pair, queries, row + i, corpus, column, shift(tile, i * TILE_COLS))

    return callback(rescale.BOUND, "rescale_tile", bound_tile)


@cache
def _bound_from_formula(formula: Formula, monotone: bool, signed: bool) -> TileBound:
    value, least = inlined(formula), -math.inf if signed else 0.0

    def at_least_distance(pair: Record, queries: Record, row: int, corpus: Record, column: int, keys: Pointer) -> None:
        width = queries.width
        x = shift(doubles(queries.exact), row * width)
        for j in range(min(TILE_COLS, pair.right.count - column)):
            y = shift(doubles(corpus.exact), (column + j) * width)
            d = max((keys[j] - abs(keys[j]) * SLACK - TINY) * unit_of(pair), least)
            # In a self-join one bound serves the lists of both rows, and a formula need not be symmetric.
            forward, backward = value(d, x, y, width), value(d, y, x, width)
            bound = -round_up(-min(forward, backward))
            keys[j] = -np.inf if math.isnan(forward + backward + bound) else bound

    return TileBound(at_least_distance if monotone else _unbounded, lambda *_: {})


def _unbounded(pair: Record, queries: Record, row: int, corpus: Record, column: int, keys: Pointer) -> None:
    for j in range(TILE_COLS):
        keys[j] = -np.inf
