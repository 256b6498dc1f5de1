"""What each metric adds up over a pair's features, and how the sum becomes its canonical distance."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from dhub.kernels.compiler import BaseContext, Intrinsic, Signature, TypingContext, helper, intrinsic
from dhub.kernels.memory import Record, doubles
from dhub.kernels.vectors import F64, I64, Vec, splat


@dataclass(frozen=True)
class Form:
    #: (total, x, y, p) -> the total after one more feature.
    add: Callable[[Vec, Vec, Vec, Any], Vec]
    #: (total, blanks, pair, a, i, b, j) -> the distance. None for a norm, which is the total's p-th root.
    finish: Callable[..., float] | None
    #: Whether features that are zero in both rows are only counted, as `blanks`. Sparse rows never visit them.
    counts_blanks: bool = False
    #: Whether each row's mean is taken off its values.
    centred: bool = False


def _add_product(total: Vec, x: Vec, y: Vec, p: Any) -> Vec:
    return total + x * y


def _add_any_power(total: Vec, x: Vec, y: Vec, p: Any) -> Vec:
    return total + abs(x - y).math("pow", splat(x.builder, p, x.lanes))


def _add_quarter_power(total: Vec, x: Vec, y: Vec, p: Any) -> Vec:
    """For p = 0.25, 0.5, ..., 4, from products and square roots."""
    builder, gap = x.builder, abs(x - y)
    quarters = builder.fptosi(builder.fmul(p, F64(4)), I64)
    whole, square = builder.ashr(quarters, I64(2)), gap * gap
    power = gap.like(1).value
    for count, product in enumerate((gap, square, square * gap, square * square), 1):
        power = builder.select(builder.icmp_signed("==", whole, I64(count)), product.value, power)
    slot = cgutils.alloca_once_value(builder, power)
    for rest, root in enumerate((lambda h: h.sqrt(), lambda h: h, lambda h: h * h.sqrt()), 1):
        with builder.if_then(builder.icmp_signed("==", builder.and_(quarters, I64(3)), I64(rest))):
            builder.store((Vec(builder, power) * root(gap.sqrt())).value, slot)
    return total + Vec(builder, builder.load(slot))


def _add_if_unequal(total: Vec, x: Vec, y: Vec, p: Any) -> Vec:
    return total + x.compare("!=", y).choose(total.like(1), 0)


def _add_if_one_is_zero(total: Vec, x: Vec, y: Vec, p: Any) -> Vec:
    return total + x.compare("==", 0).op("xor", y.compare("==", 0)).choose(total.like(1), 0)


@helper
def _as_is(total: float, blanks: float, pair: Record, a: Record, i: int, b: Record, j: int) -> float:
    return total


@helper
def _negated(total: float, blanks: float, pair: Record, a: Record, i: int, b: Record, j: int) -> float:
    return 0.0 - total if abs(total) < np.inf else -np.inf


@helper
def _cosine(total: float, blanks: float, pair: Record, a: Record, i: int, b: Record, j: int) -> float:
    if blanks:
        total += blanks * (doubles(a.means)[i] * doubles(b.means)[j])
    squares = doubles(a.squares)[i] * doubles(b.squares)[j]
    return min(max(1 - total / math.sqrt(squares), 0.0), 2.0) if squares else 1.0


@helper
def _share(total: float, blanks: float, pair: Record, a: Record, i: int, b: Record, j: int) -> float:
    return total / (pair.width - blanks) if total else 0.0


FORMS = {
    "l1": Form(lambda total, x, y, p: total + abs(x - y), _as_is),
    "l2": Form(lambda total, x, y, p: total + (x - y) * (x - y), None),
    "max": Form(lambda total, x, y, p: abs(x - y).max(total), _as_is),
    "quarters": Form(_add_quarter_power, None),
    "power": Form(_add_any_power, None),
    "dot": Form(_add_product, _negated),
    "cosine": Form(_add_product, _cosine),
    "correlation": Form(_add_product, _cosine, counts_blanks=True, centred=True),
    "hamming": Form(_add_if_unequal, _share),
    "jaccard": Form(_add_if_one_is_zero, _share, counts_blanks=True),
}


@cache
def scalar_step(form: str) -> Any:
    """`step(total, x, y, p)`: the running sum after one more feature."""

    @intrinsic
    def step(typing: TypingContext, total: types.Type, x: types.Type, y: types.Type, p: types.Type) -> Intrinsic:
        def emit(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
        ) -> ir.Value:
            total, x, y = (splat(builder, value, 1) for value in args[:3])
            return FORMS[form].add(total, x, y, args[3]).lane(0)

        return types.float64(*[types.float64] * 4), emit

    return step
