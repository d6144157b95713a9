"""What a back end is handed to compile, and its way through the front end."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import product
from types import FunctionType
from typing import TYPE_CHECKING

from numba_ka.errors import LaunchError
from numba_ka.specialization import Specialization

if TYPE_CHECKING:
    from numba_ka.interface.base import Backend, Executable
    from numba_ka.ir.program import Facts, FrontEndModule, Program

Assumptions = tuple[Specialization, Hashable]  # the second is a back end's variant


@dataclass(frozen=True)
class Request:
    """One version of a kernel that a back end is asked for."""

    function: FunctionType
    specialization: Specialization
    variant: Hashable = None

    @property
    def name(self) -> str:
        return self.function.__name__

    def module(self) -> FrontEndModule:
        from numba_ka.lowering.translate import translate

        return translate(self.function, self.specialization)

    def program(self, module: FrontEndModule | None = None) -> Program:
        from numba_ka.ir.pipeline import build_program

        module = module or self.module()
        program = build_program(module, self.specialization)
        if not program.facts.uses_groups:
            program.specialization = for_any_ndrange(program.specialization)
        # A write through a pointer of unknown origin counts for all arrays, but cannot be to a global one.
        count = len(self.specialization.arguments)
        tables = range(count, count + len(module.global_arrays))
        written = {path: place for path, place in program.facts.written.items() if path[0] not in tables}
        program.facts = replace(program.facts, written=written)
        program.parameter_names = self.function.__code__.co_varnames[: len(module.parameter_names)]
        return program

    def compile(self, backend: Backend) -> tuple[object, Facts]:
        """The back end's code. The runtime's own requests look in the disk cache first."""
        program = self.program()
        check_memory(program.facts, backend)
        return backend.compile(program, self.variant), program.facts

    def compile_and_load(self, backend: Backend) -> Executable:
        code, facts = self.compile(backend)
        return backend.load(code, self.name, facts)


def for_any_ndrange(specialization: Specialization) -> Specialization:
    """A kernel that does not use groups gains too little from whole ones to compile twice."""
    return replace(specialization, whole_groups=False)


def assumptions(
    specialization: Specialization, variant: Hashable, backend: Backend, facts: Facts
) -> Assumptions:
    """What the code for a launch depends on, now that it is compiled. It is kept under these."""
    return (
        specialization if facts.uses_groups else for_any_ndrange(specialization),
        variant if facts.accumulates else backend.general_variant(variant),
    )


def possible_assumptions(
    specialization: Specialization, variant: Hashable, backend: Backend
) -> list[Assumptions]:
    """All that `assumptions` may give. Code that is found under others than it gives is right, but slower."""
    specializations = specialization, for_any_ndrange(specialization)
    return list(dict.fromkeys(product(specializations, (variant, backend.general_variant(variant)))))


def check_memory(facts: Facts, backend: Backend) -> None:
    for kind, owner, need, limit in (
        ("shared", "a group", facts.shared_bytes, backend.limits.shared_bytes),
        ("private", "an item", facts.private_bytes, backend.limits.private_bytes),
    ):
        if need > limit:
            raise LaunchError(
                f"it needs {need:,} bytes of {kind} memory {owner}, but back end {backend.name!r} allows "
                f"{limit:,}; make its ka.{kind} arrays smaller, or pass a scratch array as an argument",
                need=need,
                limit=limit,
            )
