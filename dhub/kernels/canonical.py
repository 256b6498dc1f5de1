"""Canonical distances: float64, features summed in index order, no reassociation or fused multiply-add.

Order within a pair is fixed, so the dense kernel puts eight pairs side by side in one vector.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from dhub.kernels.compiler import BaseContext, Intrinsic, Signature, TypingContext, callback, helper, intrinsic, kernel
from dhub.kernels.forms import FORMS, Form, scalar_step
from dhub.kernels.memory import Pointer, Record, doubles, ints, longs, pointer_to, prefetch, shift
from dhub.kernels.pair import BATCH, EXACT_SIGNATURE
from dhub.kernels.vectors import F32, F64, I32, I64, Memory, Vec, accumulate, assemble, constant

# Below this sum of powers, terms lost to underflow could reach the result's last digit.
UNDERFLOW = 2.0**-960
# Past this, the CPU has noticed that a row is being read.
PREFETCH_BYTES = 512


def _transpose(rows: list[Vec]) -> list[Vec]:
    """Eight by eight, in the three steps that x86 has single instructions for."""
    for group, low, high in (
        (1, (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)),
        (2, (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
        (4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
    ):
        rows = [rows[at & ~group].shuffle(rows[at | group], high if at & group else low) for at in range(8)]
    return [rows[at] for at in (0, 2, 1, 3, 4, 6, 5, 7)]


def _batch_sums(form: Form, element: Any) -> Any:
    """Writes eight totals to `out`, and after them eight counts of blanks."""

    @intrinsic
    def sums(
        typing: TypingContext,
        row: types.Type,
        rows: types.Type,
        picks: types.Type,
        count: types.Type,
        width: types.Type,
        p: types.Type,
        means: types.Type,
        out: types.Type,
    ) -> Intrinsic:
        def emit(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
        ) -> ir.Value:
            of_left, of_right = Memory(builder, args[0], element), Memory(builder, args[1], element)
            count, width, p = args[3:6]
            chosen = []
            for lane in map(I64, range(2 * BATCH)):
                lane = builder.select(builder.icmp_signed("<", lane, count), lane, I64(0))
                chosen.append(builder.sext((Memory(builder, args[2], I32) + lane).scalar(), I64))
            places = [of_right + builder.mul(pick, width) for pick in chosen]
            others, upcoming, zeros = places[:BATCH], places[BATCH:], constant(builder, F64, BATCH, 0)
            own_mean = other_means = zeros
            if form.centred:
                own, all_means = (Memory(builder, builder.extract_value(args[6], side), F64) for side in (0, 1))
                own_mean = own.splat(BATCH)
                other_means = assemble(builder, [(all_means + pick).scalar() for pick in chosen[:BATCH]])

            def add(totals: list[Vec], x: Vec, column: Vec) -> list[Vec]:
                (total, blanks), y = totals, column.convert("fpext", F64)
                if not form.counts_blanks:
                    return [form.add(total, x, y, p), blanks]
                blank = x.compare("==", 0).op("and_", y.compare("==", 0))
                added = form.add(total, x - own_mean, y - other_means, p)
                return [blank.choose(total, added), blanks + blank.choose(zeros.like(1), 0)]

            def add_eight(at: Any, totals: list[Vec]) -> list[Vec]:
                for row in upcoming:  # rows are scattered, so waiting for them is most of the cost
                    (row + at).prefetch()
                for offset, column in enumerate(_transpose([(other + at).load(8) for other in others])):
                    totals = add(totals, (of_left + at + offset).splat(BATCH).convert("fpext", F64), column)
                return totals

            def add_one(at: Any, totals: list[Vec]) -> list[Vec]:
                column = assemble(builder, [(other + at).scalar() for other in others])
                return add(totals, (of_left + at).splat(BATCH).convert("fpext", F64), column)

            whole = builder.and_(width, I64(-8))
            totals = accumulate([zeros, zeros], I64(0), whole, 8, add_eight)
            for at, total in enumerate(accumulate(totals, whole, width, 1, add_one)):
                (Memory(builder, args[7], F64) + at * BATCH).store(total)
            return context.get_dummy_value()

        return types.void(row, rows, picks, types.int64, types.int64, types.float64, means, out), emit

    return sums


@intrinsic
def _room_for_sums(typing: TypingContext) -> Any:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        return cgutils.alloca_once(builder, F64, 2 * BATCH)

    return types.CPointer(types.float64)(), emit


@helper
def _root(total: float, p: float) -> float:
    if p == 1:
        return total
    if p == 2:
        return math.sqrt(total)
    return total * total if p == 0.5 else total ** (1 / p)


def _finisher(form: Form, walk: Any) -> Any:
    """The form's own `finish`, or a norm's. `walk(step)` folds over one pair."""
    if form.finish:
        return form.finish
    largest, rescaled = walk(scalar_step("max")), walk(scalar_step("power"))

    def of_norm(total: float, blanks: float, pair: Record, a: Record, i: int, b: Record, j: int) -> float:
        if UNDERFLOW <= total < np.inf:
            return _root(total, pair.p)
        gap = largest(pair, a, i, b, j, np.inf)[0]
        return gap * _root(rescaled(pair, a, i, b, j, gap)[0], pair.p) if 0 < gap < np.inf else gap

    return helper(of_norm)


@cache
def dense(form: str, itemsize: int) -> int:
    values = pointer_to(types.float32 if itemsize == 4 else types.float64)
    sums = _batch_sums(FORMS[form], F32 if itemsize == 4 else F64)

    def walk(step: Any) -> Any:
        def fold(pair: Record, a: Record, i: int, b: Record, j: int, unit: float) -> tuple[float, float]:
            x, y, total = shift(values(a.rows), i * pair.width), shift(values(b.rows), j * pair.width), 0.0
            for at in range(pair.width):
                gap = np.float64(x[at]) - np.float64(y[at])
                total = step(total, gap / unit if unit < np.inf else gap, 0.0, pair.p)
            return total, 0.0

        return helper(fold)

    finish = _finisher(FORMS[form], walk)

    def exact(pair: Record, a: Record, i: int, b: Record, picks: Pointer, count: int, out: Pointer) -> None:
        row = shift(values(a.rows), i * pair.width)
        for offset in range(0, min(pair.width * itemsize, PREFETCH_BYTES), 64):
            prefetch(a.rows + i * pair.width * itemsize + offset)
            for at in range(min(count, BATCH)):
                prefetch(b.rows + picks[at] * pair.width * itemsize + offset)
        totals, means = _room_for_sums(), (a.means + 8 * i, b.means)
        for start in range(0, count, BATCH):
            sums(row, values(b.rows), shift(picks, start), count - start, pair.width, pair.p, means, totals)
            for at in range(min(BATCH, count - start)):
                out[start + at] = finish(totals[at], totals[BATCH + at], pair, a, i, b, np.int64(picks[start + at]))

    return callback(EXACT_SIGNATURE, f"dense_{form}_{itemsize}", exact)


@cache
def sparse(form: str) -> int:
    """The dense answer: features that both rows lack add an exact zero, or are only counted."""
    counts_blanks, centred = FORMS[form].counts_blanks, FORMS[form].centred

    def walk(step: Any) -> Any:
        def fold(pair: Record, a: Record, i: int, b: Record, j: int, unit: float) -> tuple[float, float]:
            s, s_end = longs(a.starts)[i], longs(a.starts)[i + 1]
            t, t_end = longs(b.starts)[j], longs(b.starts)[j + 1]
            total, blanks = 0.0, np.float64(pair.width if counts_blanks else 0)
            means = (doubles(a.means)[i], doubles(b.means)[j]) if centred else (0.0, 0.0)
            while s < s_end or t < t_end:
                # The arrays have one spare value, so that these loads need no branch.
                f, g, x, y = ints(a.features)[s], ints(b.features)[t], doubles(a.rows)[s], doubles(b.rows)[t]
                f, g = (f if s < s_end else pair.width), (g if t < t_end else pair.width)
                x, y = (x if f <= g else 0.0), (y if g <= f else 0.0)
                if unit < np.inf:
                    x, y = (x - y) / unit, 0.0
                if not counts_blanks:
                    total = step(total, x, y, pair.p)
                elif x != 0 or y != 0:
                    total, blanks = step(total, x - means[0], y - means[1], pair.p), blanks - 1
                s, t = s + (f <= g), t + (g <= f)
            return total, blanks

        return helper(fold)

    merged, finish = walk(scalar_step(form)), _finisher(FORMS[form], walk)

    def exact(pair: Record, a: Record, i: int, b: Record, picks: Pointer, count: int, out: Pointer) -> None:
        for at in range(count):
            j = np.int64(picks[at])
            total, blanks = merged(pair, a, i, b, j, np.inf)
            out[at] = finish(total, blanks, pair, a, i, b, j)

    return callback(EXACT_SIGNATURE, f"sparse_{form}", exact)


@cache
def precomputed() -> int:
    """A look-up in a block of distances that the left side holds."""

    def exact(pair: Record, a: Record, i: int, b: Record, picks: Pointer, count: int, out: Pointer) -> None:
        for at in range(count):
            out[at] = doubles(a.rows)[i * b.count + picks[at]]

    return callback(EXACT_SIGNATURE, "precomputed", exact)


@kernel
def sum_squares(values: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        total = 0.0
        for value in values[starts[row] : starts[row + 1]]:
            total += np.float64(value) * np.float64(value)
        out[row] = total


@kernel
def centre_rows(values: np.ndarray, starts: np.ndarray, width: int, means: np.ndarray, squares: np.ndarray) -> None:
    """Each row's mean, which for a constant row is its value, and its sum with itself as correlation has it."""
    for row in range(len(means)):
        own, total, equal = values[starts[row] : starts[row + 1]], 0.0, 0
        for value in own:
            total, equal = total + np.float64(value), equal + (value == own[0])
        mean, total, blanks = np.float64(own[0]) if equal == width else total / width, 0.0, width
        for value in own:
            if value != 0:
                total, blanks = total + (value - mean) * (value - mean), blanks - 1
        means[row], squares[row] = mean, total + blanks * (mean * mean)
