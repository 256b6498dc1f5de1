"""The vector code that sums a row of fast ratios."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from dhub.kernels.compiler import LANES, BaseContext, Intrinsic, Signature, TypingContext, intrinsic
from dhub.kernels.memory import MASK_BITS
from dhub.kernels.pair import TILE_COLS
from dhub.kernels.vectors import F32, F64, I64, Memory, Vec, constant, splat


def _total(vector: Vec) -> Any:
    while vector.lanes > 1:
        half = vector.lanes // 2
        vector = vector.shuffle(vector, range(half)) + vector.shuffle(vector, range(half, 2 * half))
    return vector.builder.fpext(vector.lane(0), F64)


@intrinsic
def sum_line(
    typing: TypingContext,
    inverses: types.Type,
    distances: types.Type,
    weights: types.Type,
    thresholds: types.Type,
    out: types.Type,
) -> Intrinsic:
    """Sum over a row's pairs whose ratio a·b is trusted, for a = `inverses` and b = `distances` × a factor.

    `thresholds` are that factor, and the two ratios between which one is trusted. `out` gets z = a·b − 1, or 0 where
    the ratio is not trusted. The result is the masks of the trusted, and Σw, Σwz, Σwz², Σz, Σa, Σwa, Σwa², Σb, Σb².
    """
    result = types.Tuple([types.UniTuple(types.int64, TILE_COLS // MASK_BITS), types.UniTuple(types.float64, 9)])

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        lines, deviations = [Memory(builder, tile_row, F32) for tile_row in args[:3]], Memory(builder, args[4], F32)
        factor, low, high = (splat(builder, builder.extract_value(args[3], at), LANES) for at in range(3))
        sums, masks = [constant(builder, F32, LANES, 0)] * 9, [I64(0)] * (TILE_COLS // MASK_BITS)
        for at in range(0, TILE_COLS, LANES):
            a, b, w = ((tile_row + at).load(LANES) for tile_row in lines)
            b *= factor
            trusted = (a * b).compare(">", low).op("and_", (a * b).compare("<", high))
            bits = builder.shl(builder.zext(trusted.bits(), I64), I64(at % MASK_BITS))
            masks[at // MASK_BITS] = builder.or_(masks[at // MASK_BITS], bits)
            z, a, b, w = (trusted.choose(each, 0) for each in (a.times_plus(b, -1), a, b, w))
            (deviations + at).store(z)
            terms = (w,), (w * z,), (w * z, z), (z,), (a,), (w * a,), (w * a, a), (b,), (b, b)
            sums = [
                first.times_plus(rest[0], total) if rest else total + first
                for total, (first, *rest) in zip(sums, terms, strict=True)
            ]
        parts = zip(result, (masks, [_total(each) for each in sums]), strict=True)
        return context.make_tuple(builder, result, [context.make_tuple(builder, *part) for part in parts])

    return result(inverses, distances, weights, thresholds, out), emit
