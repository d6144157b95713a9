"""A kernel's values as flat runs of LLVM scalars, so that no aggregate reaches the code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, assert_never

from llvmlite import ir
from numba import types as nb

from numba_ka.numba_bridge.instructions import llvm_type
from numba_ka.typing.types import (
    Address,
    Array,
    Composite,
    Conflict,
    IntegerChoice,
    Known,
    Number,
    Record,
    StringChoice,
    Type,
    expect,
)

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
FLOAT, DOUBLE, POINTER, VOID = ir.FloatType(), ir.DoubleType(), ir.PointerType(), ir.VoidType()


def named_type(name: str) -> Any:
    """The LLVM type of a number that the IR calls `name`."""
    return {"float": FLOAT, "double": DOUBLE}.get(name) or ir.IntType(int(name[1:]))


def scalar_type(number: Number) -> Any:
    """The LLVM type of a real number, or of each half of a complex one."""
    if isinstance(number, nb.Boolean):
        return I1
    if isinstance(number, nb.Integer):
        return ir.IntType(number.bitwidth)
    part = number.underlying_float if isinstance(number, nb.Complex) else number
    return FLOAT if part.bitwidth == 32 else DOUBLE


def part_types(type_: Type) -> list[Any]:
    """The LLVM type of each part. An array has its address, its extents and then its strides in bytes."""
    if isinstance(type_, Known | Conflict):
        return []
    if isinstance(type_, nb.Number | nb.Boolean):
        return [scalar_type(type_)] * (2 if isinstance(type_, nb.Complex) else 1)
    if isinstance(type_, Array):
        return [POINTER] + [I64] * (2 * type_.ndim)
    if isinstance(type_, Composite):
        return [part for member in type_.members for part in part_types(member)]
    if isinstance(type_, IntegerChoice | StringChoice):
        return [I64]
    if isinstance(type_, Record | Address):
        return [POINTER]
    if isinstance(type_, nb.Type):
        return _scalars_in(llvm_type(type_))
    assert_never(type_)


def _scalars_in(type_: Any) -> list[Any]:
    if isinstance(type_, ir.Aggregate):
        return [scalar for element in type_.elements for scalar in _scalars_in(element)]
    return [type_]


@dataclass(frozen=True, eq=False)
class TypedValue:
    type: Type
    parts: tuple[Any, ...] = ()

    @property
    def ll(self) -> Any:
        """The only part of a real number, or the address of an array or record."""
        return self.parts[0]

    @property
    def members(self) -> list[TypedValue]:
        members, start = [], 0
        for type_ in expect(self.type, Composite).members:
            stop = start + len(part_types(type_))
            members.append(TypedValue(type_, self.parts[start:stop]))
            start = stop
        return members

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.parts[1 : 1 + expect(self.type, Array).ndim]

    @property
    def strides(self) -> tuple[Any, ...]:
        return self.parts[1 + expect(self.type, Array).ndim :]


def flatten(item: Any) -> Iterator[Any]:
    """The parts of a value, of an LLVM value, or of a nested sequence of those."""
    if isinstance(item, TypedValue):
        yield from item.parts
    elif isinstance(item, list | tuple):
        for member in item:
            yield from flatten(member)
    elif item is not None:
        yield item


def make(type_: Type, *items: Any) -> TypedValue:
    return TypedValue(type_, tuple(flatten(items)))


def zero(type_: Type) -> TypedValue:
    return make(type_, [ir.Constant(part, None) for part in part_types(type_)])


def int64(item: Any) -> TypedValue:
    """An LLVM i64 as a value."""
    return TypedValue(nb.int64, (item,))
