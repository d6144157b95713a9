"""The `python` back end."""

from __future__ import annotations

import platform
from dataclasses import replace
from typing import TYPE_CHECKING

from numba_ka.interface.base import Executable, HostBackend, Inspection, Limits
from numba_ka.interface.launch import Launch
from numba_ka.interface.request import Request, check_memory
from numba_ka.specialization import Options, Traits
from numba_ka.targets.python.items import run_launch

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts
    from numba_ka.targets.python.script import Script


class PythonBackend(HostBackend):
    """One greenlet an item, on the launching thread, for `breakpoint()` and IDE debuggers."""

    name = "python"
    limits = Limits(group_items=1024, shared_bytes=16 * 2**20, private_bytes=512 * 2**10)
    # A debugger would stop at each round of a loop over a small array's elements.
    traits = Traits(
        subgroup_size=32,
        serial_collectives=True,
        checks_variables=True,
        unrolled_elements=16,
        calls_definitions=True,
    )

    def __init__(self) -> None:
        self.platform = f"{platform.python_implementation()} {platform.python_version()}"
        self.device = "one greenlet an item"

    def options(self, chosen: Options) -> Options:
        return replace(chosen, boundscheck=True)

    def build(self, request: Request) -> Executable:
        from numba_ka.targets.python.transcription import transcribe

        script, program, _ = transcribe(request)
        check_memory(program.facts, self)
        return PythonExecutable(script, program.facts)

    def inspect(self, request: Request) -> Inspection:
        from numba_ka.targets.python.transcription import transcribe

        script, program, llvm = transcribe(request)
        return Inspection(program.typed, llvm, "\n\n".join(routine.text for routine in script.routines))


class PythonExecutable(Executable):
    def __init__(self, script: Script, facts: Facts) -> None:
        super().__init__(script.name, facts)
        self.script = script

    def launch(self, launch: Launch) -> None:
        run_launch(self.script, launch)
