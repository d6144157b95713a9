"""Positions, geometry, barriers and allocation, on top of the primitives."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import language as ka
from numba_ka.language.position import Scope
from numba_ka.lowering.builtins.indexing import index_entries
from numba_ka.lowering.emit import access
from numba_ka.lowering.emit.checks import mark_array
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.rule_warnings import with_generation
from numba_ka.lowering.emit.values import I64, POINTER, TypedValue
from numba_ka.typing.constants import as_dtype
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import NONE, Array, Known, Refusal, Tuple, Type, describe, is_integer

_GLOBAL = Known(ka.Global)
_POSITIONS = {Scope.Global: "global_id", Scope.Local: "local_id", Scope.Group: "group_id"}
_LARGEST_ALIGNMENT = 16


def _axes(typer: Typer) -> Tuple:
    return Tuple((nb.int64,) * len(typer.specialization.groupsize))


def _each_axis(code: Emitter, primitive: str) -> list[Any]:
    return [code.primitive(f"{primitive}.{axis}", I64) for axis in range(len(code.specialization.groupsize))]


def _scope(type_: Type) -> Scope:
    if not isinstance(type_, Known) or not isinstance(type_.value, Scope):
        raise Refusal(
            f"the scope must be ka.Global, ka.Local or ka.Group, not {describe(type_)}. "
            "For one axis of the position, index the result of ka.indices()."
        )
    return type_.value


@rule(ka.index)
def _index(typer: Typer, scope: Type = _GLOBAL) -> Operation:
    chosen = _scope(scope)

    def emit(code: Emitter, *_: TypedValue) -> Any:
        linear, *places = _each_axis(code, _POSITIONS[chosen])
        for axis, place in enumerate(places, 1):
            if chosen is Scope.Local:
                extent = I64(code.specialization.groupsize[axis])
            else:
                extent = code.primitive(
                    f"{'ndrange' if chosen is Scope.Global else 'num_groups'}.{axis}", I64
                )
            linear = code.builder.add(code.builder.mul(linear, extent), place)
        return linear

    return Operation(nb.int64, emit)


@rule(ka.indices)
def _indices(typer: Typer, scope: Type = _GLOBAL) -> Operation:
    chosen = _scope(scope)

    def emit(code: Emitter, *_: TypedValue) -> Any:
        places = _each_axis(code, _POSITIONS[chosen])
        for axis, sign in enumerate(code.specialization.range_signs):
            if sign and chosen is Scope.Global:
                places[axis] = code.builder.add(places[axis], code.primitive(f"range_start.{axis}", I64))
        return places

    return Operation(_axes(typer), emit)


@rule(ka.ndrange)
def _ndrange(typer: Typer) -> Operation:
    return Operation(_axes(typer), lambda code: _each_axis(code, "ndrange"))


@rule(ka.num_groups)
def _num_groups(typer: Typer) -> Operation:
    return Operation(_axes(typer), lambda code: _each_axis(code, "num_groups"))


@rule(ka.groupsize)
def _groupsize(typer: Typer) -> Operation:
    return Operation(Tuple(tuple(Known(np.int64(size)) for size in typer.specialization.groupsize)))


def _effect(primitive: str) -> Operation:
    def emit(code: Emitter) -> None:
        code.primitive(primitive)

    return Operation(NONE, emit)


@rule(ka.synchronize)
def _synchronize(typer: Typer) -> Operation:
    return _effect("barrier")


@rule(ka.fence)
def _fence(typer: Typer) -> Operation:
    return _effect("fence")


def allocation(primitive: str, shape: Type, dtype: np.dtype[Any], identity: str = "") -> Operation:
    """A shared or private array. That its extents are constant is checked once helpers are inlined.

    Allocations with one `identity` are one array, wherever they are called from.
    """
    extents = index_entries(shape)
    if not all(map(is_integer, extents)):
        raise Refusal(
            f"the shape of ka.{primitive}() must be an integer or a tuple of them, not {describe(shape)}."
        )
    if any(isinstance(extent, Known) and extent.value < 0 for extent in extents):
        raise Refusal(f"the shape of ka.{primitive}() must not be negative.")
    alignment = access.element_alignment(_LARGEST_ALIGNMENT, dtype.itemsize)

    def emit(code: Emitter, given: TypedValue, *_: TypedValue) -> Any:
        sizes = [code.scalar(extent, nb.int64) for extent in index_entries(given)]
        name = f"{primitive}.{identity}" if identity else primitive
        address = code.primitive(name, POINTER, I64(alignment), I64(dtype.itemsize), *sizes)
        mark_array(code, address, dtype, f"ka.{primitive}")
        if primitive == "private":
            address = with_generation(code, address)
        return address, sizes, access.contiguous_strides(code, sizes, dtype.itemsize)

    known = tuple(int(extent.value) if isinstance(extent, Known) else None for extent in extents)
    return Operation(
        Array(dtype, alignment, frozenset([f"ka.{primitive}"]), "", len(known), "C", known), emit
    )


@rule(ka.shared)
def _shared(typer: Typer, shape: Type, dtype: Type) -> Operation:
    return allocation("shared", shape, as_dtype(dtype))


@rule(ka.private)
def _private(typer: Typer, shape: Type, dtype: Type) -> Operation:
    return allocation("private", shape, as_dtype(dtype))
