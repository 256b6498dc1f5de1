"""Canonical distances: float64, features summed in index order, no reassociation or fused multiply-add.

Order within a pair is fixed, so the dense kernel puts eight pairs side by side in one vector.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from dhub.kernels.compiler import callback, helper, intrinsic, kernel
from dhub.kernels.memory import doubles, ints, longs, pointer_to, prefetch, shift
from dhub.kernels.pair import BATCH, EXACT_SIGNATURE
from dhub.kernels.vectors import F32, F64, I32, I64, Memory, Vec, accumulate, assemble, constant, splat

# Below this sum of powers, terms lost to underflow could reach the result's last digit.
_UNDERFLOW = 2.0**-960
# Past this, the CPU has noticed that a row is being read.
PREFETCH_BYTES = 512


def _quarter_power(gap: Vec, p: Any) -> Vec:
    """gap ** p for p = 0.25, 0.5, ..., 4, from products and square roots."""
    builder = gap.builder
    quarters = builder.fptosi(builder.fmul(p, F64(4)), I64)
    whole, square = builder.ashr(quarters, I64(2)), gap * gap
    power = gap.like(1).value
    for count, product in enumerate((gap, square, square * gap, square * square), 1):
        power = builder.select(builder.icmp_signed("==", whole, I64(count)), product.value, power)
    slot = cgutils.alloca_once_value(builder, power)
    for rest, root in enumerate((lambda h: h.sqrt(), lambda h: h, lambda h: h * h.sqrt()), 1):
        with builder.if_then(builder.icmp_signed("==", builder.and_(quarters, I64(3)), I64(rest))):
            builder.store((Vec(builder, power) * root(gap.sqrt())).value, slot)
    return Vec(builder, builder.load(slot))


def _add_feature(form: str, total: Vec, x: Vec, y: Vec, p: Any) -> Vec:
    if form in ("dot", "cosine"):
        return total + x * y
    if form == "l2":
        return total + (x - y) * (x - y)
    gap = abs(x - y)
    if form == "max":
        return gap.max(total)
    if form == "quarters":
        return total + _quarter_power(gap, p)
    return total + (gap if form == "l1" else gap.math("pow", splat(gap.builder, p, gap.lanes)))


def _transpose(rows: list[Vec]) -> list[Vec]:
    """Eight by eight, in the three steps that x86 has single instructions for."""
    for group, low, high in (
        (1, (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)),
        (2, (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
        (4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
    ):
        rows = [rows[at & ~group].shuffle(rows[at | group], high if at & group else low) for at in range(8)]
    return [rows[at] for at in (0, 2, 1, 3, 4, 6, 5, 7)]


def _batch_sums(form: str, element: Any) -> Any:
    @intrinsic
    def sums(typing: Any, row: Any, rows: Any, picks: Any, count: Any, width: Any, p: Any, out: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            mine, theirs = Memory(builder, args[0], element), Memory(builder, args[1], element)
            count, width, p = args[3:6]
            others = []
            for lane in map(I64, range(2 * BATCH)):
                lane = builder.select(builder.icmp_signed("<", lane, count), lane, I64(0))
                pick = builder.sext((Memory(builder, args[2], I32) + lane).scalar(), I64)
                others.append(theirs + builder.mul(pick, width))

            others, upcoming = others[:BATCH], others[BATCH:]

            def add(total: Vec, own: Memory, column: Vec) -> Vec:
                x, y = own.splat(BATCH).convert("fpext", F64), column.convert("fpext", F64)
                return _add_feature(form, total, x, y, p)

            def add_eight(at: Any, totals: list[Vec]) -> list[Vec]:
                total = totals[0]
                for row in upcoming:  # rows are scattered, so waiting for them is most of the cost
                    (row + at).prefetch()
                for offset, column in enumerate(_transpose([(other + at).load(8) for other in others])):
                    total = add(total, mine + at + offset, column)
                return [total]

            def add_one(at: Any, totals: list[Vec]) -> list[Vec]:
                return [add(totals[0], mine + at, assemble(builder, [(o + at).scalar() for o in others]))]

            whole = builder.and_(width, I64(-8))
            totals = accumulate([constant(builder, F64, BATCH, 0)], I64(0), whole, 8, add_eight)
            Memory(builder, args[6], F64).store(accumulate(totals, whole, width, 1, add_one)[0])
            return context.get_dummy_value()

        return types.void(row, rows, picks, types.int64, types.int64, types.float64, out), emit

    return sums


@cache
def scalar_step(form: str) -> Any:
    """`step(total, x, y, p)`: the running sum after one more feature."""

    @intrinsic
    def step(typing: Any, total: Any, x: Any, y: Any, p: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            total, x, y = (splat(builder, value, 1) for value in args[:3])
            return _add_feature(form, total, x, y, args[3]).lane(0)

        return types.float64(*[types.float64] * 4), emit

    return step


_largest_gap, _any_power = scalar_step("max"), scalar_step("power")


@helper
def _root(total: float, p: float) -> float:
    if p == 1:
        return total
    if p == 2:
        return math.sqrt(total)
    return total * total if p == 0.5 else total ** (1 / p)


def _finisher(form: str, walk: Any) -> Any:
    """`finish(total, pair, a, i, b, j)`: the distance from its sum. `walk(step)` folds over one pair."""
    largest, rescaled = walk(_largest_gap), walk(_any_power)

    def of_cosine(total: float, pair: Any, a: Any, i: int, b: Any, j: int) -> float:
        squares = doubles(a.squares)[i] * doubles(b.squares)[j]
        return min(max(1 - total / math.sqrt(squares), 0.0), 2.0) if squares else 1.0

    def of_norm(total: float, pair: Any, a: Any, i: int, b: Any, j: int) -> float:
        if _UNDERFLOW <= total < np.inf:
            return _root(total, pair.p)
        gap = largest(pair, a, i, b, j, np.inf)
        return gap * _root(rescaled(pair, a, i, b, j, gap), pair.p) if 0 < gap < np.inf else gap

    def of_dot(total: float, pair: Any, a: Any, i: int, b: Any, j: int) -> float:
        return 0.0 - total if abs(total) < np.inf else -np.inf

    def as_is(total: float, pair: Any, a: Any, i: int, b: Any, j: int) -> float:
        return total

    return helper({"cosine": of_cosine, "dot": of_dot, "max": as_is, "l1": as_is}.get(form, of_norm))


@cache
def dense(form: str, itemsize: int) -> int:
    values = pointer_to(types.float32 if itemsize == 4 else types.float64)
    sums = _batch_sums(form, F32 if itemsize == 4 else F64)

    def walk(step: Any) -> Any:
        def fold(pair: Any, a: Any, i: int, b: Any, j: int, unit: float) -> float:
            x, y, total = shift(values(a.rows), i * pair.width), shift(values(b.rows), j * pair.width), 0.0
            for at in range(pair.width):
                gap = np.float64(x[at]) - np.float64(y[at])
                total = step(total, gap / unit if unit < np.inf else gap, 0.0, pair.p)
            return total

        return helper(fold)

    finish = _finisher(form, walk)

    def exact(pair: Any, a: Any, i: int, b: Any, picks: Any, count: int, out: Any) -> None:
        row = shift(values(a.rows), i * pair.width)
        for offset in range(0, min(pair.width * itemsize, PREFETCH_BYTES), 64):
            prefetch(a.rows + i * pair.width * itemsize + offset)
            for at in range(min(count, BATCH)):
                prefetch(b.rows + picks[at] * pair.width * itemsize + offset)
        for at in range(0, count, BATCH):
            sums(row, values(b.rows), shift(picks, at), count - at, pair.width, pair.p, shift(out, at))
        for at in range(count):
            out[at] = finish(out[at], pair, a, i, b, np.int64(picks[at]))

    return callback(EXACT_SIGNATURE, f"dense_{form}_{itemsize}", exact)


@cache
def sparse(form: str) -> int:
    """The dense answer: features that both rows lack add an exact zero."""

    def walk(step: Any) -> Any:
        def fold(pair: Any, a: Any, i: int, b: Any, j: int, unit: float) -> float:
            s, s_end = longs(a.starts)[i], longs(a.starts)[i + 1]
            t, t_end = longs(b.starts)[j], longs(b.starts)[j + 1]
            total = 0.0
            while s < s_end or t < t_end:
                # The arrays have one spare value, so that these loads need no branch.
                f, g, x, y = ints(a.features)[s], ints(b.features)[t], doubles(a.rows)[s], doubles(b.rows)[t]
                f, g = (f if s < s_end else pair.width), (g if t < t_end else pair.width)
                x, y = (x if f <= g else 0.0), (y if g <= f else 0.0)
                if unit < np.inf:
                    x, y = (x - y) / unit, 0.0
                total = step(total, x, y, pair.p)
                s, t = s + (f <= g), t + (g <= f)
            return total

        return helper(fold)

    merged, finish = walk(scalar_step(form)), _finisher(form, walk)

    def exact(pair: Any, a: Any, i: int, b: Any, picks: Any, count: int, out: Any) -> None:
        for at in range(count):
            j = np.int64(picks[at])
            out[at] = finish(merged(pair, a, i, b, j, np.inf), pair, a, i, b, j)

    return callback(EXACT_SIGNATURE, f"sparse_{form}", exact)


@cache
def given() -> int:
    """A look-up in a block of distances that the left side holds."""

    def exact(pair: Any, a: Any, i: int, b: Any, picks: Any, count: int, out: Any) -> None:
        for at in range(count):
            out[at] = doubles(a.rows)[i * b.count + picks[at]]

    return callback(EXACT_SIGNATURE, "given", exact)


@kernel
def sum_squares(values: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        total = 0.0
        for value in values[starts[row] : starts[row + 1]]:
            total += np.float64(value) * np.float64(value)
        out[row] = total
