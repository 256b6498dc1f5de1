"""Register-blocked kernels that fill a tile with lower bounds, for dense rows.

The left operand is row-major and is broadcast. The right is packed as [group][feature][column], so
that one load serves a vector of pairs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from dhub.kernels.compiler import (
    LANES,
    REGISTERS,
    BaseContext,
    Intrinsic,
    Signature,
    TypingContext,
    callback,
    cpu_has,
    intrinsic,
)
from dhub.kernels.memory import Pointer, Record, floats, shift
from dhub.kernels.packing import AXES
from dhub.kernels.pair import TILE, TILE_COLS, TILE_ROWS, TILE_SIGNATURE
from dhub.kernels.vectors import F32, F64, I8, I16, I32, I64, Memory, Vec, accumulate, constant, splat

#: Sums restart after this many features, which keeps their rounding error from growing with the width.
SUM_BLOCK = 128
#: Planes of the kernel for p = 0.25, 0.5, ..., 4.
GRID_NORMS = 16
#: Relative error of a term. For `power` it is mostly the rounding of an exponent of up to 127; for `grid`,
#: two estimated roots, each within 2⁻¹⁴.
TERM_ERRORS = {"power": 2.5e-5, "grid": 2.0**-13 if cpu_has("avx512f") else 0}
#: The integers that this CPU multiplies fastest, if that beats float32.
INTEGER: Any = np.int8 if cpu_has("avx512vnni") or cpu_has("dotprod") else np.int16 if cpu_has("avx2") else None
#: Whether int16 products beat float32 ones.
HAS_SHORTS = cpu_has("avx2")
#: Float products per integer one in the same time.
FLOAT_SHARE = 0.5 if INTEGER is np.int16 else 0.25
#: VNNI wants one operand unsigned, so the right one is stored plus this.
INTEGER_BIAS = 128 if cpu_has("avx512vnni") else 0
#: Per-row terms of the product kernels, in the order stored. ALONG is the first of one per axis.
OFFSET, STEP, RESIDUAL, NORM, ALONG = range(5)
BIAS = ALONG + AXES
#: Vectors of columns in a block of registers.
WIDE = REGISTERS // 8


@dataclass(frozen=True)
class Terms:
    """What a vector of sums needs to become bounds. `left` and `right` load a per-row term, such as OFFSET."""

    left: Callable[[int], Vec]
    right: Callable[[int], Vec]
    shrink: Vec
    absolute_error: Vec


@dataclass(frozen=True)
class Recipe:
    element: Any
    rows: int
    vectors: int
    #: (totals, x, y, p, one) -> totals
    add: Callable[..., list[Vec]]
    bound: Callable[[Vec, Terms], Vec]
    metric_count: int = 1
    #: Sums restart after `block` elements, and are joined to those before. At 0 they start from the BIAS term.
    join: Callable[[Vec, Vec], Vec] = Vec.__add__
    block: int = SUM_BLOCK
    #: Whether a block's first element is no feature, but on the left what the block's sums start from.
    opens: bool = False
    #: Whether the left operand is packed in groups like the right, which frees the registers for its rows' addresses.
    interleaved: bool = False

    @property
    def columns(self) -> int:
        return self.vectors * LANES


def _shrunk(total: Vec, terms: Terms) -> Vec:
    return total.times_plus(terms.shrink, terms.absolute_error)


def _float_bound(total: Vec, terms: Terms) -> Vec:
    return total.times_plus(-2, terms.left(OFFSET) + terms.right(OFFSET))


def integer_bound(total: Vec, terms: Terms) -> Vec:
    """The left terms from STEP to the last axis are stored times −2."""
    bound = terms.left(OFFSET) + terms.right(OFFSET)
    for of_left, of_right in ((RESIDUAL, NORM), (NORM, RESIDUAL), *((axis, axis) for axis in range(ALONG, BIAS))):
        bound = terms.left(of_left).times_plus(terms.right(of_right), bound)
    return (total.convert("sitofp", F32) * terms.left(STEP)).times_plus(terms.right(STEP), bound)


def integer_dot(total: Vec, x: Vec, y: Vec) -> Vec:
    if cpu_has("avx512vnni"):
        return total.call("llvm.x86.avx512.vpdpbusd.512", y, x)
    if cpu_has("dotprod"):
        return total.call("llvm.aarch64.neon.sdot.v4i32.v16i8", *(v.convert("bitcast", I8) for v in (x, y)))
    return _add_shorts([total], x, y)[0]


def _add_shorts(totals: list[Vec], x: Vec, y: Vec, *_: Vec) -> list[Vec]:
    name = "llvm.x86.avx512.pmaddw.d.512" if LANES == 16 else "llvm.x86.avx2.pmadd.wd"
    return [totals[0] + x.convert("bitcast", I16).call(name, y.convert("bitcast", I16), returns=totals[0])]


def _short_bound(total: Vec, terms: Terms) -> Vec:
    product = total.convert("sitofp", F32) * terms.left(STEP)
    return product.times_plus(terms.right(STEP), terms.left(OFFSET) + terms.right(OFFSET))


def _polynomial(x: Vec, function: Callable, low: float, high: float, degree: int) -> Vec:
    fit = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    *lower, top = np.asarray(fit.convert(kind=np.polynomial.Polynomial).coef, np.float64).tolist()
    result = x.like(top)
    for coefficient in reversed(lower):
        result = result.times_plus(x, coefficient)
    return result


def _any_power(gap: Vec, p: Vec) -> Vec:
    """2 ** (p × log2 gap). A gap or a result below float32's normal range counts as that range's edge."""
    root_half, rounder = 0x3F3504F3, 1.5 * 2**23
    bits = gap.convert("bitcast", I32) - root_half
    mantissa = (bits.op("and_", 0x7FFFFF) + root_half).convert("bitcast", F32) - 1
    log = _polynomial(mantissa, lambda m: np.log2(1 + m), 0.5**0.5 - 1, 2**0.5 - 1, 8)
    exponent = ((log + bits.op("ashr", 23).convert("sitofp", F32)) * p).max(-125)
    rounded = exponent + rounder
    fraction = _polynomial(exponent - (rounded - rounder), np.exp2, -0.5, 0.5, 5)
    whole = rounded.convert("bitcast", I32).op("shl", 23)
    return (fraction.convert("bitcast", I32) + whole).convert("bitcast", F32)


def inverse_root(x: Vec) -> Vec:
    """AVX-512's estimate, which runs beside the divider instead of queueing for it. 0 and inf swap."""
    values = [x.value, x.value, I16(-1)]
    kind = ir.FunctionType(x.value.type, [value.type for value in values])
    function = cgutils.get_or_insert_function(x.builder.module, kind, "llvm.x86.avx512.rsqrt14.ps.512")
    return Vec(x.builder, x.builder.call(function, values))


def _quarter_sums(totals: list[Vec], gap: Vec, steps: range, one: Vec) -> list[Vec]:
    """Add gap ** (step / 4) for each step. The compiler drops the roots and products that go unused."""
    half = gap.sqrt()
    quarter = inverse_root(inverse_root(gap)) if len(steps) > 1 and LANES == 16 else half.sqrt()
    roots, wholes = (quarter, half, half * quarter, gap), (one, gap, gap * gap, gap * gap * gap)
    # Multiplying by a run-time 1 moves a lone sum to the multipliers, which would otherwise idle.
    return [
        total + roots[step - 1]
        if step <= 4 and len(steps) > 1
        else roots[(step - 1) % 4].times_plus(wholes[(step - 1) // 4], total)
        for total, step in zip(totals, steps, strict=True)
    ]


@cache
def recipe(name: str, itemsize: int = 4) -> Recipe:
    """By name: integer, short, float, l2, max, power, grid, or `quarters` and the number of them in p."""
    if name == "integer":
        rows = 6 if INTEGER is np.int8 else 4
        return Recipe(I32, rows, WIDE, lambda t, x, y, p, one: [integer_dot(t[0], x, y)], integer_bound, block=0)
    if name == "short":
        return Recipe(I32, 6, WIDE, _add_shorts, _short_bound, block=0, interleaved=True)
    if name == "float":
        return Recipe(F32, 6, WIDE, lambda t, x, y, p, one: [x.times_plus(y, t[0])], _float_bound)

    def direct(rows: int, vectors: int, add: Callable, **rest: Any) -> Recipe:
        # Subtracting before rounding to float32 leaves only a relative error, however far the origin.
        def step(totals: list[Vec], x: Vec, y: Vec, p: Vec, one: Vec) -> list[Vec]:
            return add(totals, (x - y).convert("fptrunc", F32), p, one)

        return Recipe(F32 if itemsize == 4 else F64, rows, vectors if itemsize == 4 else 1, step, _shrunk, **rest)

    if name == "l2":
        return direct(4, WIDE, lambda t, gap, p, one: [gap.times_plus(gap, t[0])])
    if name == "max":
        return direct(4, WIDE, lambda t, gap, p, one: [abs(gap).max(t[0])], join=Vec.max)
    if name == "power":
        return direct(2, WIDE // 2, lambda t, gap, p, one: [t[0] + _any_power(abs(gap), p)])
    first, last = (1, GRID_NORMS) if name == "grid" else (int(name.removeprefix("quarters")),) * 2
    steps = range(first, last + 1)
    shape = (1, 1) if name == "grid" else (4, WIDE)
    return direct(*shape, lambda t, gap, p, one: _quarter_sums(t, abs(gap), steps, one), metric_count=len(steps))


def _emit_sums(plan: Recipe, left: Memory, right: Memory, depth: Any, zeros: list[Vec], *scalars: Vec) -> Any:
    builder = left.builder
    rows = [left + (row if plan.interleaved else builder.mul(depth, I64(row))) for row in range(plan.rows)]

    def broadcast(row: Memory, at: Any) -> Vec:
        return (row + builder.mul(at, I64(plan.rows if plan.interleaved else 1))).splat(LANES)

    def add_feature(at: Any, totals: list[Vec]) -> list[Vec]:
        packed = right + builder.mul(at, I64(plan.columns))
        columns = [(packed + vector * LANES).load(LANES) for vector in range(plan.vectors)]
        updated: list[Vec] = []
        for row in rows:
            x = broadcast(row, at)
            for y in columns:
                updated += plan.add(totals[len(updated) :][: plan.metric_count], x, y, *scalars)
        return updated

    def add_block(start: Any, totals: list[Vec]) -> list[Vec]:
        stop = builder.add(start, I64(plan.block))
        stop = builder.select(builder.icmp_signed("<", stop, depth), stop, depth)
        opening = zeros
        if plan.opens:
            opening = [broadcast(row, start) for row in rows for _ in range(plan.vectors)]
            start = builder.add(start, I64(1))
        return list(map(plan.join, totals, accumulate(opening, start, stop, 1, add_feature)))

    if not plan.block:
        return accumulate(zeros, I64(0), depth, 1, add_feature)
    return accumulate(zeros, I64(0), depth, plan.block, add_block)


def _block(plan: Recipe) -> Any:
    @intrinsic
    def block(
        typing: TypingContext,
        operands: types.Type,
        terms: types.Type,
        pitches: types.Type,
        depth: types.Type,
        reals: types.Type,
        out: types.Type,
    ) -> Intrinsic:
        def emit(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
        ) -> ir.Value:
            def side(argument: int, which: int, element: Any) -> Memory:
                return Memory(builder, builder.extract_value(args[argument], which), element)

            def term(which: int, at: int, name: int) -> Vec:
                pitch = builder.extract_value(args[2], which)
                memory = side(1, which, F32) + builder.mul(pitch, I64(name)) + at
                return memory.load(LANES) if which else memory.splat(LANES)

            p, one, shrink, absolute_error = (
                splat(builder, builder.extract_value(args[4], i), LANES) for i in range(4)
            )
            places = [(row, vector * LANES) for row in range(plan.rows) for vector in range(plan.vectors)]
            zeros = [constant(builder, I32 if plan.element == I32 else F32, LANES, 0)] * (
                len(places) * plan.metric_count
            )
            if not plan.block:
                zeros = [term(0, row, BIAS).convert("bitcast", I32) for row, _ in places]
            sums = _emit_sums(plan, side(0, 0, plan.element), side(0, 1, plan.element), args[3], zeros, p, one)
            for at, total in enumerate(sums):
                row, column = places[at // plan.metric_count]
                bound = plan.bound(
                    total, Terms(partial(term, 0, row), partial(term, 1, column), shrink, absolute_error)
                )
                (Memory(builder, args[5], F32) + (at % plan.metric_count * TILE + row * TILE_COLS + column)).store(
                    bound
                )
            return context.get_dummy_value()

        return types.void(operands, terms, pitches, types.int64, reals, out), emit

    return block


@cache
def dense(plan: Recipe) -> int:
    block, rows, columns, itemsize = _block(plan), plan.rows, plan.columns, 8 if plan.element == F64 else 4

    def tile(pair: Record, row: int, column: int, out: Pointer) -> None:
        a, b, size = pair.left, pair.right, pair.depth * itemsize
        one = np.float32(pair.depth > 0)
        reals = np.float32(pair.p), one, np.float32(1 / np.sqrt(pair.growth)), np.float32(-pair.absolute_error)
        for j in range(0, min(TILE_COLS, b.count - column), columns):
            for i in range(0, min(TILE_ROWS, a.count - row), rows):
                operands = a.operand + (row + i) * size, b.operand + (column + j) * size
                terms = shift(floats(a.terms), row + i), shift(floats(b.terms), column + j)
                block(operands, terms, (a.pitch, b.pitch), pair.depth, reals, shift(out, i * TILE_COLS + j))

    return callback(TILE_SIGNATURE, "tile_dense", tile)
