"""Streams, events and the device that stand in for `numba.cuda`'s. All work is done when its call returns."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple, Self

from numba_ka.cuda_compat.configuration import MOST_BLOCKS, MOST_THREADS
from numba_ka.interface import registry

VERSION = (12, 0)  # of the driver and the runtime: the oldest that numba-cuda accepts
_DEFAULT_STREAMS = {
    0: "Default CUDA stream",
    1: "Legacy default CUDA stream",
    2: "Per-thread default CUDA stream",
}


def synchronize() -> None:
    """Nothing is ever in flight."""


def no_effect(*_: Any, **__: Any) -> AbstractContextManager[None]:
    return nullcontext()


class _Served:
    """What it lacks, it refuses by name."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"numba-ka does not serve {type(self).__name__}.{name} of numba.cuda, which needs an NVIDIA GPU. "
            "Run this part on one, and without --ka-cuda or `numba_ka run`."
        )


class Stream(_Served):
    def __init__(self, handle: int | None = None, *, external: bool = False) -> None:
        self.handle = id(self) if handle is None else handle
        self.external = external

    def __int__(self) -> int:
        return self.handle

    def __repr__(self) -> str:
        if self.external:
            return f"<External CUDA stream {self.handle}, served by numba-ka>"
        return f"<{_DEFAULT_STREAMS.get(self.handle, f'CUDA stream {self.handle}')}, served by numba-ka>"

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


class Event(_Served):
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


class Device(_Served):
    """It answers with the limits that all CUDA devices share."""

    id = 0
    uuid = "GPU-00000000-0000-0000-0000-000000000000"
    compute_capability = COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR = 7, 5
    WARP_SIZE = 32
    MAX_THREADS_PER_BLOCK = MAX_THREADS_PER_MULTIPROCESSOR = 1024
    MAX_SHARED_MEMORY_PER_BLOCK = MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 48 * 2**10
    MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = TOTAL_CONSTANT_MEMORY = 64 * 2**10
    MAX_REGISTERS_PER_BLOCK = MAX_REGISTERS_PER_MULTIPROCESSOR = 2**16
    MAX_BLOCKS_PER_MULTIPROCESSOR = 16
    MAX_BLOCK_DIM_X, MAX_BLOCK_DIM_Y, MAX_BLOCK_DIM_Z = MOST_THREADS
    MAX_GRID_DIM_X, MAX_GRID_DIM_Y, MAX_GRID_DIM_Z = MOST_BLOCKS
    MULTIPROCESSOR_COUNT = os.cpu_count() or 1
    CAN_MAP_HOST_MEMORY = MANAGED_MEMORY = CONCURRENT_MANAGED_ACCESS = UNIFIED_ADDRESSING = 1
    COOPERATIVE_LAUNCH = CONCURRENT_KERNELS = KERNEL_EXEC_TIMEOUT = TCC_DRIVER = 0
    PCI_DOMAIN_ID = PCI_BUS_ID = PCI_DEVICE_ID = 0
    supports_float16, supports_bfloat16, supports_fp8 = True, False, False

    @property
    def name(self) -> str:
        return f"numba-ka {registry.backend().name}"

    @property
    def _device(self) -> Self:
        """`cuda.gpus` lists wrappers, and programs reach inside them."""
        return self

    def __repr__(self) -> str:
        return f"<CUDA device {self.id} {self.name!r}>"

    def get_primary_context(self) -> Context:
        return CONTEXT

    def reset(self) -> None:
        """There is no state to lose."""

    def __enter__(self) -> None:
        """It is always the current device."""

    def __exit__(self, *_: object) -> None:
        pass


class MemoryInfo(NamedTuple):
    free: int
    total: int


class Deallocations(_Served):
    """Memory is freed as soon as it is unused, so none is ever pending."""

    clear = staticmethod(synchronize)
    disable = staticmethod(no_effect)

    def __len__(self) -> int:
        return 0


class MemoryManager(_Served):
    deallocations = Deallocations()
    reset = staticmethod(synchronize)
    defer_cleanup = staticmethod(no_effect)

    def get_memory_info(self) -> MemoryInfo:
        """The host's. Where the system does not say what is free, all is."""
        if sys.platform == "win32":
            status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which starts with its size
            ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
            return MemoryInfo(status[2], status[1])
        total = os.sysconf("SC_PHYS_PAGES")
        free = os.sysconf("SC_AVPHYS_PAGES") if "SC_AVPHYS_PAGES" in os.sysconf_names else total
        return MemoryInfo(free * mmap.PAGESIZE, total * mmap.PAGESIZE)


class Context(MemoryManager):
    device = Device()
    memory_manager = MemoryManager()
    synchronize = push = pop = staticmethod(synchronize)
    create_event = Event

    def create_stream(self) -> Stream:
        return Stream()

    def create_external_stream(self, ptr: int) -> Stream:
        if not isinstance(ptr, int):
            raise TypeError(f"the handle of an external stream is an int, not a {type(ptr).__name__}")
        return Stream(ptr, external=True)

    def get_default_stream(self) -> Stream:
        return Stream(0)

    def get_legacy_default_stream(self) -> Stream:
        return Stream(1)

    def get_per_thread_default_stream(self) -> Stream:
        return Stream(2)


class Devices(list[Device]):
    current = Context.device

    @property
    def lst(self) -> list[Device]:
        return list(self)


class Runtime(_Served):
    def get_version(self) -> tuple[int, int]:
        return VERSION

    def is_supported_version(self) -> bool:
        return True


CONTEXT = Context()
GPUS = Devices([CONTEXT.device])


def select_device(device_id: int = 0) -> Device:
    if device_id != 0:
        raise IndexError(f"numba-ka serves one device, with the id 0, but got {device_id}")
    return CONTEXT.device


def current_context(devnum: int | None = None) -> Context:
    return select_device(devnum or 0).get_primary_context()


def detect() -> bool:
    print(f"Found CUDA devices: 1, served by {registry.backend()!r}")
    return True
