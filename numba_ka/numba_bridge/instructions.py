"""Emits LLVM with Numba's own lowering: values in its data models, and its low-level implementations.

Types here are Numba's, and values are llvmlite's. Call these inside `target.entered`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numba import types as nb
from numba.core import cgutils
from numba.core.typing import signature

from numba_ka.numba_bridge.target import context, data_models


def llvm_type(type_: Any) -> Any:
    """This one needs no target."""
    return data_models[type_].get_value_type()


def null(type_: Any) -> Any:
    return context().get_constant_null(type_)


def cast(builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    return context().cast(builder, value, given, wanted)


def make_complex(builder: Any, parts: Sequence[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, parts)


def make_tuple(builder: Any, type_: Any, members: Sequence[Any]) -> Any:
    return context().make_tuple(builder, type_, members)


def members(builder: Any, value: Any, count: int) -> list[Any]:
    """Of a tuple or a complex number."""
    return cgutils.unpack_tuple(builder, value, count)


def data_pointer_type(array: Any) -> Any:
    return llvm_type(nb.CPointer(array.dtype))


def make_array(
    builder: Any, type_: Any, data: Any, shape: Sequence[Any], strides: Sequence[Any], itemsize: Any
) -> Any:
    fields = context().make_helper(builder, type_)
    layout = {"shape": list(shape), "strides": list(strides), "itemsize": itemsize}
    context().populate_array(fields, data=data, meminfo=None, **layout)
    return fields._getvalue()


def array_parts(builder: Any, type_: Any, value: Any) -> tuple[Any, list[Any], list[Any]]:
    """Its data, shape and strides."""
    fields = context().make_helper(builder, type_, value)
    return (
        fields.data,
        members(builder, fields.shape, type_.ndim),
        members(builder, fields.strides, type_.ndim),
    )


def make_range(builder: Any, type_: Any, bounds: Sequence[Any]) -> Any:
    fields = context().make_helper(builder, type_)
    fields.start, fields.stop, fields.step = bounds
    return fields._getvalue()


def make_optional(builder: Any, type_: Any, is_present: Any, value: Any) -> Any:
    fields = context().make_helper(builder, type_)
    fields.valid, fields.data = is_present, value
    return fields._getvalue()


def optional_parts(builder: Any, type_: Any, value: Any) -> tuple[Any, Any]:
    """Whether it is present, and its value."""
    fields = context().make_helper(builder, type_, value)
    return fields.valid, fields.data


def call(builder: Any, callee: Any, found: Any, operands: Sequence[Any]) -> Any:
    """`found` is the signature from `target.call_signature`."""
    return context().get_function(callee, found)(builder, operands)


def attribute(builder: Any, type_: Any, value: Any, name: str) -> Any:
    return context().get_getattr(type_, name)(context(), builder, type_, value, name)


def iterate(builder: Any, iterable: Any, value: Any) -> Any:
    return call(builder, "getiter", signature(iterable.iterator_type, iterable), [value])


def fetched_type(iterator: Any) -> Any:
    """What `fetch` gives: an item, and whether there was one."""
    return nb.Pair(iterator.yield_type, nb.boolean)


def fetch(builder: Any, iterator: Any, state: Any) -> Any:
    return call(builder, "iternext", signature(fetched_type(iterator), iterator), [state])


def has_item(builder: Any, iterator: Any, fetched: Any) -> Any:
    return context().pair_second(builder, fetched, fetched_type(iterator))


def item(builder: Any, iterator: Any, fetched: Any) -> Any:
    return context().pair_first(builder, fetched, fetched_type(iterator))
