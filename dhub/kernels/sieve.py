"""A cheaper, looser stage in front of the integer screen, and that screen's bound for the few pairs that pass.

A sieve multiplies bytes. Without a dot-product instruction they are summed in 16 bits, two sums to a word, which
may wrap round on the way: each block's rounding is so coarse that its true sums fit.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types

from dhub.kernels import tiles
from dhub.kernels.compiler import LANES, BaseContext, Intrinsic, Signature, TypingContext, callback, intrinsic, kernel
from dhub.kernels.memory import Pointer, Record, call, floats, ints, shift
from dhub.kernels.pair import PAIR, TILE_COLS, TILE_ROWS
from dhub.kernels.tiles import ALONG, BIAS, NORM, OFFSET, RESIDUAL, STEP, Recipe, Terms
from dhub.kernels.vectors import I8, I16, I32, I64, Memory, Vec, accumulate, assemble, constant, splat

IN_16_BITS = tiles.INTEGER is np.int16
#: Features of a block. One more word in front of them holds what their sums start from.
BLOCK = 256
#: The right operand is stored plus SHIFT. Two products of 2 × 90 and 90 just fit 16 bits.
LEVELS, SHIFT = (90, 90) if IN_16_BITS else (127, tiles.INTEGER_BIAS)
#: The longest that a block's features of one sum may be, before rounding adds up to √128 / 2: 181² < 2¹⁵.
_LONGEST = 175.0 if IN_16_BITS else np.inf
#: A sieve keeps this term, the norm of the features that it leaves out, where the integer screen keeps its bias.
TAIL = BIAS
_LOOK_AHEAD = 4

#: (pair, first row, first column, places in the tile, their count, tile)
REFINE_SIGNATURE = types.void(
    numba.from_dtype(PAIR),
    types.int64,
    types.int64,
    types.CPointer(types.int32),
    types.int64,
    types.CPointer(types.float32),
)


def _add_products(totals: list[Vec], x: Vec, y: Vec, p: Vec, one: Vec) -> list[Vec]:
    if not IN_16_BITS:
        return [tiles.integer_dot(totals[0], x, y)]
    name = "llvm.x86.avx512.pmaddubs.w.512" if LANES == 16 else "llvm.x86.avx2.pmadd.ub.sw"
    halves = totals[0].convert("bitcast", I16)
    products = y.convert("bitcast", I8).call(name, x.convert("bitcast", I8), returns=halves)
    return [(halves + products).convert("bitcast", I32)]


def _join(total: Vec, block: Vec) -> Vec:
    return tiles.integer_dot(total, block, block.like(0x00010001)) if IN_16_BITS else total + block


def _bound(total: Vec, terms: Terms) -> Vec:
    return terms.left(TAIL).times_plus(terms.right(TAIL), tiles.integer_bound(total, terms))


RECIPE = Recipe(
    I32, 6, tiles.WIDE, _add_products, _bound, join=_join, block=BLOCK // 4 + 1, opens=True, interleaved=True
)


@kernel(any_order=True)
def to_bytes(rows: np.ndarray, second: np.ndarray, out: np.ndarray, steps: np.ndarray, lost: np.ndarray) -> None:
    """Round float32 rows to blocks of bytes. `second` is 1 for a block's features that go to a word's second sum."""
    zero, width = np.float32(0), rows.shape[1]
    for i in range(len(rows)):
        longest, bits, largest = zero, ints(np.int64(rows[i].ctypes.data)), np.int32(0)
        for at in range(width):
            largest = max(largest, np.int32(bits[at] & 0x7FFFFFFF))
        for start in range(0, width, BLOCK):
            values, both, some = rows[i, start : start + BLOCK], zero, zero
            for at in range(len(values)):
                both += values[at] * values[at]
                some += values[at] * values[at] * second[at]
            longest = max(longest, some, both - some)
        step = np.float32(max(np.int32(largest).view(np.float32) / LEVELS, np.sqrt(longest) / _LONGEST, 2.0**-20))
        inverse, squares = np.float32(1) / step, zero
        for start in range(0, width, BLOCK):
            values, both, some = rows[i, start : start + BLOCK], zero, zero
            place = start + 4 * (start // BLOCK)
            rounded = out[i, place + 4 :]
            for at in range(len(values)):
                level = np.rint(values[at] * inverse)
                rounded[at] = np.int32(level)
                gap = values[at] - level * step
                squares, both, some = squares + gap * gap, both + level, some + level * second[at]
            opening = -SHIFT * np.int64(both)
            if IN_16_BITS:
                opening = (-SHIFT * np.int64(both - some)) & 0xFFFF | (-SHIFT * np.int64(some)) << 16
            ints(np.int64(out[i].ctypes.data) + place)[0] = opening
        steps[i], lost[i] = step, np.sqrt(squares)


@kernel
def fill(pairs: np.ndarray, buffer: np.ndarray, out: np.ndarray) -> None:
    """All the tiles of a pair of panels."""
    tile = floats(np.int64(buffer.ctypes.data))
    for row in range(0, len(out), TILE_ROWS):
        for column in range(0, out.shape[1], TILE_COLS):
            call(pairs[0].tile, (pairs[0], row, column, tile))
            for i in range(min(TILE_ROWS, len(out) - row)):
                tile_row = out[row + i, column : column + TILE_COLS]
                for j in range(len(tile_row)):
                    tile_row[j] = tile[i * TILE_COLS + j]


@intrinsic
def _row_product(
    typing: TypingContext, x: types.Type, y: types.Type, upcoming: types.Type, depth: types.Type
) -> Intrinsic:
    """The integer screen's sum for two rows of `depth` words. It reads past their ends, and fetches a third."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        x, y, upcoming = (Memory(builder, address, I32) for address in args[:3])
        unsigned = int(np.full(4, tiles.INTEGER_BIAS, np.uint8).view(np.int32)[0])

        def add(total: Vec, own: Vec, at: Any) -> Vec:
            return tiles.integer_dot(total, own, (y + at).load(LANES).op("xor", unsigned))

        def add_two(at: Any, totals: list[Vec]) -> list[Vec]:
            (upcoming + at).prefetch()
            places = at, builder.add(at, I64(LANES))
            return [add(total, (x + each).load(LANES), each) for total, each in zip(totals, places, strict=True)]

        def add_last(at: Any, totals: list[Vec]) -> list[Vec]:
            left = splat(builder, builder.trunc(builder.sub(args[3], at), I32), LANES)
            inside = builder.icmp_signed("<", assemble(builder, [*map(I32, range(LANES))]).value, left.value)
            return [add(totals[0], Vec(builder, inside).choose((x + at).load(LANES), 0), at)]

        whole = builder.and_(args[3], I64(-2 * LANES))
        first, second = accumulate([constant(builder, I32, LANES, 0)] * 2, I64(0), whole, 2 * LANES, add_two)
        total = accumulate([first + second], whole, args[3], LANES, add_last)[0]
        while total.lanes > 1:
            half = total.lanes // 2
            total = total.shuffle(total, range(half)) + total.shuffle(total, range(half, 2 * half))
        return total.lane(0)

    return types.int32(*[types.int64] * 4), emit


@cache
def refine() -> int:
    """Writes the integer screen's bound at some places of a tile. Both operands are in rows."""

    def at_places(pair: Record, row: int, column: int, places: Pointer, count: int, tile: Pointer) -> None:
        a, b, size = pair.left, pair.right, 4 * pair.depth
        for at in range(count):
            i, j = row + places[at] // TILE_COLS, column + places[at] % TILE_COLS
            upcoming = a.operand + (row + places[min(at + _LOOK_AHEAD, count - 1)] // TILE_COLS) * size
            total = _row_product(a.operand + i * size, b.operand + j * size, upcoming, pair.depth)
            x, y = shift(floats(a.terms), i), shift(floats(b.terms), j)
            bound = np.float64(np.int32(total + ints(a.terms)[BIAS * a.pitch + i]))
            bound = bound * x[STEP * a.pitch] * y[STEP * b.pitch] + x[OFFSET * a.pitch] + y[OFFSET * b.pitch]
            bound += x[RESIDUAL * a.pitch] * y[NORM * b.pitch] + x[NORM * a.pitch] * y[RESIDUAL * b.pitch]
            for axis in range(ALONG, BIAS):
                bound += x[axis * a.pitch] * y[axis * b.pitch]
            tile[places[at]] = bound

    return callback(REFINE_SIGNATURE, "refine", at_places)
