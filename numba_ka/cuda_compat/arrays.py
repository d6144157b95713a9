"""The device arrays that stand in for `numba.cuda`'s."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from numba_ka.interface import registry, transfer, unwritten
from numba_ka.interface.arrays import ArrayView, host_array
from numba_ka.numba_bridge import cuda

Host = np.ndarray[Any, Any]

DESCRIPTION = ("shape", "strides", "dtype", "size", "ndim", "nbytes", "flags")
_NO_ADDRESS = "it is in host memory, and a GPU's library must not get its address"
_LEFT_OUT = {
    **dict.fromkeys(
        ("device_ctypes_pointer", "device_pointer", "device_pointer_value", "handle"), _NO_ADDRESS
    ),
    "__cuda_array_interface__": _NO_ADDRESS,
    "get_ipc_handle": "memory cannot be shared with other processes. Send copy_to_host() instead",
}


class Address(int):
    """The `data` of a `__cuda_array_interface__` over host memory. It keeps that memory alive."""

    memory: Host


def array_interface(memory: Host, stream: Any = 0) -> dict[str, Any]:
    address = Address(memory.ctypes.data if memory.size else 0)
    address.memory = memory
    return {
        "shape": memory.shape,
        "strides": None if memory.flags.c_contiguous else memory.strides,
        "typestr": memory.dtype.str,
        "data": (address, not memory.flags.writeable),
        "stream": int(stream) if stream else None,
        "version": 3,
    }


def allocation_of(memory: Host) -> Host:
    """All the bytes of the outermost array that `memory` is a view of."""
    while isinstance(memory.base, np.ndarray):
        memory = memory.base
    if memory.flags.forc:
        return memory.ravel(order="K").view(np.uint8)
    low, high = ArrayView.of_numpy(memory).span
    lowest = memory[tuple(slice(-1, None) if step < 0 else slice(1) for step in memory.strides)]
    return np.lib.stride_tricks.as_strided(lowest.reshape(1).view(np.uint8), (high - low,), (1,))


class MemoryPointer:
    """The `gpu_data` of a device array: a place in an allocation."""

    def __init__(self, allocation: Host, offset: int, size: int) -> None:
        self._allocation, self._offset, self.size = allocation, offset, size

    @classmethod
    def to(cls, memory: Host) -> MemoryPointer:
        allocation = allocation_of(memory)
        offset = memory.ctypes.data - allocation.ctypes.data if memory.size else 0
        return cls(allocation, offset, _span(memory.shape, memory.strides, memory.itemsize))

    def __getattr__(self, name: str) -> Any:
        reason = _LEFT_OUT.get(name, "there is no GPU memory to manage. Use the array's own methods")
        raise AttributeError(f"numba-ka does not serve gpu_data.{name}: {reason}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MemoryPointer) and hash(self) == hash(other)

    def __hash__(self) -> int:
        return self._allocation.ctypes.data + self._offset

    def array(self, shape: Any, strides: Any, dtype: Any) -> Host:
        return np.ndarray(shape, dtype, self._allocation, self._offset, strides)

    def view(self, start: int, stop: int | None = None) -> MemoryPointer:
        return MemoryPointer(
            self._allocation, self._offset + start, (self.size if stop is None else stop) - start
        )

    def memset(self, byte: int, count: int | None = None, stream: Any = 0) -> None:
        over(self.array(self.size if count is None else count, None, np.uint8))[:] = byte & 0xFF


def described_memory(interface: dict[str, Any]) -> Host | None:
    """The array behind a `__cuda_array_interface__`, or None if it is on a real GPU."""
    address = interface["data"][0]
    if not isinstance(address, Address):
        return None
    if interface.get("mask") is not None:
        raise NotImplementedError("Masked arrays are not supported")
    pointer = MemoryPointer.to(address.memory)
    return pointer.array(interface["shape"], interface.get("strides"), interface["typestr"])


def _warn_of_copy() -> None:
    """Without the interface, a GPU's library falls back on a copy, which misses later writes."""
    if any(getattr(sys.modules.get(name), "__file__", None) for name in ("cupy", "torch")):
        warnings.warn(
            "CuPy and torch cannot share a device array that numba-ka serves from host memory, and may copy "
            "it. To keep numba.cuda's arrays on the GPU, pass --real-gpu, or --ka-real-gpu to pytest.",
            RuntimeWarning,
            stacklevel=3,
        )


class HostMemory:
    """What stands in for an array on a GPU."""

    memory: Host


class ForeignMemory:
    """The `gpu_data` of an array on a real GPU."""

    def restrided(self, shape: Any, strides: Any, dtype: Any) -> Any:
        raise NotImplementedError


class DeviceArray(HostMemory):
    """Memory of its own on the host. As on a GPU, data gets in and out only by a copy."""

    __cuda_ndarray__ = True
    stream: Any = 0

    def __new__(cls, *args: Any, gpu_data: Any = None, **keywords: Any) -> Any:
        """Numba's ufuncs broadcast an operand by making an array over its `gpu_data`."""
        if isinstance(gpu_data, ForeignMemory):
            return gpu_data.restrided(*args, **keywords)
        return super().__new__(cls)

    def __init__(
        self, shape: Any, strides: Any, dtype: Any, stream: Any = 0, gpu_data: MemoryPointer | None = None
    ) -> None:
        steps = (strides,) if isinstance(strides, int) else strides
        if gpu_data is None:
            self.memory = new_memory(shape, dtype, steps, is_tracked=tracks_writes())
        elif isinstance(gpu_data, MemoryPointer):
            self.memory = gpu_data.array(shape, steps, dtype)
        else:
            raise TypeError("a device array that numba-ka serves cannot be made over a GPU's memory")
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        if name in DESCRIPTION:
            return getattr(self.memory, name)
        if name == "__cuda_array_interface__" and not cuda.has_driver():
            unwritten.forget(self.memory)
            return array_interface(self.memory, self.stream)
        if name == "__cuda_array_interface__":
            _warn_of_copy()
        if name in _LEFT_OUT:
            raise AttributeError(f"numba-ka does not serve a device array's {name}: {_LEFT_OUT[name]}")
        raise AttributeError(f"a device array has no attribute {name!r}; did you mean to copy_to_host()?")

    def __repr__(self) -> str:
        return f"<numba_ka device array of shape {self.shape} and dtype {self.dtype}>"

    def __len__(self) -> int:
        return len(self.memory)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Host:
        if copy is False:
            raise ValueError("`copy=False` is not possible: a device array reaches the host only by a copy")
        return np.array(self.memory, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        """This is how a `ka.kernel` takes it."""
        unwritten.forget(self.memory)
        return self.memory.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.memory.__dlpack_device__()

    def __getitem__(self, key: Any) -> Any:
        return self.getitem(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.memory[_basic(key)] = elements_of(value) if hasattr(value, "shape") else value
        unwritten.mark_written(self.part(key))

    def part(self, key: Any) -> Host:
        """As indexing, but an element is a 0-d array."""
        entries = key if isinstance(_basic(key), tuple) else (key,)
        return self.memory[key if isinstance(key, str) or ... in entries else (*entries, ...)]

    def _view(self, memory: Host, stream: Any = 0) -> DeviceArray:
        return over(memory, stream or self.stream)

    def getitem(self, item: Any, stream: Any = 0) -> Any:
        part = self.memory[_basic(item)]
        if isinstance(item, str) and not part.ndim:
            part = part[()]
        if isinstance(part, np.void):
            part = self.part(item)
        return self._view(part, stream) if isinstance(part, np.ndarray) else part

    def setitem(self, key: Any, value: Any, stream: Any = 0) -> None:
        self[key] = value

    def copy_to_host(self, ary: Any = None, stream: Any = 0) -> Any:
        if ary is None:
            copy = self.memory.copy(order="K")
            return copy[()] if copy.dtype.names and not copy.ndim else copy
        _copy(ary, self.memory)
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        _copy(self.memory, elements_of(ary))
        unwritten.mark_written(self.memory)

    def bind(self, stream: Any = 0) -> DeviceArray:
        return over(self.memory, stream)

    def is_c_contiguous(self) -> bool:
        return self.memory.flags.c_contiguous

    def is_f_contiguous(self) -> bool:
        return self.memory.flags.f_contiguous

    @property
    def _numba_type_(self) -> Any:
        """For `numba.typeof`."""
        from numba import typeof

        is_record = self.dtype.names and not self.ndim
        return typeof(self.memory[()] if is_record else self.memory)

    def as_cuda_arg(self) -> MemoryPointer:
        return MemoryPointer.to(self.memory)

    gpu_data = property(as_cuda_arg)

    @property
    def alloc_size(self) -> int:
        return _span(self.shape, self.strides, self.dtype.itemsize)

    @property
    def T(self) -> DeviceArray:
        return self.transpose()

    def transpose(self, axes: Any = None) -> DeviceArray:
        """A copy, as in `numba.cuda`, unless no axis moves."""
        if axes is not None and tuple(axes) == tuple(range(self.ndim)):
            return self
        return self._view(self.memory.transpose(axes).copy())

    def reshape(self, *newshape: Any, order: Any = "C") -> DeviceArray:
        reshaped = self.memory.reshape(*newshape or [()], order=order)
        if reshaped.size and not np.may_share_memory(reshaped, self.memory):
            raise NotImplementedError("operation requires copying")
        return self._view(reshaped)

    def ravel(self, order: Any = "C", stream: Any = 0) -> DeviceArray:
        return self.reshape(-1, order=order).bind(stream or self.stream)

    def squeeze(self, axis: Any = None, stream: Any = 0) -> DeviceArray:
        return self._view(self.memory.squeeze(axis), stream)

    def view(self, dtype: Any) -> DeviceArray:
        return self._view(self.memory.view(dtype))

    def split(self, section: int, stream: Any = 0) -> Iterator[DeviceArray]:
        return (self.getitem(slice(start, start + section), stream) for start in range(0, len(self), section))


class DeviceRecord(DeviceArray):
    def __init__(self, dtype: Any, stream: Any = 0, gpu_data: MemoryPointer | None = None) -> None:
        super().__init__((), (), dtype, stream, gpu_data)


class MappedArray(np.ndarray[Any, Any]):
    """Mapped or managed memory: a NumPy array that has the methods of a device array too."""

    __cuda_ndarray__ = True
    stream: Any = 0

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__cuda_array_interface__":
            raise AttributeError(name)
        return getattr(over(self.view(np.ndarray), self.stream), name)


def over(memory: Host, stream: Any = 0) -> DeviceArray:
    array = object.__new__(DeviceRecord if memory.dtype.names and not memory.ndim else DeviceArray)
    array.memory, array.stream = memory, stream
    return array


def contents(value: Any) -> Any:
    return value.memory if isinstance(value, HostMemory) else value


def elements_of(value: Any) -> Host:
    """The memory of any array on the host, or else a copy: of a GPU's array, a number or a list."""
    memory = host_array(contents(value))
    if memory is None and hasattr(value, "__cuda_array_interface__"):
        memory = described_memory(value.__cuda_array_interface__)
        if memory is None:
            with cuda.originals():
                return transfer.read(value)
    return np.asarray(value if memory is None else memory)


def _basic(key: Any) -> Any:
    for entry in key if isinstance(key, tuple) else [key]:
        if not isinstance(entry, int | np.integer | slice | str) and entry is not Ellipsis:
            raise TypeError(
                f"a device array takes integers and slices as indices, not {type(entry).__name__}"
            )
    return key


def _copy(destination: Any, source: Host) -> None:
    """A GPU copies bytes, so it neither casts nor broadcasts."""
    if destination.dtype != source.dtype:
        raise TypeError(f"incompatible dtype: {destination.dtype} vs. {source.dtype}")
    if isinstance(destination, np.void):
        for name in source.dtype.names or ():
            destination[name] = source[name]
    elif destination.squeeze().shape != source.squeeze().shape:
        raise ValueError(f"incompatible shape: {destination.shape} vs. {source.shape}")
    else:
        destination[...] = source.reshape(destination.shape)


def _span(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> int:
    """The bytes from the first element to the end of the highest."""
    if 0 in shape:
        return 0
    return itemsize + sum((n - 1) * max(step, 0) for n, step in zip(shape, strides, strict=True))


def tracks_writes() -> bool:
    return registry.backend().name == "debug"


def new_memory(shape: Any, dtype: Any, strides: Any, order: Any = "C", *, is_tracked: bool = False) -> Host:
    element = np.dtype(dtype)
    extents = tuple(shape) if np.iterable(shape) else (shape,)
    if not all(isinstance(extent, int | np.integer) for extent in extents):
        raise TypeError(f"a shape is made of integers, but got {shape!r}")
    if min(extents, default=0) < 0:
        raise ValueError(f"a shape cannot be negative, but got {shape!r}")
    if element.hasobject:
        raise TypeError(
            "a device array cannot hold Python objects; convert them to numbers with .astype(...)"
        )
    if strides is None:
        size = element.itemsize * math.prod(map(int, extents))
    else:
        size = _span(extents, strides, element.itemsize)
    return np.ndarray(extents, element, unwritten.allocate(size, is_tracked=is_tracked), 0, strides, order)
