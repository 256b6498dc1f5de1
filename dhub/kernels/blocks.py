"""Canonical distances of a whole block of pairs, to the same bits as one row's but a few times faster.

Each group of eight columns is converted and transposed once for many rows, and four rows share its loads.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types

from dhub.kernels import forms
from dhub.kernels.canonical import UNDERFLOW
from dhub.kernels.compiler import BaseContext, Intrinsic, Signature, TypingContext, callback, intrinsic, kernel
from dhub.kernels.memory import Pointer, Record, aligned, call, doubles, ints, pointer_to, shift
from dhub.kernels.pair import BATCH, PAIR
from dhub.kernels.vectors import F64, I64, Memory, Vec, accumulate, constant, splat

FORMS = ("l2", "cosine")
#: The rows that are converted together, and the fewest that repay converting the columns.
ROWS, LEAST_ROWS = 64, 16
#: Up to this many features, the converted rows take about a megabyte.
WIDEST, _SHARED = 2048, 4
#: (pair, first row, row to stop at, address of scratch, out)
_SIGNATURE = types.void(numba.from_dtype(PAIR), types.int64, types.int64, types.int64, types.CPointer(types.float64))


def _sums(form: str) -> Any:
    @intrinsic
    def sums(
        typing: TypingContext, rows: types.Type, columns: types.Type, width: types.Type, one: types.Type
    ) -> Intrinsic:
        """Rows are [feature][_SHARED], and columns [feature][BATCH]."""
        result = types.UniTuple(types.float64, _SHARED * BATCH)

        def emit(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
        ) -> ir.Value:
            of_left, of_right = Memory(builder, args[0], F64), Memory(builder, args[1], F64)
            minus_one = splat(builder, builder.fneg(args[3]), BATCH)

            def add(at: Any, totals: list[Vec]) -> list[Vec]:
                y, updated = (of_right + builder.mul(at, I64(BATCH))).load(BATCH), []
                for row, total in enumerate(totals):
                    x = (of_left + builder.mul(at, I64(_SHARED)) + row).splat(BATCH)
                    # Times a run-time −1 is exact, and moves half of the subtractions to the idler multipliers.
                    gap = y.times_plus(minus_one, x) if row % 2 else x - y
                    updated.append(total + (gap * gap if form == "l2" else x * y))
                return updated

            totals = accumulate([constant(builder, F64, BATCH, 0)] * _SHARED, I64(0), args[2], 1, add)
            return context.make_tuple(builder, result, [total.lane(at) for total in totals for at in range(BATCH)])

        return result(rows, columns, types.int64, types.float64), emit

    return sums


@cache
def dense(form: str, itemsize: int) -> int:
    values, sums = pointer_to(types.float32 if itemsize == 4 else types.float64), _sums(form)
    is_norm, cosine = form == "l2", forms.FORMS["cosine"].finish
    assert cosine

    def block(pair: Record, start: int, stop: int, scratch: int, out: Pointer) -> None:
        a, b, width = pair.left, pair.right, pair.width
        rows, columns = doubles(scratch), doubles(scratch + 8 * ROWS * width)
        for i in range(stop - start):
            row, into = shift(values(a.rows), (start + i) * width), shift(rows, (i - i % _SHARED) * width + i % _SHARED)
            for at in range(width):
                into[at * _SHARED] = row[at]
        for column in range(0, b.count, BATCH):
            count = min(BATCH, b.count - column)
            for j in range(count):
                row = shift(values(b.rows), (column + j) * width)
                for at in range(width):
                    columns[at * BATCH + j] = row[at]
            for first in range(0, stop - start, _SHARED):
                totals = sums(shift(rows, first * width), columns, width, np.float64(width > 0))
                for i in range(first, min(first + _SHARED, stop - start)):
                    for j in range(count):
                        total = totals[(i - first) * BATCH + j]
                        if not is_norm:
                            total = cosine(total, 0.0, pair, a, start + i, b, column + j)
                        elif UNDERFLOW <= total < np.inf:
                            total = math.sqrt(total)
                        else:  # the one pair's own routine rescales it
                            spare = scratch + 8 * (ROWS + BATCH) * width
                            ints(spare)[0] = column + j
                            call(pair.exact, (pair, a, start + i, b, ints(spare), np.int64(1), doubles(spare + 8)))
                            total = doubles(spare + 8)[0]
                        out[i * b.count + column + j] = total

    return callback(_SIGNATURE, f"block_{form}_{itemsize}", block)


def scratch_for(width: int) -> np.ndarray:
    return aligned(((ROWS + BATCH) * width + 2 * BATCH,), np.float64)


@kernel
def matrix(pairs: np.ndarray, block: int, start: int, stop: int, scratch: np.ndarray, out: np.ndarray) -> None:
    """Rows [start, stop) against all columns, into the flat `out`. `block` is an address that `dense` gave."""
    pair, values = pairs[0], doubles(np.int64(out.ctypes.data))
    for row in range(start, stop, ROWS):
        lines = shift(values, (row - start) * pair.right.count)
        call(block, (pair, row, min(row + ROWS, stop), np.int64(scratch.ctypes.data), lines))
