"""The arguments of a `numba.cuda` launch, as those of a `ka` launch."""

from __future__ import annotations

from typing import Any

import numpy as np

from numba_ka.cuda_compat.arrays import DeviceArray, HostMemory, MappedArray, described_memory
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
    if isinstance(value, HostMemory):
        return value.memory
    if kind is MappedArray:
        return value.view(np.ndarray)
    if isinstance(value, tuple):
        items = map(unwrap, value)
        return kind._make(items) if hasattr(kind, "_fields") else tuple(items)
    if (transfer := cuda.transfer_of(value)) is not None:
        keeps_original = transfer == "In" and isinstance(value.value, np.ndarray | np.void)
        return unwrap(value.value.copy(order="K") if keeps_original else value.value)
    if (memory := cuda.simulated_memory(value)) is not None:
        return memory
    if not hasattr(kind, "__dlpack__") and hasattr(value, "__cuda_array_interface__"):
        memory = described_memory(value.__cuda_array_interface__)
    return value if memory is None else memory
