"""What the front end makes of a kernel, and what a target receives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from numba_ka.source import Location
from numba_ka.specialization import GlobalArraySpec, Parameter, Specialization

if TYPE_CHECKING:
    from numba_ka.ir.matmul import MatmulTypes
    from numba_ka.ir.model import Function
    from numba_ka.ir.reports.sites import Site

ENTRY_NAME = "ka_entry"


@dataclass(frozen=True)
class FrontEndModule:
    """Linked, unoptimised LLVM text. ENTRY_NAME runs one item and takes `argument_parameters`."""

    name: str
    llvm: str
    typed: str
    sites: Mapping[int, Site]  # by the first operand of `report` and `check`
    extents: tuple[tuple[Parameter, int], ...] = ()
    global_arrays: tuple[GlobalArraySpec, ...] = ()  # which it reads through `launch_word`
    # Compiles the portable `group_matmul`, as a kernel, for any types that a pass may ask for.
    define_matmul: Callable[[Specialization, MatmulTypes], tuple[FrontEndModule, Specialization]] | None = (
        None
    )
    parameter_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class DerivativeFacts:
    kernel_writes: frozenset[tuple[int, ...]]  # the arrays that the kernel itself may write
    copied: frozenset[tuple[int, ...]] = frozenset()  # those that a reverse sweep writes too: it needs copies
    tape_word: int = 0  # the bytes in each word of the tape, if the launch must pass one


@dataclass(frozen=True)
class Facts:
    """What a launch must know of a program. It pickles, so it can be cached beside the machine code."""

    parameters: tuple[Parameter, ...]  # only those that the code uses
    written: Mapping[tuple[int, ...], Location]  # for each array that may be written, one such place
    reports: tuple[tuple[Site, Location], ...]  # by the `attr` of a `report` or `check` instruction
    uses_groups: bool  # if not, a target may arrange the items as it likes
    shared_bytes: int
    private_bytes: int
    extents: tuple[tuple[Parameter, int], ...] = ()  # those of the arguments that the code is only right for
    derivative: DerivativeFacts | None = None
    accumulates: bool = False  # it has atomic updates and no groups, so a target may give it copies to update


@dataclass
class Program:
    """One item's code in SSA form, with helpers inlined. The target excludes items outside ndrange."""

    name: str
    specialization: Specialization
    function: Function
    facts: Facts
    typed: str
    parameter_names: tuple[str, ...] = ()  # of the kernel's function, for readable code
    remarks: tuple[str, ...] = ()  # for `inspect`: what the shared passes chose
