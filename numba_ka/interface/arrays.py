"""One description for the arrays of every ecosystem."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np

from numba_ka.errors import LaunchError
from numba_ka.interface import capsules, conditions, labelled, managed_memory, torch_tensors
from numba_ka.interface.conditions import ArrayWords

HOST = "host"

# DLPack's numbers for plain and pinned host memory.
_DLPACK_HOST = (1, 3)


class ArrayView(NamedTuple):
    """Where an array's elements are. Strides count bytes."""

    address: int  # of the first element: a pointer, or an offset if `space` is a buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    readonly: bool
    owner: Any  # keeps the memory alive; for a host array, a NumPy array
    space: Hashable  # arrays can overlap only within one space, such as HOST, a device or a buffer

    @classmethod
    def of_numpy(cls, array: np.ndarray[Any, Any]) -> ArrayView:
        address, readonly = array.__array_interface__["data"]
        return cls(address, array.shape, array.strides, array.dtype, readonly, array, HOST)

    def words(self, wide_alignment: int = 0, many_items: bool = False) -> ArrayWords:
        address, shape, strides, dtype = self[:4]
        low_address = address & conditions.address_mask(wide_alignment)
        words = _words(shape, strides, dtype.itemsize, dtype.alignment, wide_alignment, low_address)
        return words._replace(many_items=True) if many_items else words

    @property
    def span(self) -> tuple[int, int]:
        """The lowest address of any element, and the address after the highest."""
        words = self.words()
        return self.address - words.below, self.address + words.above

    @property
    def layout(self) -> Literal["C", "F", "A"]:
        """Contiguous in C or Fortran order, or neither."""
        return conditions.LAYOUTS[conditions.layout(self.words())]


@lru_cache(maxsize=1024)
def _words(
    shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int, own: int, wide: int, low_address: int
) -> ArrayWords:
    ndim = len(shape)
    below = conditions.bytes_below(ndim, shape, strides)
    above = conditions.bytes_above(ndim, shape, strides, itemsize)
    return ArrayWords(ndim, shape, strides, itemsize, own, wide, low_address, below, above)


@dataclass(frozen=True)
class Restrided:
    """An argument that shows a device array with another shape and strides, from the same first element."""

    base: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class DeviceBuffer:
    """C-contiguous CUDA memory that a framework lends for work on one stream, and reuses in that order."""

    __slots__ = ("address", "dtype", "readonly", "shape", "stream")

    def __init__(
        self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any], readonly: bool, stream: int
    ) -> None:
        self.address, self.shape, self.dtype = address, shape, dtype
        self.readonly, self.stream = readonly, stream

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        form = {"shape": self.shape, "typestr": self.dtype.str, "version": 3}
        return {**form, "data": (self.address, self.readonly), "stream": self.stream or None}


def c_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """The strides of a C-contiguous array."""
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize)
        itemsize *= extent
    return tuple(reversed(strides))


def dlpack_device(x: Any) -> int | None:
    """DLPack's number for the kind of memory that `x` is in, if it says."""
    if not hasattr(type(x), "__dlpack_device__"):
        return None
    try:
        return int(x.__dlpack_device__()[0])
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise LaunchError(f"this {type(x).__name__} cannot say where its memory is: {error}") from error


def host_array(x: Any) -> np.ndarray[Any, Any] | None:
    """A NumPy array over the memory of `x`, or None if `x` is not an array in host memory.

    It is ready to be read. It is for use at once, since a tensor may leave its memory later.
    """
    if isinstance(x, np.ndarray):
        if type(x) is not np.ndarray:
            managed_memory.wait_for(x)
        return x
    if torch_tensors.is_tensor(x):
        return torch_tensors.on_host(x)
    if isinstance(x, np.generic):
        return None
    if labelled.is_labelled(x):
        if labelled.problem(x):
            return None
        array, is_copy = labelled.memory_of(x)
        return _as_copy(array) if is_copy else array
    device = dlpack_device(x)
    if device in _DLPACK_HOST:
        return _from_dlpack(x)
    if device is not None or hasattr(x, "__cuda_array_interface__"):
        return None
    try:
        return np.asarray(memoryview(x))
    except TypeError:
        # An instance may make its interface from a temporary copy, so only trust one that gives an address.
        interface = getattr(x, "__array_interface__", None)
        return np.asarray(x) if interface and isinstance(interface.get("data"), tuple) else None


class ExportedCopy(np.ndarray[Any, Any]):
    """What an array gives that cannot share its memory. It is read-only, since a write would be lost."""


def _as_copy(array: np.ndarray[Any, Any]) -> ExportedCopy:
    copy = array.view(ExportedCopy)
    copy.flags.writeable = False
    return copy


def record_view(record: np.void) -> np.ndarray[Any, Any]:
    """A 0-d array through which writes reach `record`."""
    if not record.flags.owndata:
        return np.asarray(record)
    # NumPy exports a record's own memory as read-only, and copies it on all other ways.
    data = np.frombuffer(record, np.uint8).ctypes.data, not record.flags.writeable  # type: ignore[call-overload,unused-ignore]
    interface = {"shape": (record.itemsize,), "typestr": "|u1", "data": data, "version": 3}
    owner = SimpleNamespace(__array_interface__=interface, record=record)
    return np.ndarray((), record.dtype, np.asarray(owner))


def _from_dlpack(x: Any) -> np.ndarray[Any, Any]:
    producer: Any = capsules.ForNumpy(x)
    try:
        try:
            array = np.from_dlpack(producer, copy=False)
        except TypeError:  # a producer from before DLPack 1.0, whose exports NumPy takes as read-only
            array = np.from_dlpack(producer)
        except (BufferError, ValueError):
            array = _as_copy(np.from_dlpack(producer))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise LaunchError(f"this {type(x).__name__} cannot be shared through DLPack: {error}") from error
    return array.view(producer.hidden.dtype) if producer.hidden else array
