"""Records that point into NumPy arrays, and the intrinsics that compiled code reads them with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import DTypeLike

from dhub.kernels.compiler import LANES, BaseContext, Intrinsic, Signature, TypingContext, intrinsic
from dhub.kernels.vectors import F32, I8, I64, Memory, Vec, splat

#: Columns that one bit mask covers.
MASK_BITS = 64
# What compiled code sees. Only numba knows these types.
#: One record of a `layout`, with its fields as attributes.
Record: TypeAlias = Any
#: The address of some numbers, which is indexed like an array.
Pointer: TypeAlias = Any


def layout(words: str, reals: str = "", **nested: np.dtype) -> np.dtype:
    """A record type of 64-bit integers or addresses, 64-bit floats and other records."""
    fields: list[Any] = [(name, np.int64) for name in words.split()]
    return np.dtype([*fields, *((name, np.float64) for name in reals.split()), *nested.items()], align=True)


class Struct:
    """Records for a kernel. An array given for a field is stored as its address and kept alive."""

    def __init__(self, dtype: np.dtype, *records: dict[str, Any]) -> None:
        self.array = np.zeros(len(records), dtype)
        self._alive = records
        for record, fields in zip(self.array, records, strict=True):
            for name, value in fields.items():
                if isinstance(value, np.ndarray):
                    assert value.flags.c_contiguous, name
                    value = value.ctypes.data
                record[name] = value.array[0] if isinstance(value, Struct) else value


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line, since a vector load that straddles two costs double."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def pointer_to(element: Any) -> Any:
    @intrinsic
    def cast(typing: TypingContext, address: types.Type) -> Intrinsic:
        def emit(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
        ) -> ir.Value:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), emit

    return cast


floats, doubles, ints, longs = map(pointer_to, (types.float32, types.float64, types.int32, types.int64))


@intrinsic
def shift(typing: TypingContext, pointer: types.Type, count: types.Type) -> Intrinsic:
    return pointer(pointer, types.int64), lambda context, builder, _, args: builder.gep(args[0], [args[1]])


def _caller(result: types.Type, result_in_ir: ir.Type) -> Any:
    @intrinsic
    def call(typing: TypingContext, address: types.Type, arguments: types.BaseTuple) -> Intrinsic:
        def emit(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
        ) -> ir.Value:
            values = [builder.extract_value(args[1], at) for at in range(len(arguments))]
            kind = ir.FunctionType(result_in_ir, [value.type for value in values])
            returned = builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)
            return context.get_dummy_value() if result == types.void else returned

        return result(types.int64, arguments), emit

    return call


# Each calls a callback's address with a tuple of arguments, which must have exactly its types.
call = _caller(types.void, ir.VoidType())
evaluate = _caller(types.float64, ir.DoubleType())


def _mask_of(test: Any) -> Any:
    @intrinsic
    def mask(typing: TypingContext, values: types.Type, others: types.Type, threshold: types.Type) -> Intrinsic:
        def emit(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
        ) -> ir.Value:
            first, second = Memory(builder, args[0], F32), Memory(builder, args[1], F32)
            bound, result = splat(builder, args[2], LANES), I64(0)
            for at in range(0, MASK_BITS, LANES):
                passed: Vec = test((first + at).load(LANES), (second + at).load(LANES), bound)
                result = builder.or_(result, builder.shl(builder.zext(passed.bits(), I64), I64(at)))
            return result

        return types.int64(values, others, types.float32), emit

    return mask


# Each tests 64 float32 `values` against 64 `others` and one `threshold`, and gives a bit per value.
under_either = _mask_of(lambda values, others, threshold: values.compare("<=", others.max(threshold)))
under_both = _mask_of(lambda values, others, threshold: values.compare("<=", threshold.min(others)))


@intrinsic
def under(typing: TypingContext, values: types.Type, threshold: types.Type) -> Intrinsic:
    """A bit for each of 64 values that is at most `threshold`."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        tile_row = Memory(builder, args[0], F32).load(MASK_BITS)
        return tile_row.compare("<=", splat(builder, args[1], MASK_BITS)).bits()

    return types.int64(values, types.float32), emit


@intrinsic
def prefetch(typing: TypingContext, address: types.Type) -> Intrinsic:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        Memory(builder, args[0], I8).prefetch()
        return context.get_dummy_value()

    return types.void(types.int64), emit


@intrinsic
def lowest_bit(typing: TypingContext, mask: types.Type) -> Intrinsic:
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def count_bits(typing: TypingContext, mask: types.Type) -> Intrinsic:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def bits_of(typing: TypingContext, number: types.Type) -> Intrinsic:
    return types.int64(types.float64), lambda context, builder, _, args: builder.bitcast(args[0], I64)
