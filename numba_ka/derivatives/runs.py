"""The steps of a derivative's launch: copy to its temporaries, run until the tape suffices, and copy back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from numba_ka.derivatives.batches import Batches
from numba_ka.derivatives.checks import pairs_of
from numba_ka.derivatives.scratch import Scratch
from numba_ka.derivatives.temporaries import Temporaries
from numba_ka.interface import torch_tensors
from numba_ka.interface.base import Executable, Relaunch
from numba_ka.interface.launch import Launch
from numba_ka.runtime.prepare import Prepared
from numba_ka.runtime.versions import Version


class Run:
    """`prepared` has the temporaries among its arguments."""

    def __init__(self, prepared: Prepared, version: Version, temporaries: Temporaries | None = None) -> None:
        facts = version.executable.facts.derivative
        assert facts is not None
        self.prepared, self.version, self.facts, self._temporaries = prepared, version, facts, temporaries
        self.temporaries = temporaries.arrays if temporaries else {}

    @property
    def is_direct(self) -> bool:
        """A fast path checks layouts and whether anything overlaps, but neither strides nor what overlaps."""
        launch = self.prepared.launch
        paths = {path for pair in pairs_of(self.prepared).items() for path in pair}
        are_packed = all(view.layout != "A" for path, view in launch.arrays.items() if path in paths)
        return not self.temporaries and launch.specialization.disjoint and are_packed

    @property
    def is_ordinary(self) -> bool:
        return not self.facts.tape_word and self.is_direct

    def batches(self, scratch: Scratch) -> Batches | None:
        return (
            Batches(self.version.executable, self.prepared.backend, scratch) if self.facts.tape_word else None
        )

    def steps(self, global_arrays: Sequence[Any], bound: bool = False) -> Callable[[Batches | None], None]:
        executable, temporaries = self.version.executable, self._temporaries
        _, launch, arguments, staging = self.version.global_arrays.attach(self.prepared, global_arrays)
        written = arguments.tensors_among(executable.facts.written)
        fills, returns = {}, []
        if temporaries is not None:
            fills = {path: temporaries.copier(path, True, bound) for path in self.temporaries}
            results = self.temporaries.keys() & executable.facts.written.keys() - self.facts.copied
            returns = [temporaries.copier(path, False, bound) for path in results]

        def run(batches: Batches | None) -> None:
            if written:
                torch_tensors.note_writes(f"kernel {executable.name!r}", written)
            if batches:
                batches.is_staged = staging is not None
            target, stale = batches or executable, frozenset(fills)
            while True:
                for path in stale:
                    fills[path]()
                target.launch(launch) if staging is None else staging.run(target, launch)
                if batches is None or batches.is_finished:
                    break
                stale = self.facts.copied
            for copy in returns:
                copy()

        return run


class Rerun(Executable):
    """What a bound launch takes for its code. It is bound again, by `plan`, whenever an array has moved."""

    def __init__(self, first: Run, plan: Callable[[], Run]) -> None:
        executable = first.version.executable
        direct = {path: at for path, at in executable.facts.written.items() if path not in first.temporaries}
        super().__init__(executable.name, replace(executable.facts, written=direct))
        self._plan, self._global_arrays = plan, first.version.global_arrays.snapshot(first.prepared)

    def launch(self, launch: Launch) -> None:
        self.bind(launch)()

    def bind(self, launch: Launch) -> Callable[[], None]:
        run = self._plan()
        steps = run.steps(self._global_arrays, bound=True)

        def repeat(pinned: Launch) -> None:
            with Scratch.of(run.prepared.backend, run.prepared.launch) as scratch:
                steps(run.batches(scratch))

        return Relaunch(repeat, launch)
