"""Host memory that stands for a GPU's, and remembers which of its bytes nothing has written yet."""

from __future__ import annotations

from typing import Any

import numpy as np

Host = np.ndarray[Any, Any]

FILL = 0xFF  # nan as a float: a GPU does not clear new memory, so nothing may rely on zeros


class _Tracked(np.ndarray[Any, Any]):
    unwritten: Host | None = None  # a flag for each byte


def allocate(size: int, *, is_tracked: bool) -> Host:
    if not is_tracked:
        return np.full(size, FILL, np.uint8)
    memory = _Tracked(size, np.uint8)
    memory.fill(FILL)
    memory.unwritten = np.ones(size + 8, np.uint8)  # the checker reads whole words
    return memory


def _allocation_of(array: Any) -> _Tracked | None:
    while isinstance(array, np.ndarray):
        if isinstance(array, _Tracked) and array.unwritten is not None:
            return array
        array = array.base
    return None


def flags(array: Any) -> Host | None:
    """A byte for each of `array`'s, with the same strides and one more axis. Whoever writes clears it.

    None if all of the array counts as written.
    """
    memory = _allocation_of(array)
    if memory is None or not array.size:
        return None
    offset = array.ctypes.data - memory.ctypes.data
    return np.ndarray((*array.shape, array.itemsize), np.uint8, memory.unwritten, offset, (*array.strides, 1))


def mark_written(array: Host) -> None:
    if (found := flags(array)) is not None:
        found[...] = 0


def forget(array: Any) -> None:
    """For memory that goes to something which will not say what it writes."""
    if (memory := _allocation_of(array)) is not None:
        memory.unwritten = None
