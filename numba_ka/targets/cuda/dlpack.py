"""Reads a DLPack capsule. The capsule is left unconsumed, so it frees the tensor when it is dropped."""

from __future__ import annotations

import ctypes
from ctypes import (
    POINTER,
    c_char_p,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
)
from typing import Any

from numba_ka import element_types
from numba_ka.errors import LaunchError
from numba_ka.interface.arrays import ArrayView, c_strides

_VERSION = (1, 0)
_READ_ONLY, _COPIED = 1, 2

_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("manager", c_void_p * 2),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


def export(array: Any, stream: int | None) -> ArrayView:
    """The producer makes `stream` wait for the data. The view's owner is the capsule."""
    try:
        try:
            capsule = array.__dlpack__(stream=stream, max_version=_VERSION, copy=False)
        except TypeError:  # a producer from before DLPack 1.0
            capsule = array.__dlpack__(stream=stream)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise LaunchError(f"a {type(array).__name__} cannot be shared through DLPack: {error}") from error
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    if name == b"dltensor_versioned":
        managed = _Versioned.from_address(pointer)
        if managed.version[0] != _VERSION[0]:  # all the other fields may have moved
            raise LaunchError(
                f"a {type(array).__name__} is shared through DLPack {managed.version[0]}, but numba-ka reads "
                f"version {_VERSION[0]}; pass it as an array of CuPy, torch or numba.cuda"
            )
        tensor, readonly = managed.tensor, bool(managed.flags & (_READ_ONLY | _COPIED))
    else:
        tensor, readonly = _Tensor.from_address(pointer), False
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
