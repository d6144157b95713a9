"""The attributes of arrays, and the views that cost nothing."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import element_types
from numba_ka.lowering.builtins.arithmetic import llvm_intrinsic
from numba_ka.lowering.builtins.iteration import Flat
from numba_ka.lowering.emit import access
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, TypedValue, int64, scalar_type
from numba_ka.typing import extents
from numba_ka.typing.constants import as_dtype
from numba_ka.typing.operations import Attribute, MethodName, Operation, implements, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    Array,
    Known,
    KnownSize,
    Record,
    Refusal,
    Tuple,
    Type,
    as_number,
    constant_of,
    describe,
    dtype_of,
    is_constant,
    is_integer,
    is_real,
    loaded_type,
)


def _length_type(typer: Typer, extent: extents.Extent) -> Type:
    typer.demands.read |= extents.pending_axes([extent])
    return KnownSize(extent) if isinstance(extent, int) else nb.int64


def _total(array: Array) -> extents.Extent:
    shape = extents.constants(array.shape)
    return extents.derived(array.shape) if shape is None else math.prod(shape)


def _length_operation(typer: Typer, extent: extents.Extent, emit: Callable[..., Any]) -> Operation:
    type_ = _length_type(typer, extent)
    return Operation(type_, None if isinstance(type_, Known) else emit)


@rule(Attribute("shape"), np.shape, on=[Array])
def _shape(typer: Typer, array: Array) -> Operation:
    def emit(code: Emitter, value: TypedValue) -> Any:
        return [
            part for part, known in zip(value.shape, array.shape, strict=True) if not isinstance(known, int)
        ]

    return Operation(Tuple(tuple(_length_type(typer, extent) for extent in array.shape)), emit)


@rule(Attribute("strides"), on=[Array])
def _strides(typer: Typer, array: Array) -> Operation:
    return Operation(Tuple((nb.int64,) * array.ndim), lambda code, value: value.strides)


@rule(Attribute("size"), np.size, on=[Array])
def _size(typer: Typer, array: Array) -> Operation:
    return _length_operation(typer, _total(array), lambda code, value: access.size_of(code, value.shape))


@rule(Attribute("nbytes"), on=[Array])
def _bytes(typer: Typer, array: Array) -> Operation:
    return Operation(
        nb.int64, lambda code, value: access.size_of(code, [*value.shape, I64(array.dtype.itemsize)])
    )


@rule(Attribute("ndim"), np.ndim, on=[Array])
def _rank(typer: Typer, array: Array) -> Operation:
    return Operation(Known(array.ndim))


@rule(Attribute("dtype"), on=[Array | Record])
def _dtype(typer: Typer, array: Array) -> Operation:
    return Operation(Known(array.dtype))


@rule(Attribute("itemsize"), on=[Array])
def _itemsize(typer: Typer, array: Array) -> Operation:
    return Operation(Known(array.dtype.itemsize))


@rule(len, on=[Array])
def _length(typer: Typer, array: Array, /) -> Operation:
    if not array.ndim:
        raise Refusal("a 0-d array has no length. Read its value with `array[()]`.")
    return _length_operation(typer, array.shape[0], lambda code, value: value.shape[0])


@rule(Attribute("flat"), on=[Array])
def _flat(typer: Typer, array: Array) -> Operation:
    return Operation(Flat((array,)), lambda code, value: value.parts)


@rule(len, on=[Flat])
def _flat_length(typer: Typer, flat: Flat, /) -> Operation:
    return typer.resolve(np.size, flat.members).taking(lambda code, value: value.members)


@rule(np.asarray, on=[Array])
def _as_array(typer: Typer, array: Array, /) -> Operation:
    return Operation(array, lambda code, value: value)


def _listed(items: Any) -> list[Any]:
    """Arguments that come one by one or as a single tuple, as types or as values."""
    is_tuple = len(items) == 1 and isinstance(getattr(items[0], "type", items[0]), Tuple)
    return list(items[0].members if is_tuple else items)


@rule(Attribute("T"), MethodName("transpose"), np.transpose, on=[Array])
def _transpose(typer: Typer, array: Array, *axes: Type) -> Operation:
    order = list(reversed(range(array.ndim)))
    layout = {"C": "F", "F": "C"}.get(array.layout, "A") if array.ndim > 1 else array.layout
    if axes:
        given = Tuple(tuple(_listed(axes)))
        order = [axis + array.ndim * (axis < 0) for axis in constant_of(given)] if is_constant(given) else []
        layout = "A"
        if sorted(order) != list(range(array.ndim)):
            raise Refusal(f"transposing a {array} needs each of its axes once, known at compile time.")

    def emit(code: Emitter, value: TypedValue, *_: TypedValue) -> Any:
        return value.ll, [value.shape[axis] for axis in order], [value.strides[axis] for axis in order]

    return Operation(replace(array, layout=layout, shape=tuple(array.shape[axis] for axis in order)), emit)


@implements(Attribute("mT"), np.matrix_transpose, on=[lambda a: isinstance(a, Array) and a.ndim > 1])
def _matrix_transpose(x: Any, /) -> Any:
    return x.T if x.ndim == 2 else x.transpose(*range(x.ndim - 2), -1, -2)


def _check_contiguous(array: Array, what: str) -> None:
    if array.layout != "C":
        raise Refusal(
            f"{what} needs a C-contiguous array, or a small one and a constant shape. "
            "Index `array.flat` instead, or pass a contiguous array."
        )


@rule(MethodName("ravel"), np.ravel, on=[Array])
def _ravel(typer: Typer, array: Array) -> Operation:
    if array.ndim == 1:
        return Operation(array, lambda code, value: value)
    _check_contiguous(array, "ravel()")
    stride = I64(array.dtype.itemsize)
    result = replace(array, ndim=1, shape=(_total(array),))
    return Operation(result, lambda code, x: (x.ll, access.size_of(code, x.shape), stride))


@rule(MethodName("reshape"), np.reshape, on=[Array])
def _reshape(typer: Typer, array: Array, *shape: Type) -> Operation:
    wanted = _listed(shape)
    if array.ndim != 1:
        _check_contiguous(array, "reshape()")
    if not all(map(is_integer, wanted)):
        raise Refusal(f"a shape is made of integers, not ({', '.join(map(describe, wanted))}).")
    free = [axis for axis, extent in enumerate(wanted) if not isinstance(extent, Known) or extent.value == -1]

    def emit(code: Emitter, value: TypedValue, *given: TypedValue) -> Any:
        sizes = [code.scalar(extent, nb.int64) for extent in _listed(given)]
        size = access.size_of(code, value.shape)
        for axis in free:
            others = llvm_intrinsic(
                code, "smax", access.size_of(code, sizes[:axis] + sizes[axis + 1 :]), I64(1)
            )
            rest = code.apply(operator.floordiv, int64(size), int64(others)).ll
            sizes[axis] = code.builder.select(
                code.builder.icmp_signed("==", sizes[axis], I64(-1)), rest, sizes[axis]
            )
        least = functools.reduce(functools.partial(llvm_intrinsic, code, "smin"), sizes, I64(0))
        compare = code.builder.icmp_signed
        is_wrong = code.builder.or_(
            compare("!=", access.size_of(code, sizes), size), compare("<", least, I64(0))
        )
        code.raise_if(is_wrong, ValueError, "reshape() cannot change an array's size")
        step = value.strides[0] if array.ndim == 1 else I64(array.dtype.itemsize)
        return (
            value.ll,
            sizes,
            [access.product(code, n, step) for n in access.contiguous_strides(code, sizes, 1)],
        )

    layout = "A" if array.layout == "A" else "C"
    return Operation(replace(array, ndim=len(wanted), layout=layout, shape=_reshaped(array, wanted)), emit)


def _reshaped(array: Array, wanted: list[Type]) -> extents.Shape:
    given = [int(extent.value) if isinstance(extent, Known) else None for extent in wanted]
    size, others = _total(array), [length for length in given if length != -1]
    rest = extents.derived([size])
    if isinstance(size, int) and all(others):
        rest = max(size // math.prod(filter(None, others)), 0)
    return tuple(rest if length == -1 else length and max(length, 0) for length in given)


def _same_size(old: np.dtype[Any], type_: Type) -> np.dtype[Any]:
    dtype = as_dtype(type_)
    if dtype.itemsize != old.itemsize:
        raise Refusal(f"in a kernel, view() needs a dtype of the same size, which {old} and {dtype} are not.")
    return dtype


@rule(MethodName("view"), on=[Array])
def _view(typer: Typer, array: Array, dtype: Type) -> Operation:
    result = replace(array, dtype=_same_size(array.dtype, dtype), weak=False)

    def emit(code: Emitter, value: TypedValue, _: TypedValue) -> Any:
        if result.dtype != array.dtype:
            access.mark_punned(code, value.ll)
        return value.parts

    return Operation(result, emit)


@rule(MethodName("view"), on=[is_real])
def _view_bits(typer: Typer, number: Type, dtype: Type) -> Operation | None:
    source = as_number(number)
    target = _same_size(dtype_of(source), dtype)
    if target.kind not in "iuf" or element_types.is_storage(target) or source == nb.boolean:
        return None
    result = loaded_type(target)
    return Operation(
        result, lambda code, x, _: code.builder.bitcast(x.ll, scalar_type(result)), (source, dtype)
    )


def _declare_part(name: str, index: int) -> Callable[..., Operation]:
    @rule(
        Attribute(name),
        getattr(np, name),
        on=[lambda type_: isinstance(type_, Array) and type_.dtype.kind == "c"],
    )
    def part_view(typer: Typer, array: Array) -> Operation:
        part = np.dtype(f"f{array.dtype.itemsize // 2}")
        view = replace(array, dtype=part, layout="A", alignment=min(array.alignment, part.itemsize))
        offset = I64(index * part.itemsize)
        return Operation(view, lambda code, x: (access.moved(code, x.ll, [offset]), x.shape, x.strides))

    return part_view


_declare_part("real", 0)
_declare_part("imag", 1)
