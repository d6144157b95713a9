"""The kernel object."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import FunctionType
from typing import Any, SupportsIndex, cast, overload

from numba_ka import environment
from numba_ka.errors import BackendUnavailable, CompileError, KernelError, LaunchError
from numba_ka.interface import registry, torch_tensors
from numba_ka.interface.base import Backend, Inspection
from numba_ka.interface.compile_lock import compiling
from numba_ka.interface.geometry import parse_groupsize
from numba_ka.interface.signature import Signature, definition
from numba_ka.interface.torch_compile import untraced
from numba_ka.native import float_mode
from numba_ka.pickling import Wrapper
from numba_ka.reloading import follow_autoreload
from numba_ka.runtime import adapters, binding, host_copies, requests
from numba_ka.runtime.arguments import Arguments
from numba_ka.runtime.methods import KernelMethod
from numba_ka.runtime.prepare import Prepared, Settings, prepare
from numba_ka.runtime.versions import State, Versions
from numba_ka.source import caller
from numba_ka.specialization import Options

NDRange = SupportsIndex | range | Sequence[SupportsIndex | range]
GroupSize = SupportsIndex | Sequence[SupportsIndex]

_VARIABLE = environment.key(registry.VARIABLE)
_lookup = environment.lookup
_chosen = registry.chosen.get


class Kernel(Wrapper):
    """A function that every work-item runs. `ka.kernel` makes one."""

    __name__: str

    def __init__(self, py_func: FunctionType, settings: Settings) -> None:
        self._state: State | None = None
        self._versions = Versions(settings.cache)
        self._mirrors: object = None  # those of the latest launch, which must outlast a change of state
        self.py_func = py_func
        self.settings = settings
        for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(self, attribute, getattr(py_func, attribute))
        self.__wrapped__ = py_func
        follow_autoreload()

    def __repr__(self) -> str:
        return f"<ka.kernel {self.py_func.__qualname__}>"

    def _constructor_arguments(self) -> tuple[Any, ...]:
        return self.py_func, self.settings

    def __get__(self, instance: object, owner: type | None = None) -> Kernel:
        """A class may also just hold a kernel, so only one that takes `self` is a method."""
        code = self.py_func.__code__
        first = ("self", "cls") if isinstance(instance, type) else ("self",)  # `classmethod` passes the class
        if instance is None or not code.co_argcount or code.co_varnames[0] not in first:
            return self
        return cast("Kernel", KernelMethod(self, instance))

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when it meets the kernel in `@njit` code."""
        from numba_ka.runtime.call_sites import kernel_type

        return kernel_type(self)

    def __getitem__(self, configuration: object) -> None:
        raise LaunchError(
            f"launch it as {self.__name__}(..., ndrange=items, groupsize=size), without brackets",
            kernel=self.__name__,
            location=caller(),
        )

    @untraced
    def __call__(
        self,
        /,
        *args: Any,
        ndrange: NDRange | None = None,
        groupsize: GroupSize | None = None,
        backend: str | Backend | None = None,
        stream: Any = None,
        **keywords: Any,
    ) -> None:
        """Run the function once for each item of `ndrange`.

        `ndrange` is an int, a unit-step range, or a tuple of these; the last axis varies fastest.
        `groupsize` overrides the decorator's. `backend` defaults to where the arrays live.
        With host arrays the launch blocks; with device arrays it is queued, on `stream` if one is given.
        """
        state = self._state
        if state is not None and state.fresh():
            if keywords or len(args) != state.arity:
                try:
                    arranged = state.signature.arrange(args, keywords)
                except KernelError as error:
                    self._attribute(error)
                    raise
            else:
                arranged = args
            if backend is None:
                shortcuts = state.by_default.get(_chosen() or _lookup(_VARIABLE), ())
            else:
                shortcuts = state.by_keyword.get(backend, ()) if backend.__hash__ else ()  # type: ignore[truthy-function]
            for shortcut in shortcuts:
                if shortcut(arranged, ndrange, groupsize, stream):
                    return
        self._launch(args, keywords, ndrange, groupsize, backend, stream)

    @untraced
    def bind(
        self,
        /,
        *args: Any,
        ndrange: NDRange | None = None,
        groupsize: GroupSize | None = None,
        backend: str | Backend | None = None,
        stream: Any = None,
        **keywords: Any,
    ) -> Callable[[], None]:
        """Check and compile now, and return a callable that launches with these arguments and globals."""
        with self._attributing():
            state, prepared = self._prepare(args, keywords, ndrange, groupsize, backend, stream)
            if prepared.launch.geometry.items == 0:
                return binding.bind_nothing()
            version = self._versions.find(state, prepared)
            settings, signature, arranged = self.settings, state.signature, prepared.arguments.args
            launch = ndrange, groupsize, prepared.backend, stream
            attach, snapshot = version.global_arrays.attach, version.global_arrays.snapshot(prepared)
            axes = [axis for axis, _ in prepared.launch.specialization.extents]

            def prepare_again() -> Prepared:
                again = prepare(settings, Arguments(signature, arranged), *launch)
                found = again.launch.specialization
                again.launch.specialization = replace(found, extents=found.extents_of(axes))
                return attach(again, snapshot)

            return binding.bind(attach(prepared, snapshot), version.executable, prepare_again)

    @untraced
    def compile(
        self,
        /,
        *args: Any,
        ndrange: NDRange | None = None,
        groupsize: GroupSize | None = None,
        backend: str | Backend | None = None,
        stream: Any = None,
        **keywords: Any,
    ) -> None:
        """Put the code for this launch in the memory and disk caches, without running it."""
        with self._attributing():
            state, prepared = self._prepare(args, keywords, ndrange, groupsize, backend, stream)
            self._versions.find(state, prepared, on_purpose=True)

    @untraced
    def inspect(
        self,
        /,
        *args: Any,
        ndrange: NDRange | None = None,
        groupsize: GroupSize | None = None,
        backend: str | Backend | None = None,
        stream: Any = None,
        **keywords: Any,
    ) -> Inspection:
        """Compile without running. The result has the texts `typed`, `ir`, `llvm`, `asm` and `report`."""
        with self._attributing(), compiling:
            _, (target, launch, _, _) = self._prepare(
                args, keywords, ndrange, groupsize, backend, stream, registry.backend_or_offline
            )
            return requests.InspectionRequest(self.py_func, launch.specialization, launch.variant).inspect(
                target
            )

    def _launch(
        self,
        args: tuple[Any, ...],
        keywords: dict[str, Any],
        ndrange: Any,
        groupsize: Any,
        backend: Any,
        stream: Any,
    ) -> None:
        with self._attributing():
            state, prepared = self._prepare(args, keywords, ndrange, groupsize, backend, stream)
            if prepared.launch.geometry.items == 0:
                return
            version = self._versions.find(state, prepared)
            executable, arguments, arrays = version.executable, prepared.arguments, version.global_arrays
            launch = arrays.attach(prepared, arrays.operands(prepared)).launch
            self._mirrors = arrays.mirrors
            if written := arguments.tensors_among(executable.facts.written):
                torch_tensors.note_writes(f"kernel {executable.name!r}", written)
            if prepared.staging is not None:
                prepared.staging.run(executable, launch)
                return
            executable.launch(launch)
            if arguments.may_be_managed() or not state.may_recur(version):
                return
            if host_copies.may_take_over(arguments, backend) or (sources := arrays.sources(prepared)) is None:
                return
            if shortcut := adapters.make_shortcut(executable, launch, arguments.given, sources):
                general = prepared.backend.fixes_sizes and not launch.all_sizes_fixed
                state.add(shortcut, version, backend, last=general)

    def _prepare(
        self, args: tuple[Any, ...], keywords: dict[str, Any], *launch: Any
    ) -> tuple[State, Prepared]:
        state = self._state
        if state is None or not state.fresh():
            state = self._state = self._new_state()
        arguments = Arguments(state.signature, state.signature.arrange(args, keywords))
        return state, prepare(self.settings, arguments, *launch)

    def _new_state(self) -> State:
        return State(self.py_func)

    @contextmanager
    def _attributing(self) -> Iterator[None]:
        """Surrounds all that a kernel does outside its shortcuts."""
        try:
            with float_mode.standard():
                yield
        except KernelError as error:
            self._attribute(error)
            raise

    def _attribute(self, error: KernelError) -> None:
        """Give an error the kernel's name, and a refused launch the line that asked for it."""
        if error.kernel not in (None, self.__name__):
            return
        error.kernel = self.__name__
        if isinstance(error, LaunchError | BackendUnavailable):
            error.location = (*caller(), *error.location)
        elif isinstance(error, CompileError) and not error.location:
            error.location = definition(self.py_func)


@overload
def kernel(
    function: Callable[..., None],
    /,
    *,
    groupsize: GroupSize | None = None,
    full_groups: bool = False,
    fastmath: bool = False,
    fma: bool = True,
    boundscheck: bool = False,
    cache: bool = True,
) -> Kernel: ...
@overload
def kernel(
    *,
    groupsize: GroupSize | None = None,
    full_groups: bool = False,
    fastmath: bool = False,
    fma: bool = True,
    boundscheck: bool = False,
    cache: bool = True,
) -> Callable[[Callable[..., None]], Kernel]: ...
@untraced
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    groupsize: GroupSize | None = None,
    full_groups: bool = False,
    fastmath: bool = False,
    fma: bool = True,
    boundscheck: bool = False,
    cache: bool = True,
) -> Any:
    """Declare a function that every work-item of a launch runs.

    groupsize: the items in a group, an int or a tuple; a shorter one applies to the last axes.
    full_groups: round `ndrange` up to whole groups, so that the kernel must guard its own accesses.
    fastmath: allow reassociation and approximations; inf and nan are kept.
    fma: let a multiply and an add fuse. Without it, + - * / and sqrt give the same bits everywhere.
    boundscheck: raise `BoundsError` for an index outside its array.
    cache: keep compiled code on disk.
    """

    def decorate(function: Callable[..., None]) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        plain = getattr(function, "py_func", function)
        if not isinstance(plain, FunctionType):
            raise CompileError(
                f"@ka.kernel takes a Python function, not a {type(function).__name__}; "
                "options go by keyword, as in @ka.kernel(groupsize=256)",
                location=caller(),
            )
        Signature(plain)  # refuses bad parameters at once
        try:
            sizes = None if groupsize is None else parse_groupsize(groupsize)
        except LaunchError as error:
            error.kernel, error.location = plain.__name__, definition(plain)
            raise
        options = Options(fastmath=bool(fastmath), boundscheck=bool(boundscheck), fma=bool(fma))
        return Kernel(plain, Settings(sizes, bool(full_groups), bool(cache), options))

    return decorate if function is None else decorate(function)
