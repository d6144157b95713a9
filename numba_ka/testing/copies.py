"""Copies of a launch's arguments that are laid out, and overlap, as the originals do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from numba_ka.interface.arrays import ArrayView, host_array, record_view
from numba_ka.interface.registry import locate
from numba_ka.interface.transfer import read

Array = np.ndarray[Any, Any]

_ALIGNMENT = 64


def members(name: str, value: tuple[Any, ...]) -> list[tuple[str, Any]]:
    fields = [f"{name}.{field}" for field in getattr(value, "_fields", ())]
    return list(zip(fields or [f"{name}[{index}]" for index in range(len(value))], value, strict=True))


def arrays_in(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """Each array in an argument, on the host, with the name that the kernel would give it."""
    if isinstance(value, tuple):
        for member in members(name, value):
            yield from arrays_in(*member)
    elif isinstance(value, np.void):
        yield name, record_view(value)
    elif not callable(value) and (host_array(value) is not None or locate(value) is not None):
        yield name, read(value)


def with_arrays(name: str, value: Any, arrays: Mapping[str, Array]) -> Any:
    """An argument with its arrays replaced."""
    if isinstance(value, np.void):
        return arrays[name][()]
    if not isinstance(value, tuple):
        return arrays.get(name, value)
    items = [with_arrays(*member, arrays) for member in members(name, value)]
    return type(value)(*items) if hasattr(value, "_fields") else tuple(items)


def copy_together(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """What is not a plain array with elements, such as a masked one, is left for the launch to judge."""
    views = {
        name: ArrayView.of_numpy(array)
        for name, array in arrays.items()
        if array.size and not array.dtype.hasobject and not hasattr(array, "filled")
    }
    runs: list[list[str]] = []
    end = 0
    for name in sorted(views, key=lambda name: views[name].span):
        low, high = views[name].span
        if low >= end:
            runs.append([])
        runs[-1].append(name)
        end = max(end, high)

    copies = dict(arrays)
    for run in runs:
        low = views[run[0]].span[0]
        memory = _copy_bytes(low, max(views[name].span[1] for name in run))
        for name in run:
            view = views[name]
            copies[name] = np.ndarray(view.shape, view.dtype, memory, view.address - low, view.strides)
            copies[name].flags.writeable = not view.readonly
    return copies


def _copy_bytes(low: int, high: int) -> Array:
    """The copy is aligned as the original is."""
    interface = {"data": (low, True), "shape": (high - low,), "typestr": "|u1", "version": 3}
    room = np.empty(high - low + _ALIGNMENT, np.uint8)
    start = (low - ArrayView.of_numpy(room).address) % _ALIGNMENT
    memory = room[start : start + high - low]
    memory[:] = np.asarray(SimpleNamespace(__array_interface__=interface))
    return memory
