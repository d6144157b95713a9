"""The kernel behind a derivative. It takes the derivatives as further arguments, after the kernel's own."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from numba_ka import language as ka
from numba_ka.derivatives.batches import Batches
from numba_ka.derivatives.checks import check_duals, check_memory, pairs_of
from numba_ka.derivatives.scratch import Scratch
from numba_ka.errors import LaunchError
from numba_ka.interface import torch_tensors
from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.base import DeviceBackend, Inspection
from numba_ka.interface.geometry import make_geometry
from numba_ka.interface.launch import Launch, Path
from numba_ka.interface.registry import backend_or_offline
from numba_ka.interface.signature import Signature
from numba_ka.interface.torch_compile import untraced
from numba_ka.runtime import adapters, host_copies
from numba_ka.runtime.binding import BoundLaunch, bind_nothing
from numba_ka.runtime.kernel import Kernel, kernel
from numba_ka.runtime.prepare import Prepared
from numba_ka.runtime.versions import State, Version
from numba_ka.specialization import Derivative


@kernel
def copy_for_derivative(source: Any, target: Any) -> None:
    target[ka.indices()[: source.ndim]] = source[ka.indices()[: source.ndim]]


class _Signature(Signature):
    """Its arguments come arranged."""

    def __init__(self, function: FunctionType, derivative: Derivative) -> None:
        super().__init__(function)
        self.names = derivative.argument_names(self.names)
        self.markers += (None,) * len(derivative.paths)
        self.arity = len(self.names)

    def arrange(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        return args


class _Run(NamedTuple):
    """A launch with some arrays replaced by temporary ones."""

    prepared: Prepared
    version: Version
    originals: dict[Path, Any]
    temporaries: dict[Path, Any]


class ExtendedKernel(Kernel):
    """A launch that needs neither copies nor a tape is an ordinary one, with the fast paths of those."""

    def _new_state(self) -> State:
        assert self.settings.options.derivative is not None
        return State(self.py_func, _Signature(self.py_func, self.settings.options.derivative))

    def forget_shortcuts(self) -> None:
        self._state = None

    def _launch(self, args: tuple[Any, ...], keywords: dict[str, Any], *launch: Any) -> None:
        with self._attributing():
            state, given = self._prepare(args, keywords, *launch)
            check_duals(given)
            if given.launch.geometry.items == 0:
                return
            with Scratch.of(given.backend, given.launch) as scratch:
                run = self._plan(state, given, launch, scratch)
                if not _is_ordinary(run):
                    batches = _batches(run, scratch)
                    self._execute(run, run.version.global_arrays.operands(run.prepared), batches)
                    if batches and batches.sample and state.may_recur(run.version):
                        self._add_shortcut(state, run, batches.sample, backend=launch[2])
                    return
        super()._launch(args, keywords, *launch)

    def _add_shortcut(self, state: State, run: _Run, sample: Launch, backend: Any) -> None:
        """For launches with a tape, whose arguments the back end's fast path takes like any others."""
        prepared, version, settings = run.prepared, run.version, self.settings
        arguments, target, executable = prepared.arguments, prepared.backend, version.executable
        if (
            not _is_direct(run)
            or prepared.staging
            or version.global_arrays.arrays
            or arguments.may_be_managed()
        ):
            return
        given = arguments.given + sample.args[len(arguments.given) :]
        if host_copies.may_take_over(arguments, backend) or not (
            inner := adapters.make_shortcut(executable, sample, given, [])
        ):
            return
        place = target.place_of(sample) if isinstance(target, DeviceBackend) else None

        def shortcut(args: tuple[Any, ...], ndrange: Any, groupsize: Any, stream: Any) -> bool:
            try:
                sizes = settings.groupsize if groupsize is None else groupsize
                geometry = make_geometry(ndrange, sizes, settings.full_groups)
            except LaunchError:
                return False
            with Scratch((place, "waited for")) as scratch:
                batches = Batches(executable, target, scratch)
                if not geometry.items or not batches.launch_whole(
                    geometry, lambda tape: inner(args + tape, ndrange, groupsize, stream)
                ):
                    return False
                if not batches.is_finished:
                    with self._attributing():
                        again = self._prepare(args, {}, ndrange, groupsize, backend, stream)[1]
                        self._execute(_Run(again, version, {}, {}), [], batches)
            return True

        state.add(shortcut, version, backend, last=target.fixes_sizes and not sample.all_sizes_fixed)

    @untraced
    def bind(self, /, *args: Any, **keywords: Any) -> Callable[[], None]:
        launch = tuple(keywords.values())
        with self._attributing():
            state, given = self._prepare(args, {}, *launch)
            check_duals(given)
            if given.launch.geometry.items == 0:
                return bind_nothing()
            run = self._plan(
                state, given, launch, Scratch.of(given.backend, given.launch)
            )  # which never takes them back
            snapshot, forms = run.version.global_arrays.snapshot(run.prepared), _forms(given)
        if _is_ordinary(run):
            return super().bind(*args, **keywords)

        @untraced
        def again() -> None:
            with self._attributing():
                prepared = self._prepare(_replaced(args, run.temporaries), {}, *launch)[1]
                if _forms(prepared, run.originals) != {
                    p: f for p, f in forms.items() if p not in run.originals
                }:
                    raise LaunchError(
                        "an array has changed its form since the launch was bound; bind it again"
                    )
                prepared.launch.specialization = run.prepared.launch.specialization
                with Scratch.of(prepared.backend, prepared.launch) as scratch:
                    self._execute(run._replace(prepared=prepared), snapshot, _batches(run, scratch))

        return BoundLaunch(again)

    @untraced
    def compile(self, /, *args: Any, **keywords: Any) -> None:
        with self._attributing():
            state, given = self._prepare(args, {}, *keywords.values())
            check_duals(given)
            with Scratch.of(given.backend, given.launch) as scratch:
                self._plan(state, given, tuple(keywords.values()), scratch, on_purpose=True)

    @untraced
    def inspect(self, /, *args: Any, **keywords: Any) -> Inspection:
        with self._attributing():
            given = self._prepare(args, {}, *keywords.values(), backend_or_offline)[1]
            check_duals(given)
            views, homes = given.launch.arrays, given.arguments.homes
            packed = {p: homes.get(p, np).empty(views[p].shape, views[p].dtype) for p in _unlike(given)}
        return super().inspect(*_replaced(args, packed), **keywords)

    def _plan(
        self,
        state: State,
        given: Prepared,
        launch: tuple[Any, ...],
        scratch: Scratch,
        on_purpose: bool = False,
    ) -> _Run:
        """The reverse sweep works on a copy of each array that it would write, which only its code tells."""
        args, views, homes = given.arguments.args, given.launch.arrays, given.arguments.homes
        prepared, temporaries, copied = given, dict[Path, Any](), frozenset[Path]()
        while True:
            while wanted := (copied | _unlike(prepared)) - temporaries.keys():
                temporaries |= {
                    p: scratch.empty(homes.get(p), views[p].shape, views[p].dtype) for p in wanted
                }
                state, prepared = self._prepare(_replaced(args, temporaries), {}, *launch)
            version = self._versions.find(state, prepared, on_purpose=on_purpose)
            facts = version.executable.facts.derivative
            assert facts is not None
            if (copied := facts.copied) <= temporaries.keys():
                check_memory(given, facts.kernel_writes, set(temporaries))
                return _Run(prepared, version, {path: _at(args, path) for path in temporaries}, temporaries)

    def _execute(self, run: _Run, global_arrays: list[Any], batches: Batches | None) -> None:
        prepared, executable = (
            run.version.global_arrays.attach(run.prepared, global_arrays),
            run.version.executable,
        )
        facts, stream = executable.facts.derivative, prepared.launch.stream
        assert facts is not None
        self._mirrors = run.version.global_arrays.mirrors
        if written := prepared.arguments.tensors_among(executable.facts.written):
            torch_tensors.note_writes(f"kernel {executable.name!r}", written)

        def copy(source: Any, target: Any, path: Path) -> None:
            home, shape = prepared.arguments.homes.get(path), prepared.launch.arrays[path].shape
            copy_for_derivative(
                source, target, ndrange=shape, backend=home or "cpu", stream=stream if home else None
            )

        stale = set(run.temporaries)
        while True:
            for path in stale:
                copy(run.originals[path], run.temporaries[path], path)
            if prepared.staging is None:
                (batches or executable).launch(prepared.launch)
            else:
                if batches:
                    batches.is_staged = True
                prepared.staging.run(batches or executable, prepared.launch)
            if batches is None or batches.is_finished:
                break
            stale = set(facts.copied)
        for path in run.temporaries.keys() & executable.facts.written.keys() - facts.copied:
            copy(run.temporaries[path], run.originals[path], path)


def _batches(run: _Run, scratch: Scratch) -> Batches | None:
    executable = run.version.executable
    assert executable.facts.derivative is not None
    return (
        Batches(executable, run.prepared.backend, scratch) if executable.facts.derivative.tape_word else None
    )


def _is_direct(run: _Run) -> bool:
    """A fast path checks layouts and whether anything overlaps, but neither strides nor what overlaps."""
    launch = run.prepared.launch
    paths = {path for pair in pairs_of(run.prepared).items() for path in pair}
    are_packed = all(view.layout != "A" for path, view in launch.arrays.items() if path in paths)
    return not run.temporaries and launch.specialization.disjoint and are_packed


def _is_ordinary(run: _Run) -> bool:
    facts = run.version.executable.facts.derivative
    return facts is not None and not facts.tape_word and _is_direct(run)


def _unlike(prepared: Prepared) -> set[Path]:
    """The arrays to make contiguous, so that each value and its derivative have the same strides."""
    views, found = prepared.launch.arrays, set()
    for pair in pairs_of(prepared).items():
        arrays = {path: views[path] for path in pair if path in views}
        if len({_steps(view) for view in arrays.values()}) > 1:
            found |= {path for path, view in arrays.items() if view.layout != "C"}
        found |= {path for path, view in arrays.items() if view.words().low_address % view.dtype.alignment}
    return found


def _steps(view: ArrayView) -> tuple[int, ...]:
    pairs = zip(view.strides, view.shape, strict=True)
    return () if 0 in view.shape else tuple(stride for stride, extent in pairs if extent > 1)


def _forms(prepared: Prepared, without: Any = ()) -> dict[Path, Any]:
    """All that compiled code may assume of each array."""
    launch = prepared.launch
    return {
        p: (v.dtype, v.words(launch.wide_alignment)) for p, v in launch.arrays.items() if p not in without
    }


def _at(items: Any, path: Path) -> Any:
    return _at(items[path[0]], path[1:]) if path else items


def _replaced(items: tuple[Any, ...], others: dict[Path, Any]) -> tuple[Any, ...]:
    values = list(items)
    for position in {path[0] for path in others}:
        within = {path[1:]: other for path, other in others.items() if path[0] == position}
        values[position] = within[()] if () in within else _replaced(items[position], within)
    return tuple.__new__(type(items), values)
