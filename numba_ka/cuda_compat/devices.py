"""Streams, events and the device that stand in for `numba.cuda`'s. All work is done when its call returns."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple, Self

from numba_ka.cuda_compat.configuration import MOST_BLOCKS, MOST_THREADS
from numba_ka.interface import registry


def synchronize() -> None:
    """Nothing is ever in flight."""


def no_effect(*_: Any, **__: Any) -> AbstractContextManager[None]:
    return nullcontext()


class Stream:
    def synchronize(self) -> None:
        """Nothing is ever in flight."""

    def query(self) -> bool:
        return True

    @contextmanager
    def auto_synchronize(self) -> Iterator[Self]:
        yield self

    def add_callback(self, callback: Callable[[Stream, int, Any], None], arg: Any = None) -> None:
        callback(self, 0, arg)

    def async_done(self) -> Any:
        import asyncio

        future = asyncio.get_running_loop().create_future()
        future.set_result(self)
        return future


class Event:
    def __init__(self, timing: bool = True) -> None:
        self._seconds: float | None = None

    def record(self, stream: Any = 0) -> None:
        self._seconds = time.perf_counter()

    def wait(self, stream: Any = 0) -> None:
        """Nothing is ever in flight."""

    synchronize = wait

    def query(self) -> bool:
        return True

    def elapsed_time(self, evtend: Event) -> float:
        """In milliseconds."""
        if self._seconds is None or evtend._seconds is None:
            raise RuntimeError("record both events before asking for the time between them")
        return 1e3 * (evtend._seconds - self._seconds)


class Device:
    """It answers with the limits that all CUDA devices share."""

    id = 0
    compute_capability = (7, 5)
    WARP_SIZE = 32
    MAX_THREADS_PER_BLOCK = 1024
    MAX_SHARED_MEMORY_PER_BLOCK = 48 * 2**10
    MAX_BLOCK_DIM_X, MAX_BLOCK_DIM_Y, MAX_BLOCK_DIM_Z = MOST_THREADS
    MAX_GRID_DIM_X, MAX_GRID_DIM_Y, MAX_GRID_DIM_Z = MOST_BLOCKS
    MULTIPROCESSOR_COUNT = os.cpu_count() or 1
    supports_float16 = True

    @property
    def name(self) -> str:
        return f"numba-ka {registry.backend().name}"

    def reset(self) -> None:
        """There is no state to lose."""

    def __enter__(self) -> None:
        """It is always the current device."""

    def __exit__(self, *_: object) -> None:
        pass


class MemoryInfo(NamedTuple):
    free: float
    total: float


class Context:
    device = Device()
    synchronize = staticmethod(synchronize)

    def get_memory_info(self) -> MemoryInfo:
        """As in Numba's simulator, there is no limit to report."""
        return MemoryInfo(float("inf"), float("inf"))


class Devices(list[Device]):
    current = Context.device


def select_device(device_id: int) -> Device:
    if device_id != 0:
        raise IndexError(f"numba-ka serves one device, with the id 0, but got {device_id}")
    return Context.device


def detect() -> bool:
    print(f"Found 1 CUDA device, served by {registry.backend()!r}")
    return True
