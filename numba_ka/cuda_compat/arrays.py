"""The device arrays that stand in for `numba.cuda`'s, and the calls that make them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

Host = np.ndarray[Any, Any]

_DESCRIPTION = ("shape", "strides", "dtype", "size", "ndim", "nbytes", "flags")
_UNWRITTEN = 0xFF  # nan as a float: a GPU does not clear new memory, so nothing may rely on zeros


class DeviceArray:
    """Memory of its own on the host. As on a GPU, data gets in and out only by a copy."""

    def __init__(self, shape: Any, strides: Any, dtype: Any, stream: Any = 0, gpu_data: None = None) -> None:
        if gpu_data is not None:
            raise TypeError("a device array that numba-ka serves cannot be made over a GPU's memory")
        self.memory = host_array(shape, dtype, strides)

    def __getattr__(self, name: str) -> Any:
        if name not in _DESCRIPTION:
            raise AttributeError(f"a device array has no attribute {name!r}; did you mean to copy_to_host()?")
        return getattr(self.memory, name)

    def __repr__(self) -> str:
        return f"<numba_ka device array of shape {self.shape} and dtype {self.dtype}>"

    def __len__(self) -> int:
        return len(self.memory)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Host:
        if copy is False:
            raise ValueError("a device array reaches the host only by a copy")
        return np.array(self.memory, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        """This is how a `ka.kernel` takes it."""
        return self.memory.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.memory.__dlpack_device__()

    def __getitem__(self, key: Any) -> Any:
        part = self.memory[_basic(key)]
        if isinstance(part, np.void):
            return _over(self.memory[(*(key if isinstance(key, tuple) else [key]), ...)])
        return _on_device(part)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.memory[_basic(key)] = _contents(value)

    def getitem(self, item: Any, stream: Any = 0) -> Any:
        return self[item]

    def setitem(self, key: Any, value: Any, stream: Any = 0) -> None:
        self[key] = value

    def copy_to_host(self, ary: Any = None, stream: Any = 0) -> Any:
        if ary is None:
            copy = self.memory.copy(order="K")
            return copy[()] if copy.dtype.names and not copy.ndim else copy
        _copy(ary, self.memory)
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        _copy(self.memory, np.asarray(_contents(ary)))

    def bind(self, stream: Any = 0) -> DeviceArray:
        return _over(self.memory)

    def is_c_contiguous(self) -> bool:
        return self.memory.flags.c_contiguous

    def is_f_contiguous(self) -> bool:
        return self.memory.flags.f_contiguous

    @property
    def alloc_size(self) -> int:
        return self.memory.nbytes

    @property
    def T(self) -> DeviceArray:
        return self.transpose()

    def transpose(self, axes: Any = None) -> DeviceArray:
        """A copy, as in `numba.cuda`, unless no axis moves."""
        if axes is not None and tuple(axes) == tuple(range(self.ndim)):
            return self
        return _over(self.memory.transpose(axes).copy())

    def reshape(self, *newshape: Any, order: Any = "C") -> DeviceArray:
        reshaped = self.memory.reshape(*newshape, order=order)
        if reshaped.size and not np.may_share_memory(reshaped, self.memory):
            raise NotImplementedError("operation requires copying")
        return _over(reshaped)

    def ravel(self, order: Any = "C", stream: Any = 0) -> DeviceArray:
        return self.reshape(-1, order=order)

    def squeeze(self, axis: Any = None, stream: Any = 0) -> DeviceArray:
        return _over(self.memory.squeeze(axis))

    def view(self, dtype: Any) -> DeviceArray:
        return _over(self.memory.view(dtype))

    def split(self, section: int, stream: Any = 0) -> Iterator[DeviceArray]:
        return (self[start : start + section] for start in range(0, len(self), section))


def _over(memory: Host) -> DeviceArray:
    array = object.__new__(DeviceArray)
    array.memory = memory
    return array


def _on_device(part: Any) -> Any:
    return _over(part) if isinstance(part, np.ndarray) else part


def _contents(value: Any) -> Any:
    return value.memory if isinstance(value, DeviceArray) else value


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


def host_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: Any = "C", stream: Any = 0, **_: Any
) -> Host:
    """Pinned, mapped and managed memory: what both the host and kernels use in place."""
    element = np.dtype(dtype)
    extents = tuple(shape) if np.iterable(shape) else (shape,)
    if strides is None:
        size = element.itemsize * int(np.prod(extents))
    else:
        size = element.itemsize + sum(max(n - 1, 0) * step for n, step in zip(extents, strides, strict=True))
    return np.ndarray(extents, element, np.full(max(size, 0), _UNWRITTEN, np.uint8), 0, strides, order)


def host_array_like(ary: Any, stream: Any = 0, **_: Any) -> Host:
    model = np.asarray(_contents(ary))
    strides = np.empty_like(model).strides if model.size else None
    return host_array(model.shape, model.dtype, strides)


def device_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: str = "C", stream: Any = 0
) -> DeviceArray:
    return _over(host_array(shape, dtype, strides, order))


def device_array_like(ary: Any, stream: Any = 0) -> DeviceArray:
    return _over(host_array_like(ary))


def to_device(obj: Any, stream: Any = 0, copy: bool = True, to: DeviceArray | None = None) -> DeviceArray:
    if to is None and isinstance(obj, DeviceArray):
        return obj
    if to is None:
        to = device_array_like(obj)
    if copy:
        to.copy_to_device(obj)
    return to


def is_cuda_array(obj: Any) -> bool:
    return isinstance(obj, DeviceArray)


def as_cuda_array(obj: Any, sync: bool = True) -> DeviceArray:
    if not is_cuda_array(obj):
        raise TypeError(f"a {type(obj).__name__} is not a device array that numba-ka serves")
    return obj


@contextmanager
def mapped(*arylist: Host, stream: Any = 0) -> Iterator[Any]:
    views = list(map(_over, arylist))
    yield views[0] if len(views) == 1 else views
