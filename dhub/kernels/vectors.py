"""A small language for writing LLVM vector code, which compiles for any CPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

F32, F64, I8, I16, I32, I64 = ir.FloatType(), ir.DoubleType(), *(ir.IntType(n) for n in (8, 16, 32, 64))
_SUFFIX = {F32: "f32", F64: "f64"}
_BYTES = {F32: 4, F64: 8, I8: 1, I16: 2, I32: 4, I64: 8}


class Vec:
    """An LLVM vector with arithmetic operators. A plain number stands for itself in every lane."""

    def __init__(self, builder: ir.IRBuilder, value: Any) -> None:
        self.builder, self.value = builder, value
        self.element, self.lanes = value.type.element, value.type.count

    def like(self, other: Vec | float) -> Vec:
        return other if isinstance(other, Vec) else constant(self.builder, self.element, self.lanes, other)

    def op(self, name: str, other: Vec | float) -> Vec:
        return Vec(self.builder, getattr(self.builder, name)(self.value, self.like(other).value))

    def _arithmetic(self, name: str, other: Vec | float) -> Vec:
        return self.op(f"f{name}" if self.element in _SUFFIX else name, other)

    def __add__(self, other: Vec | float) -> Vec:
        return self._arithmetic("add", other)

    def __sub__(self, other: Vec | float) -> Vec:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Vec | float) -> Vec:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Vec | float) -> Vec:
        return self.op("fdiv", other)

    def call(self, name: str, *others: Vec, returns: Vec | None = None) -> Vec:
        values = [self.value, *(other.value for other in others)]
        kind = ir.FunctionType((returns or self).value.type, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return Vec(self.builder, self.builder.call(function, values))

    def math(self, name: str, *others: Vec | float) -> Vec:
        return self.call(f"llvm.{name}.v{self.lanes}{_SUFFIX[self.element]}", *map(self.like, others))

    def __abs__(self) -> Vec:
        return self.math("fabs")

    def sqrt(self) -> Vec:
        return self.math("sqrt")

    def times_plus(self, factor: Vec | float, addend: Vec | float) -> Vec:
        """Fused where the CPU can, so never for canonical distances."""
        return self.math("fmuladd", factor, addend)

    def compare(self, relation: str, other: Vec | float) -> Vec:
        return Vec(self.builder, self.builder.fcmp_ordered(relation, self.value, self.like(other).value))

    def choose(self, if_true: Vec, if_false: Vec | float) -> Vec:
        return Vec(self.builder, self.builder.select(self.value, if_true.value, if_true.like(if_false).value))

    def max(self, other: Vec | float) -> Vec:
        return self.compare(">", other).choose(self, other)

    def min(self, other: Vec | float) -> Vec:
        return self.compare("<", other).choose(self, other)

    def convert(self, how: str, element: Any) -> Vec:
        if element == self.element:
            return self
        lanes = self.lanes * _BYTES[self.element] // _BYTES[element] if how == "bitcast" else self.lanes
        return Vec(self.builder, getattr(self.builder, how)(self.value, ir.VectorType(element, lanes)))

    def shuffle(self, other: Vec, picks: Sequence[int]) -> Vec:
        mask = ir.Constant(ir.VectorType(I32, len(picks)), list(picks))
        return Vec(self.builder, self.builder.shuffle_vector(self.value, other.value, mask))

    def lane(self, index: int) -> Any:
        return self.builder.extract_element(self.value, I32(index))

    def bits(self) -> Any:
        """A comparison's lanes as the bits of one integer."""
        return self.builder.bitcast(self.value, ir.IntType(self.lanes))


class Memory:
    """Values of one type from an address on. Adding an index moves along them."""

    def __init__(self, builder: ir.IRBuilder, address: Any, element: Any) -> None:
        cast = builder.inttoptr if isinstance(address.type, ir.IntType) else builder.bitcast
        self.builder, self.element, self.pointer = builder, element, cast(address, element.as_pointer())

    def __add__(self, index: Any) -> Memory:
        index = I64(index) if isinstance(index, int) else index
        return Memory(self.builder, self.builder.gep(self.pointer, [index]), self.element)

    def _vectors(self, lanes: int) -> Any:
        return self.builder.bitcast(self.pointer, ir.VectorType(self.element, lanes).as_pointer())

    def scalar(self) -> Any:
        return self.builder.load(self.pointer)

    def load(self, lanes: int) -> Vec:
        return Vec(self.builder, self.builder.load(self._vectors(lanes), align=_BYTES[self.element]))

    def splat(self, lanes: int) -> Vec:
        return splat(self.builder, self.scalar(), lanes)

    def prefetch(self) -> None:
        kind = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), I32, I32, I32])
        function = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        self.builder.call(function, [self.builder.bitcast(self.pointer, I8.as_pointer()), I32(0), I32(3), I32(1)])

    def store(self, vector: Vec) -> None:
        self.builder.store(vector.value, self._vectors(vector.lanes), align=_BYTES[self.element])


def constant(builder: ir.IRBuilder, element: Any, lanes: int, number: float) -> Vec:
    return Vec(builder, ir.Constant(ir.VectorType(element, lanes), [number] * lanes))


def assemble(builder: ir.IRBuilder, scalars: Sequence[Any]) -> Vec:
    vector = ir.Constant(ir.VectorType(scalars[0].type, len(scalars)), ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, I32(lane))
    return Vec(builder, vector)


def splat(builder: ir.IRBuilder, scalar: Any, lanes: int) -> Vec:
    single = assemble(builder, [scalar])
    return single.shuffle(single, [0] * lanes)


def accumulate(
    totals: list[Vec], start: Any, stop: Any, step: int, update: Callable[[Any, list[Vec]], list[Vec]]
) -> list[Vec]:
    """Emit `for at in range(start, stop, step): totals = update(at, totals)`."""
    builder = totals[0].builder
    slots = [cgutils.alloca_once_value(builder, total.value) for total in totals]
    with cgutils.for_range_slice(builder, start, stop, I64(step)) as (at, _):
        updated = update(at, [Vec(builder, builder.load(slot)) for slot in slots])
        for slot, total in zip(slots, updated, strict=True):
            builder.store(total.value, slot)
    return [Vec(builder, builder.load(slot)) for slot in slots]
