"""The kernel behind a derivative. It takes the derivatives as further arguments, after the kernel's own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from types import FunctionType
from typing import Any, NamedTuple

from numba_ka.derivatives.batches import Batches
from numba_ka.derivatives.checks import check_duals, check_memory
from numba_ka.derivatives.runs import Rerun, Run
from numba_ka.derivatives.scratch import Scratch
from numba_ka.derivatives.shortcuts import taped_shortcut
from numba_ka.derivatives.temporaries import Temporaries, unlike
from numba_ka.errors import LaunchError
from numba_ka.interface.base import Inspection
from numba_ka.interface.launch import Launch
from numba_ka.interface.registry import backend_or_offline
from numba_ka.interface.signature import Signature
from numba_ka.interface.torch_compile import untraced
from numba_ka.runtime import binding, host_copies
from numba_ka.runtime.arguments import Arguments
from numba_ka.runtime.kernel import Kernel
from numba_ka.runtime.prepare import Prepared, prepare
from numba_ka.runtime.versions import State
from numba_ka.specialization import Derivative


class LaunchKeywords(NamedTuple):
    ndrange: Any = None
    groupsize: Any = None
    backend: Any = None
    stream: Any = None


class _Signature(Signature):
    """Its arguments come arranged."""

    def __init__(self, function: FunctionType, derivative: Derivative) -> None:
        super().__init__(function)
        self.names = derivative.argument_names(self.names)
        self.markers += (None,) * len(derivative.paths)
        self.arity = len(self.names)

    def arrange(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        return args


class ExtendedKernel(Kernel):
    """A launch that needs neither copies nor a tape is an ordinary one, with the fast paths of those."""

    def _new_state(self) -> State:
        assert self.settings.options.derivative is not None
        return State(self.py_func, _Signature(self.py_func, self.settings.options.derivative))

    def checked(self, args: tuple[Any, ...], launch: tuple[Any, ...]) -> tuple[State, Prepared]:
        with self._attributing():
            state, given = self._prepare(args, {}, *launch)
            check_duals(given)
        return state, given

    def _launch(self, args: tuple[Any, ...], keywords: dict[str, Any], *rest: Any) -> None:
        state, given = self.checked(args, launch := LaunchKeywords(*rest))
        if given.launch.geometry.items == 0:
            return
        with self._attributing(), Scratch.of(given.backend, given.launch) as scratch:
            run = self._plan(state, given, launch, Temporaries(given, scratch.empty))
            if not run.is_ordinary:
                batches, global_arrays = run.batches(scratch), run.version.global_arrays
                steps = run.steps(global_arrays.operands(run.prepared))
                self._mirrors = global_arrays.mirrors
                steps(batches)
                if batches and batches.sample and state.may_recur(run.version):
                    self._add_shortcut(state, run, batches.sample, launch.backend)
                return
        super()._launch(args, keywords, *launch)

    def _add_shortcut(self, state: State, run: Run, sample: Launch, backend: Any) -> None:
        version = run.version

        def finish(
            batches: Batches, args: tuple[Any, ...], ndrange: Any, groupsize: Any, stream: Any
        ) -> None:
            with self._attributing():
                prepared = self._prepare(args, {}, ndrange, groupsize, backend, stream)[1]
                Run(prepared, version).steps([])(batches)

        if host_copies.may_take_over(run.prepared.arguments, backend):
            return
        if shortcut := taped_shortcut(run, sample, self.settings, finish):
            general = run.prepared.backend.fixes_sizes and not sample.all_sizes_fixed
            state.add(shortcut, version, backend, last=general)

    @untraced
    def bind(self, /, *args: Any, **keywords: Any) -> Callable[[], None]:
        state, given = self.checked(args, launch := LaunchKeywords(**keywords))
        if given.launch.geometry.items == 0:
            return binding.bind_nothing()
        with self._attributing():
            temporaries = _kept_temporaries(given)
            first = self._plan(state, given, launch, temporaries)
            if not first.is_ordinary:
                return self._bind(state.signature, given, first, temporaries, launch)
        return super().bind(*args, **keywords)

    def _bind(
        self,
        signature: Signature,
        given: Prepared,
        first: Run,
        temporaries: Temporaries,
        launch: LaunchKeywords,
    ) -> Callable[[], None]:
        """The binding watches the user's own arrays, and the code gets the temporaries."""
        launch, assumed = launch._replace(backend=given.backend), first.prepared.launch

        def with_originals() -> Prepared:
            found = prepare(self.settings, Arguments(signature, given.arguments.args), *launch)
            check_memory(found, first.facts.kernel_writes, temporaries.arrays)
            return found._replace(staging=None)

        def plan() -> Run:
            found = prepare(self.settings, Arguments(signature, temporaries.arguments()), *launch)
            old, new = assumed.specialization, found.launch.specialization
            if replace(new, sizes=old.sizes, extents=old.extents) != old:
                raise LaunchError("an array has moved since the launch was bound; bind it again")
            found.launch.specialization, found.launch.all_sizes_fixed = old, assumed.all_sizes_fixed
            return Run(found, first.version, temporaries)

        return binding.bind(with_originals(), Rerun(first, plan), with_originals)

    @untraced
    def compile(self, /, *args: Any, **keywords: Any) -> None:
        state, given = self.checked(args, launch := LaunchKeywords(**keywords))
        with self._attributing():
            self._plan(state, given, launch, _kept_temporaries(given), on_purpose=True)

    @untraced
    def inspect(self, /, *args: Any, **keywords: Any) -> Inspection:
        given = self.checked(args, (*LaunchKeywords(**keywords), backend_or_offline))[1]
        temporaries = Temporaries(given, Scratch((), {}).new)  # the back end may have no device
        temporaries.add(unlike(given))
        return super().inspect(*temporaries.arguments(), **keywords)

    def _plan(
        self,
        state: State,
        given: Prepared,
        launch: LaunchKeywords,
        temporaries: Temporaries,
        on_purpose: bool = False,
    ) -> Run:
        """The reverse sweep works on a copy of each array that it would write, which only its code tells."""
        prepared = given
        while True:
            if not temporaries.add(unlike(prepared)):
                run = Run(prepared, self._versions.find(state, prepared, on_purpose=on_purpose), temporaries)
                if not temporaries.add(run.facts.copied):
                    check_memory(given, run.facts.kernel_writes, temporaries.arrays)
                    return run
            state, prepared = self._prepare(temporaries.arguments(), {}, *launch)


def _kept_temporaries(given: Prepared) -> Temporaries:
    """Not borrowed, so that they can outlast this call."""
    return Temporaries(given, Scratch.of(given.backend, given.launch).new)
