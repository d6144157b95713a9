"""`map`, and the copies and fills that other algorithms need."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

import numba_ka as ka
from numba_ka import element_types
from numba_ka.algorithms import dtypes
from numba_ka.algorithms.dtypes import Function
from numba_ka.algorithms.layouts import Layout, Shape, axes_of, collapsed, in_memory_order, layouts_of
from numba_ka.algorithms.placement import Choice, DType, Operand, Place
from numba_ka.algorithms.tuples import each, mapped
from numba_ka.interface import registry, torch_tensors
from numba_ka.interface.arrays import host_array
from numba_ka.interface.torch_compile import untraced


@ka.kernel
def map_elements(f: Any, operands: ka.Const[Any], out: Any) -> None:
    out[ka.indices()] = mapped(f, operands, ka.indices())


@lru_cache(maxsize=256)
def elementwise_layouts(target: Layout, sources: tuple[Layout, ...]) -> tuple[Layout, ...]:
    layouts = [target, *(source.broadcast(target.shape) for source in sources)]
    target, *others = layouts_of(collapsed(in_memory_order(axes_of(layouts)), len(layouts)))
    return target, *(layout.trimmed() for layout in others)


def groupsize_for(shape: Shape) -> Shape | None:
    """Long rows are best taken one at a time."""
    return (256,) if len(shape) > 1 and shape[-1] >= 256 else None


def map_into(place: Place, out: Operand, f: Function | None, *operands: Operand) -> Operand:
    """Without `f`, copy or cast the one operand."""
    if out.size:
        target, *sources = elementwise_layouts(out.layout, tuple(operand.layout for operand in operands))
        views = tuple(operand.view(layout) for operand, layout in zip(operands, sources, strict=True))
        shape, backend = target.shape, place.backend
        map_elements(
            f, views, out.view(target), ndrange=shape, groupsize=groupsize_for(shape), backend=backend
        )
    return out


def packed(place: Place, operand: Operand) -> Operand:
    """The operand in C order, copied only if it must be."""
    if operand.is_packed:
        return operand
    return map_into(place, place.empty(operand.shape, operand.dtype), None, operand)


def _in_double(value: Any) -> Any:
    if isinstance(value, np.complex64):
        return np.complex128(value)
    return np.float64(value) if isinstance(value, np.float32) else value


def _fits(number: int, dtype: DType) -> bool:
    return np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


def typed_function(f: Function, operands: Sequence[Operand]) -> tuple[Function, DType]:
    """What to call on the operands' elements, and the dtype of the result.

    NumPy takes float32 with a wide integer to float64, where a kernel would stay in float32.
    A Python int that the arrays' dtype cannot hold widens the result.
    """
    types = dtypes.element_types(operands)
    dtype = dtypes.mapped_dtype(f, types)
    if dtype.kind in "iu" and not all(_fits(o.data, dtype) for o in operands if type(o.data) is int):
        dtype = dtypes.mapped_dtype(f, [np.dtype(np.int64) if type_ is int else type_ for type_ in types])
    rows = [row for type_ in types if isinstance(type_, np.dtype) and (row := element_types.find(type_))]
    has_single = any(row.computed.stored == "float" for row in rows)
    has_wide_integer = any(row.kind in "iu" and row.bits >= 32 for row in rows)
    if dtype.char in "dD" and has_single and has_wide_integer:
        return lambda *values: f(*each(_in_double, values)), dtype
    return f, dtype


def overlap(place: Place, one: Operand, other: Operand) -> bool:
    """Whether two arrays may share memory."""
    first, second = place.locate(one), place.locate(other)
    return first.space == second.space and max(first.span[0], second.span[0]) < min(
        first.span[1], second.span[1]
    )


def _clashes(place: Place, out: Operand, operand: Operand) -> bool:
    """Whether one item might overwrite what another has yet to read."""
    if operand.is_scalar or not overlap(place, out, operand):
        return False
    target, source = place.locate(out), place.locate(operand)
    same_start = (target.address, out.dtype.itemsize) == (source.address, operand.dtype.itemsize)
    return not same_start or out.layout.broadcast(out.shape) != operand.layout.broadcast(out.shape)


def _is_copied(out: Any) -> bool:
    """Whether it is no array, and NumPy can only make a copy of it, in which a result would be lost."""
    if type(out) is np.ndarray or host_array(out) is not None or registry.locate(out) is not None:
        return False
    try:
        np.asarray(out, copy=False)
    except ValueError:
        return True
    return False


def checked_out(place: Place, array: Any, shape: Shape, dtype: DType, remedy: str) -> Operand:
    """The call's last argument, `array`, which is about to be written. `remedy` is for a narrow dtype."""
    out = place.given[-1]
    if out.is_scalar or _is_copied(array):
        raise TypeError(f"{place.name} takes an array as `out`, not a {type(array).__name__}")
    pairs = zip(shape[::-1], out.shape[::-1], strict=False)
    if len(shape) > len(out.shape) or any(extent not in (1, room) for extent, room in pairs):
        raise ValueError(f"{place.name} gives the shape {shape}, but `out` has the shape {out.shape}")
    if not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(f"{place.name} gives {dtype}, but `out` holds {out.dtype}; {remedy}")
    if place.locate(out).readonly:
        raise ValueError(f"{place.name} cannot write to `out`, which is read-only")
    note_write(place.name, array)
    return out


def note_write(writer: str, array: Any) -> None:
    if torch_tensors.is_tensor(array):  # the kernel gets a view that autograd does not know
        torch_tensors.note_writes(writer, (array,))


def _result_like(place: Place, operands: Sequence[Operand], shape: Shape, dtype: DType) -> Operand:
    """As in NumPy, host arrays in Fortran order give one in Fortran order."""
    whole = [operand for operand in operands if operand.shape == shape]
    if place.backend.on_host and len(shape) > 1 and whole and all(o.data.flags.fnc for o in whole):
        array = np.empty(shape, dtype, order="F")
        return Operand(array, Layout(shape, array.strides), dtype)
    return place.empty(shape, dtype)


@untraced
def map(f: Function, *arrays: Any, out: Any = None, backend: Choice = None) -> Any:
    """`f` of the elements of `arrays`, which broadcast as in NumPy and may include scalars.

    `f` is compiled as kernel code. `out`, if given, takes the result and is returned; it may be an input.
    """
    place = Place("map", arrays if out is None else (*arrays, out), backend)
    dtypes.check_callable(place.name, "f", f)
    if not arrays:
        raise TypeError(f"{place.name} needs at least one array after `f`")
    given = place.given[: len(arrays)]
    shape = np.broadcast_shapes(*(operand.shape for operand in given))
    f, dtype = typed_function(f, given)
    if out is None:
        operands = place.operands()
        return place.result(map_into(place, _result_like(place, operands, shape, dtype), f, *operands))

    target = checked_out(place, out, shape, dtype, "cast the result in `f`")
    operands = [place.reachable(operand) for operand in given]
    if not place.backend.on_host and isinstance(target.data, np.ndarray):
        ka.copyto(target.data, map_into(place, place.empty(shape, dtype), f, *operands).data)
    elif any(_clashes(place, target, operand) for operand in operands):
        map_into(place, target, None, map_into(place, place.empty(shape, dtype), f, *operands))
    else:
        map_into(place, target, f, *operands)
    return out
