"""The `cpu` back end."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from numba_ka.interface import fit
from numba_ka.interface.base import Executable, HostBackend, Inspection, Limits
from numba_ka.interface.launch import Launch
from numba_ka.interface.request import Request
from numba_ka.native import jit
from numba_ka.specialization import Registers, Traits
from numba_ka.targets.cpu.executable import CpuExecutable, ObjectCode
from numba_ka.targets.cpu.pool import thread_count

if TYPE_CHECKING:
    from numba_ka.interface.native_site import NativeSite
    from numba_ka.ir.program import Facts, Program

# Private memory is as near as a spilled register, so the time to compile sets the budget.
REGISTERS = Registers(bytes=1024, instructions=1500, access=1, scattered=16)


class CpuBackend(HostBackend):
    """SIMD across the items of a group, and groups on a pool of threads.

    A subclass can transform the program in `generate`, and `load` a subclass of `CpuExecutable`.
    """

    name = "cpu"
    limits = Limits(group_items=1024, shared_bytes=16 * 2**20, private_bytes=512 * 2**10)
    traits = Traits(
        subgroup_size=32,
        native_reductions=True,
        serial_collectives=True,
        registers=REGISTERS,
        matmul=(f"{__package__}.codegen.matmul.lowering:lowering",),
    )
    fixes_sizes = True

    def __init__(self) -> None:
        self.platform, self.device, _ = jit.host()

    @property
    def threads(self) -> int:
        """How many threads a launch from this thread may use."""
        return thread_count()

    def variant(self, launch: Launch) -> Hashable:
        """Whether rows are too short to fill a vector."""
        return fit.cpu_variant(launch.geometry)["short_rows"]

    def cache_key(self) -> str | None:
        return repr(jit.host())

    def generate(self, program: Program, variant: Any) -> Any:
        from numba_ka.targets.cpu import codegen

        short_rows = bool(variant) and not program.facts.uses_groups
        return codegen.generate(program, codegen.Machine(*jit.host()), short_rows=short_rows)

    def compile(self, program: Program, variant: Any) -> Any:
        return self.object_code(program, variant)

    def object_code(self, program: Program, variant: Any, level: int = 3) -> ObjectCode:
        generated = self.generate(program, variant)
        image = jit.compile_object(
            generated.llvm, jit.host(), level, generated.tuning if level > 1 else jit.PLAIN
        )
        groupsize = program.specialization.groupsize
        return ObjectCode(
            image,
            generated.scratch_bytes,
            generated.cost,
            tuple(generated.barriers),
            groupsize,
            generated.atomics,
            generated.strip,
        )

    def load(self, code: Any, name: str, facts: Facts) -> Executable:
        return CpuExecutable(code, name, facts)

    def native_site(self, follows_choice: bool) -> NativeSite:
        """For one launch in `@njit` code. `follows_choice` is whether it names no back end itself."""
        from numba_ka.targets.cpu.call_site import CpuSite

        return CpuSite(follows_choice)

    def inspect(self, request: Request) -> Inspection:
        return self.inspect_program(request.program(), request.variant)

    def inspect_program(self, program: Program, variant: Any) -> Inspection:
        generated = self.generate(program, variant)
        machine = jit.target_machine(jit.host())
        with jit.optimized(generated.llvm, machine, tuning=generated.tuning) as module:
            return Inspection(program.typed, str(module), machine.emit_assembly(module), generated.report)
