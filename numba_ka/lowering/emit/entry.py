"""The entry function: from a launch's machine words to the kernel's arguments."""

from __future__ import annotations

from collections.abc import Iterator
from types import FunctionType
from typing import Any

from llvmlite import ir

from numba_ka.ir.program import ENTRY_NAME
from numba_ka.lowering.emit.access import contiguous_strides, element_alignment
from numba_ka.lowering.emit.argument_extents import Axes, infer_with_extents, with_extents
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.functions import Unit
from numba_ka.lowering.emit.values import DOUBLE, FLOAT, I8, I16, I32, I64, POINTER, VOID, TypedValue, make
from numba_ka.specialization import ArgumentSpec, ArraySpec, StaticSpec, TupleSpec, argument_parameters
from numba_ka.structures import is_stand_in
from numba_ka.typing.constants import type_of
from numba_ka.typing.inference import TypedFunction
from numba_ka.typing.typer import Typer, own_signature
from numba_ka.typing.types import (
    NONE,
    WEAK_COMPLEX,
    WEAK_FLOAT,
    Array,
    Record,
    Refusal,
    Tuple,
    Type,
    describe,
    expect,
    loaded_type,
)

_LLVM_TYPES = {str(type_): type_ for type_ in (I8, I16, I32, I64, FLOAT, DOUBLE, POINTER)}


def type_entry(typer: Typer, function: FunctionType) -> TypedFunction:
    specs = typer.specialization.arguments
    names = own_signature(function).parameters
    types = [argument_type(spec, name) for name, spec in zip(names, specs, strict=False)]  # not derivatives

    def infer(fixed: Axes) -> TypedFunction:
        typer.fix_global_extents(fixed)
        return typer.infer(function, [with_extents(typer, t, (n,), fixed) for n, t in enumerate(types)])

    typed = infer_with_extents(typer, infer)
    typer.fix_global_extents(typer.fixed_axes)  # the last attempt may have been one that failed
    for block, returned in typed.returns:
        if returned != NONE:
            message = (
                f"a kernel returns nothing, but this returns {describe(returned)}. Write it to an array."
            )
            raise Refusal(message).within(typed.body.frame(block.loc))
    return typed


def write_entry(unit: Unit, typed: TypedFunction) -> None:
    specs, types = unit.typer.specialization.arguments, typed.arguments.values()
    signature = ir.FunctionType(VOID, [_LLVM_TYPES[word.type] for word in argument_parameters(specs)])
    entry = unit.functions[typed] = unit.define(typed, ENTRY_NAME, signature)
    entry.attributes.add("convergent")
    writer = unit.writer(typed, entry)
    words = iter(entry.args)
    writer.write(
        [_argument(writer.code, spec, type_, words) for spec, type_ in zip(specs, types, strict=False)]
    )


def argument_type(spec: ArgumentSpec, name: str) -> Type:
    if isinstance(spec, StaticSpec):
        return type_of(spec.value, f"the static argument `{name}`")
    if isinstance(spec, TupleSpec):
        names = [f"{name}[{index}]" for index in range(len(spec.items))]
        if is_stand_in(spec.cls):
            names = [f"{name}.{field}" for field in spec.cls._fields]  # type: ignore[attr-defined]
        members = map(argument_type, spec.items, names)
        return Tuple(tuple(members), None if spec.cls is tuple else spec.cls)
    if isinstance(spec, ArraySpec):
        read_only = f"`{name}` is declared ka.Const" if spec.const else ""
        alignment = element_alignment(spec.alignment, spec.dtype.itemsize)
        if spec.is_record:
            return Record(spec.dtype, alignment, frozenset([name]), read_only)
        return Array(spec.dtype, alignment, frozenset([name]), read_only, spec.ndim, spec.layout)
    if spec.weak:
        return WEAK_COMPLEX if spec.dtype.kind == "c" else WEAK_FLOAT
    return loaded_type(spec.dtype)


def _argument(code: Emitter, spec: ArgumentSpec, type_: Type, words: Iterator[Any]) -> TypedValue:
    if isinstance(spec, StaticSpec):
        return TypedValue(type_)
    if isinstance(spec, TupleSpec):
        pairs = zip(spec.items, expect(type_, Tuple).members, strict=True)
        return make(type_, [_argument(code, item, member, words) for item, member in pairs])
    first = next(words)
    if isinstance(type_, Record):
        return make(type_, first)
    if isinstance(spec, ArraySpec):
        given = zip(expect(type_, Array).shape, words, strict=False)
        shape = [I64(extent) if isinstance(extent, int) else word for extent, word in given]
        if spec.layout != "A":
            return make(
                type_, first, shape, contiguous_strides(code, shape, spec.dtype.itemsize, spec.layout)
            )
        strides = [next(words) for _ in range(spec.ndim - spec.unit_stride)]
        return make(type_, first, shape, [*strides, I64(spec.dtype.itemsize)][: spec.ndim])
    if spec.dtype.kind == "b":
        return make(type_, code.builder.icmp_signed("!=", first, I8(0)))
    return make(type_, first, next(words) if spec.dtype.kind == "c" else None)
