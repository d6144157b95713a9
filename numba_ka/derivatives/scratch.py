"""Arrays that a derivative needs for one launch. They are kept for the next, since allocating is slow."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from numba_ka.interface.base import Backend, DeviceBackend
from numba_ka.interface.launch import Launch

Allocators = dict[Backend | None, Callable[..., Any]]

MOST_KEPT_BYTES = 2**30
_MOST_KEPT = 64  # arrays


class _Entry(NamedTuple):
    key: Hashable
    size: int
    array: Any
    stream: Any  # held, so that its id in the key stays its own


_lock = threading.Lock()
_idle: list[_Entry] = []  # the oldest first
_recorded: list[_Entry] = []  # those that a CUDA graph refers to


def allocators_for(backend: Backend, launch: Launch) -> Allocators:
    return {backend: backend.allocator(launch)} if isinstance(backend, DeviceBackend) else {}


class Scratch:
    """Lends arrays until it exits. Only launches in the same queue get them next, so none need wait."""

    def __init__(self, queue: Hashable, allocators: Allocators, stream: Any = None) -> None:
        self._queue, self._allocators, self._stream = queue, allocators, stream
        self._lent: list[_Entry] = []

    @classmethod
    def of(cls, backend: Backend, launch: Launch) -> Scratch:
        if not isinstance(backend, DeviceBackend):
            return cls((), {})
        queue = backend.queue_of(launch)
        key = None if queue is None else (backend.place_of(launch), queue)
        return cls(key, allocators_for(backend, launch), launch.stream)

    def __enter__(self) -> Scratch:
        return self

    def empty(self, home: Backend | None, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """On the host, if it has no `home`."""
        key = home, self._queue, shape, dtype
        with _lock:
            position = next((n for n, entry in enumerate(_idle) if entry.key == key), None)
            entry = None if position is None else _idle.pop(position)
        if entry is None:
            entry = _Entry(key, math.prod(shape) * dtype.itemsize, self.new(home, shape, dtype), self._stream)
        self._lent.append(entry)
        return entry.array

    def new(self, home: Backend | None, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """One that the caller keeps."""
        return self._allocators.get(home, (home or np).empty)(shape, dtype)

    def __exit__(self, *_: object) -> None:
        with _lock:
            (_recorded if self._queue is None else _idle).extend(self._lent)
            while len(_idle) > _MOST_KEPT or sum(entry.size for entry in _idle) > MOST_KEPT_BYTES:
                del _idle[0]
