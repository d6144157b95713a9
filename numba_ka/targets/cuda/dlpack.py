"""Reads a DLPack capsule. The capsule is left unconsumed, so it frees the tensor when it is dropped."""

from __future__ import annotations

from typing import Any

from numba_ka import element_types
from numba_ka.errors import LaunchError
from numba_ka.interface import capsules
from numba_ka.interface.arrays import ArrayView, c_strides

_READ_ONLY, _COPIED = 1, 2


def export(array: Any, stream: int | None) -> ArrayView:
    """The producer makes `stream` wait for the data. The view's owner is the capsule."""
    try:
        try:
            capsule = array.__dlpack__(stream=stream, max_version=capsules.VERSION, copy=False)
        except TypeError:  # a producer from before DLPack 1.0
            capsule = array.__dlpack__(stream=stream)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise LaunchError(f"a {type(array).__name__} cannot be shared through DLPack: {error}") from error
    tensor, flags = capsules.tensor_in(capsule, array)
    readonly = bool(flags & (_READ_ONLY | _COPIED))
    row = element_types.from_dlpack(tensor.code, tensor.bits)
    if row is None or tensor.lanes != 1:
        raise _unsupported_dtype(array)
    dtype = row.dtype
    shape = tuple(tensor.shape[axis] for axis in range(tensor.ndim))
    strides = c_strides(shape, dtype.itemsize)
    if tensor.strides:
        strides = tuple(tensor.strides[axis] * dtype.itemsize for axis in range(tensor.ndim))
    return ArrayView((tensor.data or 0) + tensor.byte_offset, shape, strides, dtype, readonly, capsule, None)


def _unsupported_dtype(array: Any) -> LaunchError:
    return LaunchError(
        f"an array has dtype {getattr(array, 'dtype', 'unknown')}, but kernels take bool, integers, "
        f"{element_types.listed('fc', 'and')}; convert it first"
    )
