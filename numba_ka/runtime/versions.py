"""The compiled versions of one kernel, and which of them hold now."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from types import FunctionType
from typing import Any, NamedTuple

from numba_ka.errors import CompileError
from numba_ka.runtime import build, environment
from numba_ka.runtime.arguments import Arguments
from numba_ka.runtime.dependencies import Snapshot, freshness_check, still_true
from numba_ka.runtime.prepare import Prepared
from numba_ka.runtime.signature import Signature
from numba_ka.targets import registry
from numba_ka.targets.base import Executable, Shortcut

MAX_EXECUTABLES = 512  # of one kernel; the oldest is dropped
MAX_SHORTCUTS = 16  # of one kernel, for one choice of back end

_VARIABLE = environment.key(registry.VARIABLE)


class Version(NamedTuple):
    executable: Executable


class State:
    """What holds until one of the kernel's globals is rebound."""

    __slots__ = ("arity", "by_default", "by_keyword", "fresh", "function", "signature", "snapshot")

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.signature = Signature(function)
        self.arity = self.signature.arity
        self.snapshot = Snapshot(function, is_kernel=True)
        self.fresh = freshness_check([self.snapshot])
        # Apart, since device arrays override a default back end but contradict a `backend=`.
        self.by_default: dict[Hashable, tuple[Shortcut, ...]] = {}
        self.by_keyword: dict[Hashable, tuple[Shortcut, ...]] = {}

    def add(self, shortcut: Shortcut, version: Version, arguments: Arguments, backend: Hashable) -> None:
        table = self.by_default if backend is None else self.by_keyword
        choice = (registry.chosen.get() or environment.lookup(_VARIABLE)) if backend is None else backend
        table[choice] = (_while_fresh(shortcut, arguments.snapshots), *table.get(choice, ()))[:MAX_SHORTCUTS]


def _while_fresh(shortcut: Shortcut, snapshots: list[Snapshot]) -> Shortcut:
    """Functions that are passed as arguments have globals too."""
    if not snapshots:
        return shortcut
    fresh = freshness_check(snapshots)
    return lambda args, ndrange, groupsize, stream: fresh() and shortcut(args, ndrange, groupsize, stream)


class Versions:
    def __init__(self, on_disk: bool) -> None:
        self._on_disk = on_disk
        self._executables: dict[Hashable, Executable] = {}

    def find(self, state: State, prepared: Prepared) -> Version:
        """The version for this launch, which is compiled if there is none."""
        backend, launch = prepared.backend, prepared.launch
        key = (launch.specialization, state.snapshot.fingerprint, backend, launch.variant)
        executable = self._executables.get(key)
        if executable is None:
            with build.compiling:
                executable = self._executables.get(key) or self._build(state, prepared, key)
        prepared.check_writable(executable)
        return Version(executable)

    def _build(self, state: State, prepared: Prepared, key: tuple[Any, ...]) -> Executable:
        backend, launch = prepared.backend, prepared.launch
        general_key = (build.for_any_ndrange(launch.specialization), *key[1:])
        executable = self._executables.get(general_key)
        fresh = functools.partial(still_true, [state.snapshot, *prepared.arguments.snapshots])
        if executable is None or executable.facts.uses_groups:
            fingerprint = state.snapshot.fingerprint if self._on_disk else None
            request = build.Request(state.function, launch.specialization, launch.variant, fingerprint, fresh)
            try:
                executable = backend.build(request)
            except CompileError:
                state.fresh = lambda: False  # the remedy may be a new overload, which no watch sees
                raise
            build.check_memory(executable.facts, backend)
        if fresh():  # or else another thread rebound a global during the compile
            self._executables[key] = executable
            if not executable.facts.uses_groups:
                self._executables[general_key] = executable
            while len(self._executables) > MAX_EXECUTABLES:
                del self._executables[next(iter(self._executables))]
        return executable
