"""Writes the tables from which `native.call_sites` launches for `@njit` code."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from numba_ka import environment
from numba_ka.interface import registry
from numba_ka.interface.compile_lock import compiling
from numba_ka.interface.launch import Launch
from numba_ka.interface.native_site import Places
from numba_ka.native.dict_versions import version_address
from numba_ka.native.loader import keep_forever, length_address
from numba_ka.numba_bridge import threads
from numba_ka.targets.cpu.entry import Entry
from numba_ka.targets.cpu.native.library import call_site_functions, library
from numba_ka.targets.cpu.native.records import ARRAY, MISFIT, Candidate, Process, Rule, Site, Source
from numba_ka.targets.cpu.pool import MAX_THREADS, pool, threads_within

MAX_CANDIDATES = 64  # none is ever dropped, since another thread may be in it

_NOT_GIVEN = -1
_NEVER_SEEN = -1


def _publish(address: int, word: int) -> None:
    store = ctypes.PYFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(call_site_functions()["ka_publish"])
    store(address, word)


class _Process:
    """What native code cannot ask Python, and the means to tell when it is out of date."""

    def __init__(self) -> None:
        self._rule = Rule(kind=ARRAY, type=id(np.ndarray))
        self.record = Process(
            own_pool=pool().record.address,
            environment_version=version_address(environment.lookup.__self__),  # type: ignore[attr-defined]
            numba_version=version_address(threads.namespace()),
            diversion_count=length_address(registry.diversions),
            chosen=id(registry.chosen),
            cpu=id(registry.backend("cpu")),
            array_rule=self._rule.address,
        )
        self._forget()
        keep_forever(self)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self.record.versions_seen = _NEVER_SEEN

    def _versions(self) -> int:
        addresses = self.record.environment_version, self.record.numba_version
        return sum(ctypes.c_int64.from_address(address).value for address in addresses)

    def refresh(self) -> None:
        record = self.record
        if record.versions_seen != self._versions():
            with compiling:
                versions = self._versions()  # first, so that a change from here on is noticed
                record.cpu_by_default = os.environ.get(registry.VARIABLE, "") in ("", "cpu", "cpu:0")
                record.usual_threads, record.most_threads = threads_within(None), threads_within(MAX_THREADS)
                record.thread_getter, record.numba_threads = threads.native_limit()
                _publish(record.address + Process.versions_seen.offset, versions)


_process = cache(_Process)


class CpuSite:
    """A `NativeSite`. Make it, and add to it, under the compile lock."""

    def __init__(self, follows_choice: bool) -> None:
        self.function, self.raise_failure = call_site_functions()["ka_call"], library().raise_failure
        self.refresh = _process().refresh
        self._record = Site(process=_process().record.address, follows_choice=follows_choice)
        self.address = self._record.address
        self._candidates: list[Candidate] = []  # in the order in which they are tried
        self._owners: list[object] = []

    def install(self, head: int) -> None:
        ctypes.c_int64.from_address(head + 8).value = self.address
        _publish(head, self.function)

    def wants(self, status: int) -> bool:
        return not self._candidates or (status == MISFIT and len(self._candidates) < MAX_CANDIDATES)

    def add(self, executable: Any, launch: Launch, places: Places) -> None:
        entry = executable.entry(launch)
        owners = [
            places.arguments[path] + len(entry.words_of(launch, path))
            if path in places.arguments
            else _NOT_GIVEN
            for path in entry.updated
        ]
        candidate = Candidate(
            target=entry.address,
            word_sources=entry.table(Source, _sources(entry, launch, places)),
            constants=entry.table(Source, places.constants.items()),
            constant_count=len(places.constants),
            owners=entry.table(ctypes.c_int64, owners),
            owner_count=len(owners),
        )
        self._owners += entry, [view for path, view in launch.arrays.items() if path not in places.arguments]
        if self._candidates and not launch.all_sizes_fixed:  # it would also take the launches of faster code
            _publish(self._candidates[-1].address + Candidate.successor.offset, candidate.address)
            self._candidates.append(candidate)
        else:
            candidate.successor = self._record.next_candidate
            self._candidates.insert(0, candidate)
            _publish(self.address + Site.next_candidate.offset, candidate.address)

    def repeat(self, bound: Callable[[], None]) -> None:
        if state := library().state_of("run_bound", bound):
            self._owners.append(bound)
            self._record.packed_handler = id(state[1])
            _publish(self.address + Site.packed.offset, state[0])


def _sources(entry: Entry, launch: Launch, places: Places) -> list[tuple[int, int]]:
    """For each of the entry's words, which of the call's it is, or else its value."""
    geometry = launch.geometry
    sources = [
        (given.get(axis, _NOT_GIVEN), value)
        for given, values in ((places.extents, geometry.ndrange), (places.starts, geometry.starts))
        for axis, value in enumerate(values)
    ]
    for path in entry.first_words:
        first = places.arguments.get(path)
        for offset, value in enumerate(entry.words_of(launch, path)):
            sources.append((_NOT_GIVEN if first is None else first + offset, value))
    return sources
