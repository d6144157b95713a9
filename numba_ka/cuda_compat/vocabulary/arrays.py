"""What `numba.cuda` does with whole arrays, beyond the kernel language."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from numba_ka.cuda_compat.arrays import HostMemory
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, TypedValue
from numba_ka.typing.constants import as_dtype
from numba_ka.typing.explanations import name_of
from numba_ka.typing.operations import MethodName, Operation
from numba_ka.typing.types import Array, Known, Record, Refusal, Tuple, Type, heap_refusal, widened

if TYPE_CHECKING:
    from numba_ka.cuda_compat.vocabulary.typer import CudaTyper


_INTERFACE = "__cuda_array_interface__"
_ALLOCATING = (
    *(np.empty, np.zeros, np.ones, np.full, np.empty_like, np.zeros_like, np.ones_like, np.full_like),
    *(np.array, np.arange, np.linspace, np.eye, np.copy),
)


def is_device_array(value: Any) -> bool:
    names = ("copy_to_host", "__cuda_ndarray__", _INTERFACE)
    is_described = _INTERFACE in getattr(value, "__dict__", ()) and not isinstance(value, type)
    return is_described or isinstance(value, HostMemory) or any(hasattr(type(value), name) for name in names)


def served_memory(array: Any) -> Any:
    """The NumPy array behind a device array that numba-ka serves, or else None."""
    if isinstance(memory := getattr(array, "memory", None), np.ndarray):
        return memory
    interface: Any = getattr(array, _INTERFACE, None)
    memory = interface and getattr(interface["data"][0], "memory", None)
    if memory is None:
        return None
    own = memory.__array_interface__
    return memory if all(interface.get(key) == own[key] for key in ("shape", "strides", "typestr")) else None


def _view(array: Array, dtype: np.dtype[Any]) -> Operation | None:
    """As a dtype of another size, which changes the length of the contiguous axis."""
    if dtype.itemsize == array.dtype.itemsize:
        return None
    if not array.ndim:
        raise Refusal(f"a {array} can be viewed only as a dtype of the same size, which {dtype} is not.")
    axis = 0 if array.layout == "F" else array.ndim - 1
    old, new = I64(array.dtype.itemsize), I64(dtype.itemsize)

    def emit(code: Emitter, value: TypedValue, _: TypedValue) -> Any:
        builder, shape, strides = code.builder, list(value.shape), list(value.strides)
        has_gaps = builder.icmp_signed("!=", strides[axis], old)
        has_gaps = builder.and_(has_gaps, builder.icmp_signed(">", shape[axis], I64(1)))
        code.raise_if(
            has_gaps, ValueError, "to change to a dtype of another size, the axis must be contiguous"
        )
        size = builder.mul(shape[axis], old)
        has_rest = builder.icmp_signed("!=", builder.urem(size, new), I64(0))
        code.raise_if(has_rest, ValueError, "the new dtype's size does not divide the bytes of the axis")
        shape[axis], strides[axis] = builder.udiv(size, new), new
        return value.ll, shape, strides

    # A GPU faults on a misaligned element, so a working kernel has none.
    return Operation(replace(array, dtype=dtype, alignment=dtype.alignment, shape=()), emit)


def _broadcasts_to(operand: Any, out: Any) -> bool:
    fits = True
    if isinstance(operand, np.ndarray):
        for axis in range(operand.ndim):
            extent = operand.shape[axis]
            fits &= (extent == 1) | (extent == out.shape[out.ndim - operand.ndim + axis])
    return fits


def _element(operand: Any, index: Any) -> Any:
    if not isinstance(operand, np.ndarray):
        return operand
    own = index[len(index) - operand.ndim :]
    return operand[tuple(min(place, extent - 1) for place, extent in zip(own, operand.shape))]  # noqa: B905


def _apply(ufunc: Any, out: Any, *operands: Any) -> Any:
    """One thread does all of the loop."""
    if not all(_broadcasts_to(operand, out) for operand in operands):
        raise ValueError("an operand of the ufunc cannot be broadcast to the shape of its output")
    for index in np.ndindex(out.shape):
        out[index] = ufunc(*tuple(_element(operand, index) for operand in operands))
    return out


def _with_output(typer: CudaTyper, ufunc: np.ufunc, arguments: Sequence[Type]) -> Operation:
    *operands, out = arguments
    if not isinstance(out, Array) or any(isinstance(a, Array) and a.ndim > out.ndim for a in operands):
        raise Refusal(f"the output of np.{ufunc.__name__}() must be an array with all axes of its operands.")
    formals = list(map(widened, operands))  # to Numba, a literal is an int64 like any other
    loop = typer.library.resolve(_apply, [Known(ufunc), out, *formals])
    return loop.taking(
        lambda code, *values: [TypedValue(Known(ufunc)), values[-1], *map(code.convert, values, formals)]
    )


def _whole_record(typer: CudaTyper, function: Any, record: Record, others: Sequence[Type]) -> Operation:
    """`record[()]`, since a 0-d array of records is taken for its record."""
    array = Array(record.dtype, record.alignment, record.origins, record.read_only, 0)
    operation = typer.resolve(function, [array, *others])
    return operation.taking(lambda code, value, *rest: [TypedValue(array, value.parts), *rest])


def resolve_on_arrays(
    typer: CudaTyper, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    if isinstance(function, Hashable) and function in _ALLOCATING:
        raise heap_refusal(name_of(function))
    match arguments:
        case Array() as array, dtype if function == MethodName("view"):
            return _view(array, as_dtype(dtype))
        case Array(), *_ if function in (MethodName("copy"), MethodName("flatten"), MethodName("astype")):
            raise heap_refusal(name_of(function))
        case Record() as record, Tuple(members=()), *_ if function in (operator.getitem, operator.setitem):
            return _whole_record(typer, function, record, arguments[1:])
    is_plain_ufunc = isinstance(function, np.ufunc) and function.nout == 1 and function.signature is None
    if is_plain_ufunc and len(arguments) == function.nargs and keywords in ((), ("out",)):
        return _with_output(typer, function, arguments)
    return None
