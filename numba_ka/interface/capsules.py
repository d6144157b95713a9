"""What a DLPack capsule holds."""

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
from numba_ka.element_types import DLPackCode, ElementType
from numba_ka.errors import LaunchError

VERSION = (1, 0)

_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor(ctypes.Structure):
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
        ("tensor", Tensor),
    )


def tensor_in(capsule: Any, producer: Any) -> tuple[Tensor, int]:
    """The tensor, for as long as the capsule lives, and its flags."""
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    if name != b"dltensor_versioned":
        return Tensor.from_address(pointer), 0
    managed = _Versioned.from_address(pointer)
    if managed.version[0] != VERSION[0]:  # all the other fields may have moved
        raise LaunchError(
            f"a {type(producer).__name__} is shared through DLPack {managed.version[0]}, but numba-ka reads "
            f"version {VERSION[0]}; pass it as an array of NumPy, CuPy, torch or numba.cuda"
        )
    return managed.tensor, managed.flags


class ForNumpy:
    """A producer whose elements become integers of their size if NumPy would refuse their type."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self.hidden: ElementType | None = None  # that type, once there has been an export

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        tensor, _ = tensor_in(capsule, self._producer)
        row = element_types.from_dlpack(tensor.code, tensor.bits)
        if row is not None and row.module != "numpy":
            self.hidden, tensor.code = row, DLPackCode.UINT
        return capsule
