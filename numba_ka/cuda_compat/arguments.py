"""The arguments of a `numba.cuda` launch, as those of a `ka` launch."""

from __future__ import annotations

from typing import Any

import numpy as np

from numba_ka.cuda_compat.arrays import DeviceArray, MappedArray, described_memory
from numba_ka.numba_bridge import cuda

_UNCHANGED = frozenset([np.ndarray, int, float, bool, complex, *(np.dtype(c).type for c in "?bhilBHILefdFD")])


def unwrap_all(args: tuple[Any, ...]) -> list[Any]:
    """Each launch pays for this, so the usual arguments cost no call."""
    return [
        value
        if (kind := type(value)) in _UNCHANGED
        else value.memory
        if kind is DeviceArray
        else unwrap(value)
        for value in args
    ]


def unwrap(value: Any) -> Any:
    kind = type(value)
    if kind in _UNCHANGED:
        return value
    if isinstance(value, DeviceArray):
        return value.memory
    if kind is MappedArray:
        return value.view(np.ndarray)
    if isinstance(value, tuple):
        items = map(unwrap, value)
        return kind._make(items) if hasattr(kind, "_fields") else tuple(items)
    if isinstance(value, np.void):
        return _record_view(value)
    if (transfer := cuda.transfer_of(value)) is not None:
        keeps_original = transfer == "In" and isinstance(value.value, np.ndarray | np.void)
        return unwrap(value.value.copy(order="K") if keeps_original else value.value)
    if (memory := cuda.simulated_memory(value)) is not None:
        return memory
    if not hasattr(kind, "__dlpack__") and hasattr(value, "__cuda_array_interface__"):
        memory = described_memory(value.__cuda_array_interface__)
    return value if memory is None else memory


def _record_view(record: np.void) -> np.ndarray[Any, Any]:
    """A 0-d array through which the kernel's writes reach `record`."""
    return np.ndarray((), record.dtype, np.asarray(_Bytes(record)))


class _Bytes:
    """NumPy exports a record's own memory as read-only, and copies it on most other ways."""

    def __init__(self, record: np.void) -> None:
        self.record = record
        address = np.frombuffer(record.data, np.uint8).ctypes.data
        data = address, not record.flags.writeable
        self.__array_interface__ = {"shape": (record.itemsize,), "typestr": "|u1", "data": data, "version": 3}
