"""Sums of powers of two that cannot overflow and do not depend on the order of their terms.

A sum is kept as an exponent, which is a multiple of DIGIT_BITS, and the totals of three digits of its terms: the
largest term's first one and the next two. Digits are whole numbers, so adding them is exact, and a term has the
same digits whatever else has been added.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from dhub.kernels.compiler import LANES, BaseContext, Intrinsic, Signature, TypingContext, helper, intrinsic, kernel
from dhub.kernels.memory import doubles, ints
from dhub.kernels.vectors import F32, F64, I32, I64, Memory, Vec, accumulate, constant, splat

DIGIT_BITS, DIGITS = 22, 3
#: The exponent of an empty sum. Every term's must lie above it.
NOTHING = -DIGIT_BITS * 2.0**48
#: The float64 values that the sums work in: each lane's exponent, its largest term's, and its digits.
SCRATCH = (2 + DIGITS) * LANES
#: Terms whose digits are added in 32 bits.
_LINE = 256

_POWER = np.polynomial.Chebyshev.interpolate(np.exp2, 5, (0, 1)).convert(kind=np.polynomial.Polynomial)
_UNDER_TWO = 2 - 2.0**-23


def _digits(exponent: Vec, base: Vec) -> Iterator[Vec]:
    """Of 2 ** (exponent − base). They are void from DIGIT_BITS on."""
    whole = exponent.math("floor")
    fraction = (exponent - whole).convert("fptrunc", F32)
    *lower, top = _POWER.coef.astype(float).tolist()
    mantissa = fraction.like(top)
    for coefficient in reversed(lower):
        mantissa = mantissa.times_plus(fraction, coefficient)
    above = (whole - base).min(DIGIT_BITS).convert("fptosi", I32).op("shl", 23)
    rest = (mantissa.max(1).min(_UNDER_TWO).convert("bitcast", I32) + above).convert("bitcast", F32)
    for _ in range(DIGITS):
        yield (digit := rest.convert("fptosi", I32))
        rest = (rest - digit.convert("sitofp", F32)) * 2**DIGIT_BITS


def _lane_sums(down: bool) -> Any:
    """Sums `count` terms into the lanes of the scratch: `down` as many columns, or along one row."""

    @intrinsic
    def lane_sums(
        typing: TypingContext,
        places: types.Type,
        pitch: types.Type,
        count: types.Type,
        pivot: types.Type,
        rate: types.Type,
    ) -> Intrinsic:
        def emit(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
        ) -> ir.Value:
            distances, weights, scratch = (Memory(builder, builder.extract_value(args[0], i), F64) for i in range(3))
            base, pivot, rate = scratch.load(LANES), splat(builder, args[3], LANES), splat(builder, args[4], LANES)
            least = base - 64

            def add_terms(at: Any, totals: list[Vec]) -> list[Vec]:
                here = distances + (builder.mul(at, args[1]) if down else at)
                for ahead in range(0, LANES, 8):
                    (here + (LANES if down else args[1]) + ahead).prefetch()
                weight = (weights + at).splat(LANES) if down else (weights + at).load(LANES)
                exponent = (pivot - here.load(LANES)).times_plus(rate, weight).max(least)
                return [exponent.max(totals[0]), *map(Vec.__add__, totals[1:], _digits(exponent, base))]

            nothing = [least, *[constant(builder, I32, LANES, 0)] * DIGITS]
            for at, total in enumerate(accumulate(nothing, I64(0), args[2], 1 if down else LANES, add_terms), 1):
                Memory(builder, (scratch + at * LANES).pointer, total.element).store(total)
            return context.get_dummy_value()

        return types.void(places, types.int64, types.int64, types.float64, types.float64), emit

    return lane_sums


_down, _along = _lane_sums(True), _lane_sums(False)


@helper
def _raise_to(total: np.ndarray, base: float) -> None:
    places = int(min((base - total[0]) / DIGIT_BITS, DIGITS))
    for at in range(DIGITS, 0, -1):
        total[at] = total[at - places] if at > places else 0.0
    total[0] = base


@helper
def _make_room(total: np.ndarray, exponent: float) -> bool:
    """Whether a term with this exponent has outgrown the sum's digits."""
    if not total[0] + DIGIT_BITS <= exponent < -NOTHING:
        return False
    _raise_to(total, np.float64(math.floor(exponent) // DIGIT_BITS * DIGIT_BITS))
    return True


@kernel
def add_columns(
    distances: np.ndarray, pivot: float, rates: np.ndarray, weights: np.ndarray, scratch: np.ndarray, sums: np.ndarray
) -> None:
    """sums[j, t] += Σ_i 2 ** (weights[t, i] − (distances[i, j] − pivot) × rates[t])."""
    (rows, pitch), lanes = distances.shape, np.int64(scratch.ctypes.data)
    bases, largest = doubles(lanes), doubles(lanes + 8 * LANES)
    for i in range(0, rows, _LINE):
        for j in range(0, len(sums), LANES):
            here, width = np.int64(distances.ctypes.data) + 8 * (i * pitch + j), min(LANES, len(sums) - j)
            for t in range(len(rates)):
                places, again = (here, np.int64(weights[t, i:].ctypes.data), lanes), True
                while again:
                    for lane in range(width):
                        bases[lane] = sums[j + lane, t, 0]
                    _down(places, pitch, min(_LINE, rows - i), pivot, rates[t])
                    again = False
                    for lane in range(width):
                        again |= _make_room(sums[j + lane, t], largest[lane])
                for digit in range(1, DIGITS + 1):
                    for lane in range(width):
                        sums[j + lane, t, digit] += ints(lanes + 8 * LANES * (1 + digit))[lane]


@kernel
def add_rows(
    distances: np.ndarray, pivot: float, rates: np.ndarray, weights: np.ndarray, scratch: np.ndarray, sums: np.ndarray
) -> None:
    """sums[i, t] += Σ_j 2 ** (weights[t, j] − (distances[i, j] − pivot) × rates[t]); −inf pads `weights` to LANES."""
    pitch, terms, lanes = distances.shape[1], weights.shape[1], np.int64(scratch.ctypes.data)
    bases, largest = doubles(lanes), doubles(lanes + 8 * LANES)
    for i in range(len(sums)):
        for j in range(0, terms, _LINE):
            here = np.int64(distances.ctypes.data) + 8 * (i * pitch + j)
            for t in range(len(rates)):
                places, total, again = (here, np.int64(weights[t, j:].ctypes.data), lanes), sums[i, t], True
                while again:
                    base = total[0]
                    for lane in range(LANES):
                        bases[lane] = base
                    _along(places, pitch, min(_LINE, terms - j), pivot, rates[t])
                    outgrown, again = False, False
                    for lane in range(LANES):
                        outgrown |= largest[lane] >= base + DIGIT_BITS
                    for lane in range(LANES * outgrown):
                        again |= _make_room(total, largest[lane])
                for digit in range(1, DIGITS + 1):
                    found = np.int32(0)
                    for lane in range(LANES):
                        found = np.int32(found + ints(lanes + 8 * LANES * (1 + digit))[lane])
                    total[digit] += found


@kernel
def merge(sums: np.ndarray, others: np.ndarray) -> None:
    """Add `others`, which are changed too."""
    for i in range(sums.shape[0]):
        for t in range(sums.shape[1]):
            base = max(sums[i, t, 0], others[i, t, 0])
            _raise_to(sums[i, t], base)
            _raise_to(others[i, t], base)
            for at in range(1, DIGITS + 1):
                sums[i, t, at] += others[i, t, at]


@kernel
def logarithms(sums: np.ndarray, out: np.ndarray) -> None:
    """To the base 2."""
    for i in range(sums.shape[0]):
        for t in range(sums.shape[1]):
            total = sums[i, t]
            out[i, t] = total[0] + math.log2(total[1] + (total[2] + total[3] / 2**DIGIT_BITS) / 2**DIGIT_BITS)


@kernel
def add_powers(distances: np.ndarray, count: int, pivot: float, unit: float, sums: np.ndarray) -> None:
    """Add each row's z = (distance − pivot) / unit and z², one value at a time, so that panels leave no trace."""
    inverse = 1 / unit
    for i in range(len(distances)):
        first, second = sums[i, 0], sums[i, 1]
        for j in range(count):
            z = (distances[i, j] - pivot) * inverse
            first, second = first + z, second + z * z
        sums[i, 0], sums[i, 1] = first, second
