"""The compiled versions of one kernel, and which of them hold now."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from types import FunctionType
from typing import Any

from numba_ka import environment
from numba_ka.dependencies import observed, reads
from numba_ka.dependencies.trace import Match, Table
from numba_ka.dependencies.watches import Watches, freshness_check
from numba_ka.interface import registry
from numba_ka.interface.base import Executable, Shortcut
from numba_ka.interface.compile_lock import collector_paused, compiling
from numba_ka.interface.metering import clock
from numba_ka.interface.request import (
    Request,
    assumptions,
    check_memory,
    for_any_ndrange,
    possible_assumptions,
)
from numba_ka.interface.signature import Signature
from numba_ka.runtime.fixed_sizes import FixedSizes
from numba_ka.runtime.global_arrays import GlobalArrays
from numba_ka.runtime.host_timing import metered
from numba_ka.runtime.prepare import Prepared
from numba_ka.runtime.recompiles import Recompiles
from numba_ka.runtime.requests import CachedRequest
from numba_ka.specialization import ArgumentSpec, StaticSpec, TupleSpec

MAX_EXECUTABLES = 512  # of one kernel; the oldest is dropped
MAX_SHORTCUTS = 16  # of one kernel, for one choice of back end

_VARIABLE = environment.key(registry.VARIABLE)


class Version:
    """An executable, and the reads by which it fits one launch."""

    def __init__(self, match: Match[Executable], watched: Watches, borrowed: bool = False) -> None:
        self.borrowed = borrowed  # from a launch with other objects that compile alike
        self.match = match
        self.executable = match.value
        self._watched = watched

    @cached_property
    def fresh(self) -> Callable[[], bool] | None:
        """Checks what was read through the arguments, such as the globals of a function among them."""
        watches = self.match.trace.watches(of_arguments=True)
        rest = {key: test for key, test in watches.items() if key not in self._watched}
        return freshness_check(rest) if rest else None

    @cached_property
    def global_arrays(self) -> GlobalArrays:
        return GlobalArrays(self.match.trace, self.executable)

    def with_roots(self, roots: Sequence[Any]) -> Version | None:
        if all(map(operator.is_, roots, self.match.trace.roots)) and (self.fresh is None or self.fresh()):
            return self
        match = self.match.with_roots(roots)
        return None if match is None else Version(match, self._watched, borrowed=True)


class State:
    """What holds until something changes that was read to compile one of its versions."""

    __slots__ = (
        *("_admitted", "_met", "_watches", "arity", "by_default", "by_keyword"),
        *("fresh", "function", "signature", "versions"),
    )

    def __init__(self, function: FunctionType, signature: Signature | None = None) -> None:
        self.function = function
        self._watches = reads.code(function)[1] | reads.defaults(function)[1]
        self._admitted = 0
        self._met: dict[Hashable, Sequence[Any]] = {}  # holding the objects keeps their ids unique
        self.fresh = freshness_check(self._watches)
        self.signature = signature or Signature(function)
        self.arity = self.signature.arity
        self.versions: dict[Hashable, Version] = {}
        # Apart, since device arrays override a default back end but contradict a `backend=`.
        self.by_default: dict[Hashable, tuple[Shortcut, ...]] = {}
        self.by_keyword: dict[Hashable, tuple[Shortcut, ...]] = {}

    def admit(self, match: Match[Executable]) -> Version:
        """Watch the reads of one more version. One thread at a time may."""
        self._admitted += 1
        watches = match.trace.watches(of_arguments=False)
        if self._admitted > MAX_EXECUTABLES:
            self.fresh = lambda: False  # start anew, and let go of what the table has dropped
        elif not watches.keys() <= self._watches.keys():
            self._watches = self._watches | watches
            self.fresh = freshness_check(self._watches)
        return Version(match, self._watches)

    def may_recur(self, version: Version) -> bool:
        """Whether a shortcut is worth making. One for a lambda that each call makes anew is never taken."""
        if not version.borrowed:
            return True
        roots = version.match.trace.roots
        if (key := _identities(roots)) in self._met:
            return True
        self._met = dict([*self._met.items(), (key, roots)][-MAX_SHORTCUTS:])
        return False

    def add(self, shortcut: Shortcut, version: Version, backend: Hashable, last: bool) -> None:
        """`last` is for one that would also take the launches of faster code."""
        table = self.by_default if backend is None else self.by_keyword
        choice = (registry.chosen.get() or environment.lookup(_VARIABLE)) if backend is None else backend
        new, others = _while(version.fresh, shortcut), table.get(choice, ())[: MAX_SHORTCUTS - 1]
        table[choice] = (*others, new) if last else (new, *others)


def _identities(values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([_identities(v) if isinstance(v, tuple) else callable(v) and id(v) for v in values])


def _while(fresh: Callable[[], bool] | None, shortcut: Shortcut) -> Shortcut:
    if fresh is None:
        return shortcut
    return lambda args, ndrange, groupsize, stream: fresh() and shortcut(args, ndrange, groupsize, stream)


def roots_of(function: FunctionType, arguments: Sequence[ArgumentSpec]) -> tuple[Any, ...]:
    """The objects at which a compile starts to read."""
    return function, *_objects(arguments)


def _objects(specs: Sequence[ArgumentSpec]) -> Iterator[Any]:
    for spec in specs:
        if isinstance(spec, StaticSpec) and spec.key.has_objects:
            yield spec.value
        elif isinstance(spec, TupleSpec):
            if spec.cls is not tuple:
                yield spec.cls
            yield from _objects(spec.items)


class Versions:
    def __init__(self, on_disk: bool) -> None:
        self._on_disk = on_disk
        self._table: Table[Executable] = Table(MAX_EXECUTABLES)
        self._sizes = FixedSizes(MAX_EXECUTABLES)
        self._recompiles = Recompiles()

    def find(self, state: State, prepared: Prepared, *, on_purpose: bool = False) -> Version:
        """The version for this launch, which is compiled if there is none. `state` must be fresh.

        Compiling `on_purpose` leads to no PerformanceWarning.
        """
        launch = prepared.launch
        if wanted := launch.specialization.sizes:
            general = replace(for_any_ndrange(launch.specialization), sizes=())
            if (sizes := self._sizes.admit((general, prepared.backend), wanted)) != wanted:
                launch.specialization = replace(launch.specialization, sizes=sizes)
                launch.all_sizes_fixed = False
        while True:
            version = self._candidate(state, prepared, on_purpose)
            given, needed = launch.specialization, version.executable.facts.extents
            own = given.extents_of([axis for axis, _ in needed])
            if own == needed:
                break
            # Made for other extents. The version for these stands behind it, under a longer key.
            launch.specialization = replace(given, extents=given.extents + own)
        if needed:
            launch.specialization = replace(given, extents=needed)  # which its guards then check
        prepared.check_writable(version.executable)
        return version

    def _candidate(self, state: State, prepared: Prepared, on_purpose: bool) -> Version:
        launch = prepared.launch
        key = (launch.specialization, prepared.backend, launch.variant)
        roots = roots_of(state.function, launch.specialization.arguments)
        latest = state.versions.get(key)
        version = latest and latest.with_roots(roots)
        if version is None:
            with compiling:
                if (match := self._match(key, roots)) is None:
                    match = self._build(key, roots)
                    if not on_purpose:
                        self._recompiles.note(prepared, match.trace, match.value.facts.extents)
                version = state.admit(match)
        if version is not latest:
            state.versions[key] = version
        return version

    def _match(self, key: tuple[Any, ...], roots: Sequence[Any]) -> Match[Executable] | None:
        specialization, backend, variant = key
        for assumed in possible_assumptions(specialization, variant, backend):
            match = self._table.find((backend, assumed), roots)
            if match is not None and assumed == assumptions(
                specialization, variant, backend, match.value.facts
            ):
                return match
        return None

    def _build(self, key: tuple[Any, ...], roots: Sequence[Any]) -> Match[Executable]:
        specialization, backend, variant = key
        with observed.recording(roots) as recording, collector_paused():
            start, own_trace = clock(), recording.trace  # the disk cache brings another
            asked = roots[0], specialization, variant
            request = CachedRequest(*asked, recording=recording) if self._on_disk else Request(*asked)
            executable = metered(backend.build(request), roots[0], backend)
        executable.meter.record("compile" if recording.trace is own_trace else "load", start)
        check_memory(executable.facts, backend)
        assumed = assumptions(specialization, variant, backend, executable.facts)
        return self._table.add((backend, assumed), recording.finish(), executable)
