"""The `debug` back end."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from numba_ka.interface import cuda_terms, unwritten
from numba_ka.interface.base import Executable, Inspection
from numba_ka.interface.launch import Launch, Path
from numba_ka.interface.request import Request
from numba_ka.interface.signature import python_signature
from numba_ka.specialization import ArgumentSpec, TupleSpec
from numba_ka.targets.cpu.backend import CpuBackend
from numba_ka.targets.debug.executable import CheckedCode, DebugExecutable
from numba_ka.targets.debug.portability import warn_of_limits

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts, Program

# Calls to the checker take most of the time, so optimising would gain less than it costs to compile.
_OPTIMIZATION = 0


class DebugBackend(CpuBackend):
    """The CPU's code with checks for bounds, races, uninitialised reads, barriers and arithmetic faults."""

    name = "debug"
    traits = replace(CpuBackend.traits, checked=True, registers=None, matmul=())
    fixes_sizes = False

    @property
    def threads(self) -> int:
        return 1

    def variant(self, launch: Launch) -> Hashable:
        """The arguments that may hold unwritten elements."""
        found = ((path, unwritten.flags(view.owner)) for path, view in launch.arrays.items())
        return tuple(path for path, flags in found if flags is not None and flags.any())

    def build(self, request: Request) -> Executable:
        executable = super().build(request)
        assert isinstance(executable, DebugExecutable)
        parameters = tuple(python_signature(request.function).parameters)
        if derivative := request.specialization.options.derivative:
            parameters = derivative.argument_names(parameters)
        executable.argument_names = dict(_names(parameters, request.specialization.arguments, ()))
        executable.function = request.function
        is_cuda = cuda_terms.apply_to(request.specialization)
        warn_of_limits(request.function, executable.facts, executable.tables, is_cuda)
        return executable

    def compile(self, program: Program, variant: Any) -> CheckedCode:
        from numba_ka.targets.debug.instrument import instrument

        checked, tables = instrument(program, variant)
        return CheckedCode(self.object_code(checked, None, _OPTIMIZATION), checked.facts, tables)

    def load(self, code: Any, name: str, facts: Facts) -> Executable:
        return DebugExecutable(code, name, facts)

    def inspect(self, request: Request) -> Inspection:
        from numba_ka.targets.debug.instrument import instrument

        paths: Any = request.variant
        return self.inspect_program(instrument(request.program(), paths)[0], None)


def _names(names: Iterable[str], specs: Iterable[ArgumentSpec], path: Path) -> Iterator[tuple[Path, str]]:
    """How the kernel would write each argument, and each item of a tuple."""
    for position, (name, spec) in enumerate(zip(names, specs, strict=True)):
        yield (*path, position), name
        if isinstance(spec, TupleSpec):
            fields = [f"{name}.{field}" for field in getattr(spec.cls, "_fields", ())]
            items = [f"{name}[{index}]" for index in range(len(spec.items))]
            yield from _names(fields or items, spec.items, (*path, position))
