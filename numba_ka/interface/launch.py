"""A checked launch, as a back end receives it."""

from __future__ import annotations

import math
import struct
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.geometry import Geometry
from numba_ka.specialization import Parameter, Specialization

Path = tuple[int, ...]

_GEOMETRY_FIELDS = {"ndrange": "ndrange", "range_start": "starts", "num_groups": "num_groups"}
_FLOAT_SLOTS = {"float": struct.Struct("<f4x"), "double": struct.Struct("<d")}
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # the least number that rounds to infinity


@dataclass(slots=True)
class Launch:
    args: tuple[Any, ...]  # the user's own objects, one for each parameter
    arrays: dict[Path, ArrayView]
    scalars: dict[Path, Any]  # Python numbers
    geometry: Geometry
    specialization: Specialization
    stream: Any
    given_groupsize: Any  # the launch's keyword, as it was passed
    full_groups: bool
    wide_alignment: int = 0  # the back end's, with which it was specialised
    variant: Hashable = None
    all_sizes_fixed: bool = False  # its code has all that `fit.short_sizes` gives as constants
    pins: Any = None  # what holds a bound launch's arrays in place for as long as it lives

    def value(self, parameter: Parameter) -> int | float:
        """The number to pass for a parameter; for an array's data, its `ArrayView.address`."""
        role, _, path, axis = parameter
        if role == "data":
            return self.arrays[path].address
        if role == "shape":
            return self.arrays[path].shape[axis]
        if role == "stride":
            return self.arrays[path].strides[axis]
        if role in _GEOMETRY_FIELDS:
            return getattr(self.geometry, _GEOMETRY_FIELDS[role])[axis]
        value = self.scalars[path]
        if role == "narrowed" and abs(value) >= _FLOAT32_OVERFLOW:
            return math.copysign(math.inf, value)
        return value.imag if role == "imag" else value.real

    def pack(self, parameters: Iterable[Parameter]) -> bytes:
        """An 8-byte slot for each parameter, with its value in the low bytes."""
        return b"".join([slot(parameter.type, self.value(parameter)) for parameter in parameters])


def plain_number(scalar: Any) -> Any:
    return scalar.item() if isinstance(scalar, np.generic) else scalar


def slot(llvm_type: str, value: Any) -> bytes:
    """A value of an LLVM scalar type as 8 little-endian bytes."""
    if llvm_type in _FLOAT_SLOTS:
        return _FLOAT_SLOTS[llvm_type].pack(value)
    return (value % 2**64).to_bytes(8, "little")
