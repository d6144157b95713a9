"""The passes from a program to the scalar function that the schedules write out in vectors."""

from __future__ import annotations

from functools import partial

from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.model import Function, Instr, constant_of
from numba_ka.ir.ops import DIVISIONS
from numba_ka.ir.passes.constant_divisions import divide_by_short_constants
from numba_ka.ir.passes.float_shortcuts import shorten_fmod, shorten_half_powers
from numba_ka.ir.passes.if_conversion import convert_ifs
from numba_ka.ir.passes.narrow_roots import narrow_roots
from numba_ka.ir.passes.remainders import find_remainders
from numba_ka.ir.passes.reuse_loads import reuse_loads
from numba_ka.ir.passes.tested_conversions import narrow_tested_conversions
from numba_ka.ir.passes.unroll import (
    holds_barrier,
    moves_along_row,
    unroll_bounded_loops,
    unroll_constant_loops,
)
from numba_ka.specialization import Specialization
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.memory.lookups import piece_bytes
from numba_ka.targets.cpu.codegen.passes.bit_sets import pack_bits
from numba_ka.targets.cpu.codegen.passes.grid_strides import align_grid_strides
from numba_ka.targets.cpu.codegen.passes.hoist_loads import hoist_loads
from numba_ka.targets.cpu.codegen.passes.hoist_results import hoist_invariant_results
from numba_ka.targets.cpu.codegen.passes.merge_loads import merge_chosen_loads
from numba_ka.targets.cpu.codegen.passes.promote_rows import promote_rows
from numba_ka.targets.cpu.codegen.passes.relinearise import relinearise_addresses
from numba_ka.targets.cpu.codegen.passes.short_circuits import join_short_circuits
from numba_ka.targets.cpu.codegen.passes.sink_stores import sink_stores
from numba_ka.targets.cpu.codegen.passes.small_integers import narrow_steps, sum_small_terms_first
from numba_ka.targets.cpu.codegen.passes.split_fields import split_shared_fields
from numba_ka.targets.cpu.codegen.passes.split_tables import split_tables
from numba_ka.targets.cpu.codegen.passes.tabulate import Filling, tabulate
from numba_ka.targets.cpu.codegen.passes.thresholds import clamp_thresholds
from numba_ka.targets.cpu.codegen.schedule.short_axes import merge_short_axes

_UNROLL_BUDGET = 600  # instructions
_EXTRA_BUDGET = 1200
_LONG_STEP = 60


def unroll(context: Context, function: Function, short_rows: bool) -> int:
    """Returns how many of the launch's items each item now stands for."""
    unroll_constant_loops(function, _UNROLL_BUDGET, _EXTRA_BUDGET, _gains_most, _length)
    merged = merge_short_axes(context, function) if short_rows else 1
    if merged > 1:
        unroll_constant_loops(function, _UNROLL_BUDGET, _EXTRA_BUDGET, _gains_most, _length)
    unroll_bounded_loops(function, context.specialization, _UNROLL_BUDGET)
    return merged


def optimise(function: Function, specialization: Specialization, machine: Machine) -> list[Filling]:
    """Returns the tables that a thread must fill before its items run."""
    align_grid_strides(function, specialization)
    narrow_roots(function, specialization)
    narrow_tested_conversions(function, specialization)
    reuse_loads(function, specialization)
    hoist_loads(function, specialization)
    hoist_invariant_results(function)
    find_remainders(function, specialization)
    relinearise_addresses(function)
    split_shared_fields(function)
    promote_rows(function, specialization, singles=not machine.masks_cheaply(8, store=True))
    sink_stores(function, specialization.disjoint)
    merge_chosen_loads(function)
    convert_ifs(function)
    join_short_circuits(function)
    pack_bits(function)
    fillings = tabulate(function, specialization)
    shorten_math(function, machine)
    split_tables(function, partial(piece_bytes, machine))
    clamp_thresholds(function, specialization)
    sum_small_terms_first(function, specialization)
    narrow_steps(function, specialization)
    return fillings


def shorten_math(function: Function, machine: Machine) -> None:
    if machine.fma:
        shorten_fmod(function)
        shorten_half_powers(function)
        divide_by_short_constants(function)


def _gains_most(loop: Loop) -> bool:
    """A step that is known turns a gather between barriers, or the scatters along a row, into shuffles."""
    return holds_barrier(loop) or moves_along_row(loop, ("store",))


def _length(instr: Instr) -> int:
    """These become long code with rare paths, which is slow to compile."""
    if instr.operation == "pow" or (instr.op in DIVISIONS and (constant_of(instr.args[1]) or 0) >= 2**16):
        return _LONG_STEP
    return 1
