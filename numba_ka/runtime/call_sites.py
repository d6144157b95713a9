"""Launches from `@njit` code: the part that Python makes, and what it leaves for native code to repeat."""

from __future__ import annotations

import ctypes
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from types import BuiltinFunctionType
from typing import Any

from numba_ka.dependencies import snapshot
from numba_ka.errors import BackendUnavailable, LaunchError
from numba_ka.interface import registry
from numba_ka.interface.compile_lock import compiling
from numba_ka.interface.launch import Launch, Path
from numba_ka.interface.native_site import NativeSite, Places
from numba_ka.interface.signature import LAUNCH_KEYWORDS, Signature
from numba_ka.numba_bridge import njit_launches
from numba_ka.numba_bridge.call_words import RANGE_EXTENT, RANGE_START, Variable, variables, with_values
from numba_ka.source import Frame, caller


def kernel_type(kernel: Any) -> Any:
    return njit_launches.KernelType(kernel, _Call)


class _Call:
    """A launch as it is written, with a `Variable` for each value that is known only at run time."""

    def __init__(self, kernel: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.kernel, self.args, self.keywords = kernel, args, keywords
        self.arranged: tuple[Any, ...] = ()
        self._require_constant("groupsize", keywords.get("groupsize"))
        signature = Signature(kernel.py_func)
        with suppress(LaunchError):  # the launch will raise it, as one from Python does
            self.arranged = signature.arrange(args, _without_launch_keywords(keywords))
        for name, marker, value in zip(signature.names, signature.markers, self.arranged, strict=False):
            if marker == "Static":
                self._require_constant(f"the ka.Static argument {name!r}", value)

    def _require_constant(self, what: str, value: Any) -> None:
        """Numba does not say which floats or fields are constants, so those are compared at each launch."""
        items = value if type(value) is tuple else (value,)
        if any(isinstance(item, Variable) for item in items) and all(map(_could_be_literal, items)):
            raise njit_launches.NotConstant(
                f"kernel {self.kernel.__name__!r}: in @njit code, {what} must be a constant, but here it is "
                "known only at run time; write a literal, a global, or numba.literally(parameter)"
            )

    def site(self, shared: dict[str, Any]) -> _KernelSite:
        frozen = shared.setdefault("snapshot", snapshot.Snapshot())
        frozen.take((self.kernel.py_func, self.args, *self.keywords.values()))
        return _KernelSite(self, frozen)

    def places(
        self, words: int, launch: Launch, keywords: dict[str, Any], written: Iterable[Path]
    ) -> Places | None:
        """`launch` was made from these words and keywords. None if words cannot tell it from others."""
        given = dict(variables(self.arranged, launch.args))
        used = [*given.values()]
        for name in self.keywords.keys() & LAUNCH_KEYWORDS:
            used += dict(variables(self.keywords[name], keywords[name])).values()
        if not all(variable.words for variable in used):
            return None
        if any(given[path].readonly for path in given.keys() & written):
            return None  # a jitclass's field, which this time happened to be writable
        passed = {path: given[path].words for path in (*launch.arrays, *launch.scalars) if path in given}
        extents, starts = _axes(self.keywords["ndrange"])
        placed = {*extents.values(), *starts.values(), *chain(*passed.values())}
        constants = {
            word: ctypes.c_int64.from_address(words + 8 * word).value
            for word in chain(*(variable.words for variable in used))
            if word not in placed
        }
        return Places({path: places[0] for path, places in passed.items()}, extents, starts, constants)


def _axes(ndrange: Any) -> tuple[dict[int, int], dict[int, int]]:
    """By axis, the words that hold extents, and those that hold starts."""
    extents, starts = {}, {}
    for axis, entry in enumerate(ndrange if isinstance(ndrange, tuple) else (ndrange,)):
        if isinstance(entry, Variable) and entry.kind == "range":
            extents[axis], starts[axis] = entry.words[RANGE_EXTENT], entry.words[RANGE_START]
        elif isinstance(entry, Variable) and entry.kind == "number":
            extents[axis] = entry.words[0]
    return extents, starts


def _could_be_literal(item: Any) -> bool:
    if isinstance(item, Variable):
        return item.kind == "text" or (item.kind == "number" and item.scalar_class in (int, bool))
    return isinstance(item, int | str)


def _without_launch_keywords(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if name not in LAUNCH_KEYWORDS}


class _Site:
    """See `njit_launches.Site`."""

    def __init__(self) -> None:
        self._head = (ctypes.c_int64 * 2)()
        self.head = ctypes.addressof(self._head)
        self._native: NativeSite | None = None

    def __call__(self, status: int, words: int, failure: int, line: Any, boxed: tuple[Any, ...]) -> None:
        if self._native is not None:
            if status < 0:
                self._native.raise_failure(status, failure)
            self._native.refresh()
        try:
            self._launch(status, words, boxed)
        except (LaunchError, BackendUnavailable) as error:
            if line and error.location[: len(outer := caller())] == outer:
                error.location = (Frame(*line), *error.location[len(outer) :])
            raise

    def _launch(self, status: int, words: int, boxed: tuple[Any, ...]) -> None:
        raise NotImplementedError

    def _open_native(self, follows_choice: bool) -> NativeSite:
        """Under the compile lock. Numba's compiler must not wait for that, so this is left to a launch."""
        if self._native is None:
            cpu: Any = registry.backend("cpu")
            self._native = native = cpu.native_site(follows_choice)
            native.refresh()
            native.install(self.head)
        return self._native


class _FrozenVersions:
    """Another kernel's `Versions`, found and compiled by the globals of a snapshot."""

    def __init__(self, versions: Any, frozen: snapshot.Snapshot) -> None:
        self._versions, self._snapshot = versions, frozen

    def find(self, *args: Any, **keywords: Any) -> Any:
        token = snapshot.current.set(self._snapshot)
        try:
            return self._versions.find(*args, **keywords)
        finally:
            snapshot.current.reset(token)


class _KernelSite(_Site):
    """It has a kernel of its own, whose fast paths no change of a global ends."""

    def __init__(self, call: _Call, frozen: snapshot.Snapshot) -> None:
        super().__init__()
        self._call = call
        self._kernel = type(call.kernel)(call.kernel.py_func, call.kernel.settings)
        self._kernel._versions = _FrozenVersions(call.kernel._versions, frozen)
        self._can_be_native = True

    def _launch(self, status: int, words: int, boxed: tuple[Any, ...]) -> None:
        args = with_values(self._call.args, boxed)
        keywords = {name: with_values(value, boxed) for name, value in self._call.keywords.items()}
        if keywords.get("backend") is None:
            _warn_of_unseen_choice(self._kernel.__name__)
        if self._can_be_native and (self._native is None or self._native.wants(status)):
            with self._kernel._attributing():
                self._make_native(args, keywords, words)
        self._kernel(*args, **keywords)

    def _make_native(self, args: tuple[Any, ...], keywords: dict[str, Any], words: int) -> None:
        kernel, backend = self._kernel, keywords.get("backend")
        if registry.backend(backend) is not registry.backend("cpu"):
            return
        state, prepared = kernel._prepare(
            args, _without_launch_keywords(keywords), *map(keywords.get, LAUNCH_KEYWORDS)
        )
        if prepared.launch.geometry.items == 0:
            return
        version = kernel._versions.find(state, prepared)
        arrays = version.global_arrays
        launch = arrays.attach(prepared, arrays.operands(prepared)).launch
        places = self._call.places(words, launch, keywords, version.executable.facts.written)
        # A tensor among the defaults might move.
        if places is None or prepared.arguments.foreign.keys() - places.arguments.keys():
            self._can_be_native = False
            return
        with compiling:
            self._open_native(follows_choice=backend is None).add(version.executable, launch, places)


def _warn_of_unseen_choice(kernel: str) -> None:
    if registry.diversions and not caller():
        warnings.warn(
            f"kernel {kernel!r} is launched by one of Numba's own threads, as in a prange loop, which do not "
            f"see ka.use; set ${registry.VARIABLE}, or give the launch backend=",
            RuntimeWarning,
            stacklevel=1,
        )


class BoundSite(_Site):
    def __init__(self, launch: partial[None]) -> None:
        super().__init__()
        self._run = launch

    def _launch(self, status: int, words: int, boxed: tuple[Any, ...]) -> None:
        if self._native is None and isinstance(self._run.func, BuiltinFunctionType):
            with compiling:
                self._open_native(follows_choice=False).repeat(self._run.func)
        self._run()
