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

import numpy as np

from numba_ka.errors import LaunchError
from numba_ka.runtime.arrays import ArrayView, c_strides

_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_READ_ONLY = 1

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
            capsule = array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
        except TypeError:  # a producer from before DLPack 1.0
            capsule = array.__dlpack__(stream=stream)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise LaunchError(f"a {type(array).__name__} cannot be shared through DLPack: {error}") from error
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    if name == b"dltensor_versioned":
        managed = _Versioned.from_address(pointer)
        tensor, readonly = managed.tensor, bool(managed.flags & _READ_ONLY)
    else:
        tensor, readonly = _Tensor.from_address(pointer), False
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits % 8:
        raise unsupported_dtype(array)
    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    shape = tuple(tensor.shape[axis] for axis in range(tensor.ndim))
    strides = c_strides(shape, dtype.itemsize)
    if tensor.strides:
        strides = tuple(tensor.strides[axis] * dtype.itemsize for axis in range(tensor.ndim))
    return ArrayView((tensor.data or 0) + tensor.byte_offset, shape, strides, dtype, readonly, capsule, None)


def unsupported_dtype(array: Any) -> LaunchError:
    return LaunchError(
        f"an array has dtype {getattr(array, 'dtype', 'unknown')}, but kernels take bool, integers, "
        "float16, float32, float64, complex and records; convert it first"
    )
