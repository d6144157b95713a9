"""The host calls of `numba.cuda` that make arrays, or take them from other libraries."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from numba_ka.cuda_compat.arrays import (
    Address,
    DeviceArray,
    Host,
    HostMemory,
    MappedArray,
    contents,
    described_memory,
    elements_of,
    new_memory,
    over,
    tracks_writes,
)
from numba_ka.cuda_compat.devices import Stream
from numba_ka.cuda_compat.gpu_arrays import GpuArray
from numba_ka.interface.arrays import dlpack_device, host_array


def _form(ary: Any) -> tuple[Any, Any, Any]:
    """The shape, dtype and strides of a compact array like this one."""
    if _is_on_gpu(ary):
        interface = ary.__cuda_array_interface__
        return interface["shape"], interface["typestr"], None
    model = elements_of(ary)
    return model.shape, model.dtype, np.empty_like(model).strides


def pinned_array(shape: Any, dtype: Any = np.float64, strides: Any = None, order: str = "C") -> Host:
    return new_memory(shape, dtype, strides, order)


def pinned_array_like(ary: Any) -> Host:
    return pinned_array(*_form(ary))


def mapped_array(
    shape: Any,
    dtype: Any = np.float64,
    strides: Any = None,
    order: str = "C",
    stream: Any = 0,
    *_: Any,
    **__: Any,
) -> MappedArray:
    """Also `managed_array`. Their other options say where a GPU keeps the pages."""
    array = new_memory(shape, dtype, strides, order).view(MappedArray)
    array.stream = stream
    return array


def mapped_array_like(ary: Any, stream: Any = 0, portable: bool = False, wc: bool = False) -> MappedArray:
    return mapped_array(*_form(ary), stream=stream)


@contextmanager
def mapped(*arylist: Host, stream: Any = 0) -> Iterator[Any]:
    views = [over(array, stream) for array in arylist]
    yield views[0] if len(views) == 1 else views


def device_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: str = "C", stream: Any = 0
) -> DeviceArray:
    return over(new_memory(shape, dtype, strides, order, is_tracked=tracks_writes()), stream)


def device_array_like(ary: Any, stream: Any = 0) -> DeviceArray:
    return device_array(*_form(ary), stream=stream)


def to_device(obj: Any, stream: Any = 0, copy: bool = True, to: DeviceArray | None = None) -> Any:
    if to is None and is_cuda_array(obj):
        return obj if isinstance(obj, DeviceArray) else as_cuda_array(obj)
    if to is None:
        to = over(new_memory(*_form(obj), is_tracked=not copy and tracks_writes()), stream)
    if copy:
        to.copy_to_device(obj)
    return to


def auto_device(
    obj: Any, stream: Any = 0, copy: bool = True, user_explicit: bool = False
) -> tuple[Any, bool]:
    """The device array, and whether it is a new one."""
    return to_device(obj, stream, copy), not is_cuda_array(obj)


def is_cuda_array(obj: Any) -> bool:
    """Besides those with the interface, what stands in for CuPy's arrays and for torch's CUDA tensors."""
    if isinstance(obj, HostMemory | MappedArray):
        return True
    return hasattr(obj, "__cuda_array_interface__") or getattr(obj, "is_cuda", False) is True


def _is_on_gpu(obj: Any) -> bool:
    if isinstance(obj, DeviceArray | np.ndarray) or dlpack_device(obj) == 1:
        return False
    interface = getattr(obj, "__cuda_array_interface__", None)
    return interface is not None and not isinstance(interface["data"][0], Address)


def as_cuda_array(obj: Any, sync: bool = True) -> Any:
    """It shares the memory, also if that is on a real GPU."""
    if isinstance(obj, HostMemory | MappedArray):
        return over(np.asarray(contents(obj)), getattr(obj, "stream", 0))
    if type(obj) is not np.ndarray and (memory := host_array(obj)) is not None:
        return over(memory.view(np.ndarray))
    if not is_cuda_array(obj):
        raise TypeError(
            f"a {type(obj).__name__} doesn't implement the cuda array interface; copy it with cuda.to_device"
        )
    return from_cuda_array_interface(obj.__cuda_array_interface__, obj)


def from_cuda_array_interface(desc: dict[str, Any], owner: Any = None, sync: bool = True) -> Any:
    memory = described_memory(desc)
    if memory is None:
        return GpuArray(desc, owner)
    return over(memory, Stream(desc["stream"], external=True) if desc.get("stream") else 0)
