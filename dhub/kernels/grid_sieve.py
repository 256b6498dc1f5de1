"""A sieve for the sixteen quarter-step norms: six sums of powers bound the other ten from below.

Let g be a pair's gaps over their root mean square. For each p, a combination of 1 and of g to the six powers touches
g ** p at three nodes. By Descartes' rule of signs it can meet it nowhere else, and so it lies below it for all g.
The nodes suit normal gaps. Other data only gets looser bounds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from dhub.kernels import tiles
from dhub.kernels.compiler import (
    LANES,
    REGISTERS,
    BaseContext,
    Intrinsic,
    Signature,
    TypingContext,
    callback,
    cpu_has,
    helper,
    intrinsic,
)
from dhub.kernels.memory import Pointer, Record, call, pointer_to, shift
from dhub.kernels.pair import TILE, TILE_COLS, TILE_SIGNATURE
from dhub.kernels.sieve import REFINE_SIGNATURE
from dhub.kernels.vectors import F32, F64, Memory, Vec, splat

#: Up to this many features, a float32 sum and the steps after it are off by less than `_ROUNDING`.
WIDEST, _ROUNDING = 32768, 5e-5
_POWERS = np.array([0, 0.25, 0.5, 1, 2, 3, 4])
#: How far each sum may be off. The fourth root is an estimate of an estimate, each within 1.5 · 2⁻¹².
_ERRORS = _ROUNDING + np.array([0, 6e-4, 1.2e-3, 0, 0, 0, 0])
#: Under this mean square of its gaps, a pair's fourth powers could underflow.
_LEAST_SQUARE = 2.0**-40


def minorant(p: float) -> np.ndarray:
    """The factors of the mean of each of `_POWERS`, less what their errors could add."""
    factors = np.array(p == _POWERS, np.float64)
    if not factors.any():
        # An even number of the powers in use must lie above p, or the combination would lie above.
        used, nodes = (slice(6), [[0.02], [0.55], [1.85]]) if int(p) % 2 else (slice(1, 7), [[0.12], [0.89], [2.21]])
        values, targets = np.power(nodes, _POWERS[used]), np.power(nodes, p)[:, 0]
        factors[used] = np.linalg.solve(np.vstack([values, _POWERS[used] * values]), np.append(targets, p * targets))
    return factors - abs(factors) * _ERRORS - _ROUNDING * abs(factors).sum() * (_POWERS == 0)


def _fourth_root(gap: Vec) -> Vec:
    if LANES == 16:
        return tiles.inverse_root(tiles.inverse_root(gap))
    name = "llvm.x86.avx.rsqrt.ps.256"
    return gap.call(name).call(name) if cpu_has("avx") else gap.sqrt().sqrt()


def _add_six(totals: list[Vec], x: Vec, y: Vec, p: Vec, one: Vec) -> list[Vec]:
    gap = abs((x - y).convert("fptrunc", F32))
    root, square = _fourth_root(gap), gap * gap
    terms = (root, None), (root, root), (gap, None), (square, None), (square, gap), (square, square)
    return [a.times_plus(b, total) if b else total + a for total, (a, b) in zip(totals, terms, strict=True)]


@cache
def sums(itemsize: int) -> int:
    """The tile of the six sums, from the operands of the `grid` screen."""
    element, rows = F32 if itemsize == 4 else F64, 4 if REGISTERS > 16 else 1
    return tiles.dense(tiles.Recipe(element, rows, 1, _add_six, lambda total, _: total, metric_count=6))


@intrinsic
def _widen(typing: TypingContext, place: types.Type, width: types.Type) -> Intrinsic:
    """Replace one vector of the six sums by the sixteen bounds."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        metric_count, width = Memory(builder, args[0], F32), splat(builder, args[1], LANES)
        totals = [width, *((metric_count + at * TILE).load(LANES) for at in range(6))]
        square = totals[4].op("fdiv", width)
        step, usable = square.sqrt().sqrt().sqrt(), square.compare(">", _LEAST_SQUARE)
        scales, inverses = [step.like(1), step], [step.like(1), step.like(1).op("fdiv", step)]
        for at in range(2, tiles.GRID_NORMS + 1):
            for powers in (scales, inverses):
                powers.append(powers[at // 2] * powers[at - at // 2])
        relative = [total * inverses[int(4 * power)] for total, power in zip(totals, _POWERS, strict=True)]
        for quarters in range(1, tiles.GRID_NORMS + 1):
            bound = step.like(0)
            for total, factor in zip(relative, minorant(quarters / 4).tolist(), strict=True):
                bound = total.times_plus(factor, bound) if factor else bound
            (metric_count + (quarters - 1) * TILE).store(usable.choose(bound * scales[quarters], 0))
        return context.get_dummy_value()

    return types.void(place, types.float32), emit


@cache
def bounds() -> int:
    """The sieve's tile. Its pair's `exact` is the address of `sums`."""

    def tile(pair: Record, row: int, column: int, out: Pointer) -> None:
        call(pair.exact, (pair, row, column, out))
        for at in range(0, TILE, LANES):
            _widen(shift(out, at), np.float32(pair.depth))

    return callback(TILE_SIGNATURE, "tile_grid_sieve", tile)


def _summer(root: Callable) -> Any:
    @helper(any_order=True)
    def total(x: Any, y: Any, count: int, whole: Any, rest: int) -> Any:
        found, three = np.float32(0), rest == 2
        for at in range(count):
            gap = abs(np.float32(x[at] - y[at]))
            found += root(gap, three) * (whole[0] + gap * (whole[1] + gap * (whole[2] + gap * whole[3])))
        return found

    return total


_of_whole = _summer(helper(lambda gap, three: gap))
_of_half = _summer(helper(lambda gap, three: np.sqrt(gap)))
_of_quarter = _summer(helper(lambda gap, three: np.sqrt(np.sqrt(gap)) * (np.sqrt(gap) if three else np.float32(1))))


@cache
def refine(itemsize: int) -> int:
    """Writes the `grid` screen's bound at some places of the pair's metric. Both operands are in rows."""
    values = pointer_to(types.float32 if itemsize == 4 else types.float64)

    def at_places(pair: Record, row: int, column: int, places: Pointer, count: int, tile: Pointer) -> None:
        power, rest = divmod(pair.metric_index, 4)
        whole = np.float32(power == 0), np.float32(power == 1), np.float32(power == 2), np.float32(power == 3)
        for at in range(count):
            x = shift(values(pair.left.operand), (row + places[at] // TILE_COLS) * pair.depth)
            y, total = shift(values(pair.right.operand), (column + places[at] % TILE_COLS) * pair.depth), 0.0
            for start in range(0, pair.depth, tiles.SUM_BLOCK):
                part = shift(x, start), shift(y, start), min(tiles.SUM_BLOCK, pair.depth - start), whole, rest
                total += _of_whole(*part) if rest == 3 else _of_half(*part) if rest == 1 else _of_quarter(*part)
            tile[pair.metric_index * TILE + places[at]] = total / np.sqrt(pair.growth) - pair.absolute_error

    return callback(REFINE_SIGNATURE, "refine_grid", at_places)
