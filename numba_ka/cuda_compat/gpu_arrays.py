"""What `as_cuda_array` makes of CuPy's or torch's memory on a real GPU, while the host calls are served."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from numba_ka.cuda_compat.arrays import DESCRIPTION, DeviceArray, ForeignMemory, Host, elements_of, over
from numba_ka.interface import transfer
from numba_ka.interface.arrays import ArrayView, c_strides
from numba_ka.numba_bridge import cuda

_VIEWS = ("bind", "reshape", "ravel", "squeeze", "view")
_LAYOUT = (*DESCRIPTION, "alloc_size", "is_c_contiguous", "is_f_contiguous", "_numba_type_")


class GpuArray(ForeignMemory):
    """A device array over that memory. Views are worked out on a blank host array of the same layout."""

    __cuda_ndarray__ = True
    stream = 0

    def __init__(self, interface: dict[str, Any], owner: Any) -> None:
        if interface.get("mask") is not None:
            raise NotImplementedError("Masked arrays are not supported")
        self.__cuda_array_interface__, self._owner = interface, owner
        shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
        strides = tuple(interface.get("strides") or c_strides(shape, dtype.itemsize))
        low, high = ArrayView(0, shape, strides, dtype, False, None, None).span
        # Its pages are never touched, and so take no memory.
        self._blank = over(np.ndarray(shape, dtype, np.empty(high - low, np.uint8), -low, strides))

    def restrided(self, shape: Any, strides: Any, dtype: Any, offset: int = 0) -> GpuArray:
        address, readonly = self.__cuda_array_interface__["data"]
        extents = tuple(shape) if np.iterable(shape) else (shape,)
        changes = {"shape": extents, "strides": strides, "typestr": np.dtype(dtype).str}
        changes["data"] = address + offset, readonly
        return GpuArray(self.__cuda_array_interface__ | changes, self._owner)

    def _like(self, part: Host) -> GpuArray:
        offset = part.ctypes.data - self._blank.memory.ctypes.data if part.size else 0
        return self.restrided(part.shape, part.strides, part.dtype, offset)

    def _viewing(self, method: Callable[..., DeviceArray]) -> Callable[..., GpuArray]:
        return lambda *args, **keywords: self._like(method(*args, **keywords).memory)

    def __getattr__(self, name: str) -> Any:
        if name in _LAYOUT:
            return getattr(self._blank, name)
        if name in _VIEWS:
            return self._viewing(getattr(self._blank, name))
        raise AttributeError(
            f"numba-ka does not serve {name!r} of a device array over CuPy's or torch's memory. "
            "Pass --real-gpu, or --ka-real-gpu to pytest."
        )

    @property
    def gpu_data(self) -> GpuArray:
        return self

    def __len__(self) -> int:
        return len(self._blank)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Host:
        return over(elements_of(self)).__array__(dtype, copy)

    def __getitem__(self, key: Any) -> Any:
        part = self._like(self._blank.part(key))
        return part if part.ndim else elements_of(part)[()]

    def __setitem__(self, key: Any, value: Any) -> None:
        part = self._like(self._blank.part(key))
        part.copy_to_device(np.full(part.shape, elements_of(value), part.dtype))

    def split(self, section: int, stream: Any = 0) -> Any:
        return (self[start : start + section] for start in range(0, len(self), section))

    def copy_to_host(self, ary: Any = None, stream: Any = 0) -> Any:
        return over(elements_of(self)).copy_to_host(ary)

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        staged = np.empty(self.shape, self.dtype)
        over(staged).copy_to_device(ary)
        with cuda.originals():
            transfer.copyto(self, staged)
