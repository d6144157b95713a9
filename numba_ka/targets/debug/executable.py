"""An instrumented kernel in this process."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from numba_ka.errors import KernelError
from numba_ka.interface.base import Executable
from numba_ka.interface.launch import Launch, Path, slot
from numba_ka.targets.cpu.executable import CpuExecutable, ObjectCode
from numba_ka.targets.debug import session
from numba_ka.targets.debug.findings import Findings
from numba_ka.targets.debug.native.library import checker
from numba_ka.targets.debug.policy import Policy
from numba_ka.targets.debug.portability import warn_of_surprise
from numba_ka.targets.debug.shadow import Shadow, unwritten_flags
from numba_ka.targets.debug.summary import Summary
from numba_ka.targets.debug.tables import RUN, Tables

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts

_REPORT_SLOTS = 2


class CheckedCode(NamedTuple):
    """What the disk cache keeps of a kernel."""

    code: ObjectCode
    facts: Facts  # of the instrumented program
    tables: Tables


class _GroupByGroup(CpuExecutable):
    """Enters the kernel through the checker's loop over groups."""

    def __init__(self, code: ObjectCode, name: str, facts: Facts) -> None:
        super().__init__(code, name, facts, checker().hooks)
        self.kernel_entry, self._plan.entry = self._plan.entry, checker().run_groups


class DebugExecutable(Executable):
    """Each launch has shadow memory of its own and runs on the launching thread."""

    def __init__(self, checked: CheckedCode, name: str, facts: Facts) -> None:
        super().__init__(name, facts)
        self.tables = checked.tables
        self.argument_names: dict[Path, str] = {}
        self.function: Any = None  # the back end sets it, as it does the names
        self._kernel = _GroupByGroup(checked.code, name, checked.facts)

    def launch(self, launch: Launch) -> None:
        current, found = session.current(), Summary(launches=1)
        try:
            self._check_both_ways(launch, current.policy, found)
        finally:
            current.add(found)

    def _check_both_ways(self, launch: Launch, policy: Policy, found: Summary) -> None:
        check = partial(self._check, launch, policy, found)
        if not self.tables.fenced or launch.geometry.groups == 1:
            check(backward=False)
            return
        # What atomics order depends on who came first, so the opposite order must be free of faults too.
        restore_inputs = self._snapshot(launch)
        check(backward=False)
        restore_results = self._snapshot(launch)
        restore_inputs()
        try:
            check(backward=True)
        finally:
            restore_results()

    def _snapshot(self, launch: Launch) -> Callable[[], None]:
        arrays = [launch.arrays[path].owner for path in self.facts.written]
        arrays += unwritten_flags(launch).values()
        copies = [array.copy() for array in arrays]

        def restore() -> None:
            for array, copy in zip(arrays, copies, strict=True):
                array[...] = copy

        return restore

    def _check(self, launch: Launch, policy: Policy, found: Summary, *, backward: bool) -> None:
        shadow = Shadow(self.tables, launch, self.argument_names, policy, backward=backward)
        findings = Findings(self.name, launch, shadow)
        with self._attached(shadow, launch):
            on_report = partial(self._report, findings)
            try:
                self._kernel.bind_slots(launch, slot("i64", shadow.run.address), on_report, serial=True)()
            finally:
                findings.add_to(found)

    @contextmanager
    def _attached(self, shadow: Shadow, launch: Launch) -> Iterator[None]:
        run = shadow.run
        slots = [
            slot(parameter.type, run.address if parameter == RUN else launch.value(parameter))
            for parameter in self._kernel.facts.parameters
        ]
        block = ctypes.create_string_buffer(bytes(8 * _REPORT_SLOTS) + b"".join(slots))
        run.kernel_entry, run.kernel_block = self._kernel.kernel_entry, ctypes.addressof(block)
        try:
            yield
        finally:
            checker().release(run.address)
            # Also before an error, which a changed value may well explain.
            for number in shadow.surprises[:, 0].nonzero()[0]:
                warn_of_surprise(
                    self.function, self.tables.notices[number], shadow.surprises[number, 1:].tolist()
                )

    def _report(self, findings: Findings, index: int, address: int) -> None:
        """A fault has ended some items early, so it goes before whatever the others report afterwards."""
        run = findings.run
        is_print = index >= 0 and not self.facts.reports[index][0].fatal
        if run.fault or (run.suspect and not is_print):
            raise findings.error()
        if is_print and run.backward:
            return
        try:
            self._kernel.on_report(index, address)
        except KernelError as error:
            findings.complete(error)
            raise
