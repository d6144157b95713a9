"""Moves data between back ends."""

from __future__ import annotations

from typing import Any

import numpy as np

from numba_ka.errors import LaunchError
from numba_ka.interface import labelled, torch_tensors
from numba_ka.interface.arrays import host_array
from numba_ka.interface.base import DeviceBackend
from numba_ka.interface.registry import get_backend, locate
from numba_ka.interface.torch_compile import untraced


def _device_of(x: object) -> DeviceBackend | None:
    found = None if host_array(x) is not None else locate(x)
    return found if isinstance(found, DeviceBackend) else None


def read(x: Any) -> np.ndarray[Any, Any]:
    """As `to_numpy`, for use at once: it does not hold a tensor's memory in place."""
    if (array := host_array(x)) is not None:
        return array
    device = locate(x)
    return device.to_numpy(x) if isinstance(device, DeviceBackend) else np.asarray(x)


@untraced
def to_numpy(x: Any) -> np.ndarray[Any, Any]:
    """`x` as a NumPy array. A device array is waited for and copied; a host array is not copied."""
    array = np.asarray(x) if labelled.is_labelled(x) else read(x)
    return torch_tensors.share(x) if torch_tensors.is_tensor(x) and x.is_cpu else array


@untraced
def copyto(dst: Any, src: Any) -> None:
    """Copy `src` into the array `dst`, wherever each lives. It broadcasts and casts like `numpy.copyto`."""
    device = get_backend(dst)
    if isinstance(device, DeviceBackend):
        _copy_to_device(device, dst, src)
    else:
        _copy_on_host(read(dst), src)
    if torch_tensors.is_tensor(dst):
        torch_tensors.note_writes("ka.copyto", (dst,))


def _copy_to_device(device: DeviceBackend, dst: Any, src: Any) -> None:
    target = device.view(dst, None)
    if target.readonly:
        raise LaunchError("copyto: the destination is read-only")
    if _device_of(src) is device:
        source = device.view(src, None)
        if (source.shape, source.dtype) == (target.shape, target.dtype):
            device.copyto(dst, src)
            return
    values = host_array(src)
    if values is None or (values.shape, values.dtype) != (target.shape, target.dtype):
        values = np.empty(target.shape, target.dtype)
        _copy_on_host(values, src)
    device.copyto(dst, values)


def _copy_on_host(destination: np.ndarray[Any, Any], source: Any) -> None:
    values = source if np.isscalar(source) else read(source)
    try:
        np.copyto(destination, values)
    except (TypeError, ValueError, OverflowError) as error:
        raise LaunchError(f"copyto: {error}") from None
