"""Decides how many threads a launch may use, and starts them. They run `native.work_distribution`."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from contextlib import suppress
from functools import cache

from numba_ka import environment
from numba_ka.interface import metering
from numba_ka.native.loader import keep_forever, length_address, python_function
from numba_ka.numba_bridge.threads import thread_limit
from numba_ka.targets.cpu.native.library import library
from numba_ka.targets.cpu.native.records import Pool, Seat
from numba_ka.targets.cpu.native.update_records import LINE, STRIPES
from numba_ka.targets.cpu.quota import quota_in_cores

MAX_THREADS = 1024

_allocate_lock = python_function("PyThread_allocate_lock", ctypes.c_void_p)
_acquire_lock = python_function("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)
_start_thread = python_function("PyThread_start_new_thread", ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_CANNOT_START = -1
_THREADS_VARIABLE = environment.key("NUMBA_NUM_THREADS")


def _affinity() -> set[int]:
    return os.sched_getaffinity(0) if sys.platform == "linux" else set()


def thread_count(cores: set[int] | None = None) -> int:
    """How many threads a launch from this thread may use, its own included."""
    return threads_within(thread_limit(), cores)


def threads_within(limit: int | None, cores: set[int] | None = None) -> int:
    """As `thread_count`, if `numba.set_num_threads` had set this limit."""
    asked = (environment.lookup(_THREADS_VARIABLE) or "").strip()
    if asked.isdigit() and int(asked) > 0:
        count = int(asked)
    elif limit is None and _is_worker_process():
        count = 1
    else:
        count = min(len(cores or _affinity()) or MAX_THREADS, _cores_a_rank())
    return min(count, limit or count, MAX_THREADS)


@cache
def _cores_a_rank() -> int:
    """The machine's cores, or a container's quota of them, divided among any MPI ranks."""
    ranks = os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE") or os.environ.get("MPI_LOCALNRANKS") or ""
    cores = os.cpu_count() or 1
    cores = min(cores, quota_in_cores() or cores)
    return max(cores // (max(int(ranks), 1) if ranks.isdecimal() else 1), 1)


def _is_worker_process() -> bool:
    """Its siblings, in multiprocessing, concurrent.futures or Dask, have the other cores."""
    process = sys.modules.get("multiprocessing.process")
    return process is not None and process.parent_process() is not None


class ThreadPool:
    """Workers are native threads without a Python state. They start on demand, and sleep when idle."""

    def __init__(self) -> None:
        self._seats = (Seat * MAX_THREADS)()
        self._hire = self.hire
        self._cores: set[int] = set()
        self._locks = ctypes.create_string_buffer((STRIPES + 1) * LINE)
        self.record = Pool(
            seats=ctypes.addressof(self._seats),
            hire=id(self._hire),
            none=id(None),
            main_thread=threading.main_thread().ident,
            profile_count=length_address(metering.listeners),
            locks=ctypes.addressof(self._locks),
        )
        keep_forever(self)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_workers)

    def _forget_workers(self) -> None:
        self.record.seated = self.record.taken = self.record.claims = 0
        self.record.main_thread = threading.get_ident()
        ctypes.memset(self._locks, 0, len(self._locks))

    def _move_workers(self, cores: set[int]) -> None:
        """A worker inherits its affinity when it starts, but must follow later changes too."""
        threads = [seat.thread_id for seat in self._seats[1 : self.record.seated]]
        if sys.platform == "linux" and all(threads):
            self._cores = cores
            for thread in threads:
                with suppress(OSError):
                    os.sched_setaffinity(thread, cores)

    def hire(self, asked: int) -> int:
        """Called by the one launch that has taken the pool. It makes do with fewer if the system refuses."""
        cores = _affinity()
        if cores != self._cores:
            self._move_workers(cores)
        wanted = asked or thread_count(cores)
        while self.record.seated < wanted:
            number = self.record.seated
            lock = _allocate_lock()
            if not lock:
                break
            _acquire_lock(lock, 0)
            self._seats[number] = Seat(home=self.record.address, number=number, lock=lock)
            # Counted first: if Ctrl-C comes in between, an empty seat is harmless and a doubled one is not.
            self.record.seated += 1
            if (
                number
                and _start_thread(library().addresses["work"], self._seats[number].address) == _CANNOT_START
            ):
                self.record.seated = number
                break
        return max(min(wanted, self.record.seated), 1)


@cache
def pool() -> ThreadPool:
    return ThreadPool()
