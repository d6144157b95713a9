"""The passes from a program to what an NVIDIA GPU can run, whether LLVM or OpenCL C then makes the PTX."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from numba_ka.ir.model import Function
from numba_ka.ir.ops import ACQUIRING, GROUP_OPS
from numba_ka.ir.passes.declarations import expand_global_ids
from numba_ka.ir.passes.expand import mark_whole_groups
from numba_ka.ir.passes.float_shortcuts import shorten_fmod
from numba_ka.ir.passes.if_conversion import convert_ifs
from numba_ka.ir.passes.lower_reports import lower_reports
from numba_ka.ir.passes.merge_exits import merge_exit_tests
from numba_ka.ir.passes.narrow import narrow_integers
from numba_ka.ir.passes.partial_groups import exclude_outside_items
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.passes.state_machine import cut_at_barriers
from numba_ka.ir.program import Program
from numba_ka.targets.gpu.arrange import chooses_blocks
from numba_ka.targets.gpu.grid import Arrangement
from numba_ka.targets.gpu.nvidia.coalesce import coalesce_rows
from numba_ka.targets.gpu.nvidia.dispatch import dispatch
from numba_ka.targets.gpu.nvidia.distances import add_distances
from numba_ka.targets.gpu.nvidia.hardware import HARDWARE
from numba_ka.targets.gpu.nvidia.invariant_operands import use_invariant_operands
from numba_ka.targets.gpu.nvidia.legalize import legalize
from numba_ka.targets.gpu.nvidia.neighbour_sums import sum_with_neighbours
from numba_ka.targets.gpu.nvidia.sine_pairs import pair_sines
from numba_ka.targets.gpu.nvidia.vector_atomics import FIRST_WITH_VECTOR_ATOMICS, join_float_adds
from numba_ka.targets.gpu.nvidia.warp_sums import sum_in_warps
from numba_ka.targets.gpu.position import lower_positions
from numba_ka.targets.gpu.shared_tables import share_tables
from numba_ka.targets.gpu.unroll_hints import mark_unrolling
from numba_ka.targets.gpu.versioning import version_and_coarsen
from numba_ka.targets.gpu.words import load_words, store_words


class Lowering(NamedTuple):
    arrangement: Arrangement
    all_meet: bool  # every item of a group reaches each barrier, together with the others
    dispatched: bool
    acquires: bool  # it may read what another group has written


def lower_for_warps(
    program: Program, architecture: int, own_passes: Iterable[Callable[[Function], None]] = ()
) -> Lowering:
    """Changes the program's function. The target's `own_passes` see it optimised, but not yet legalised."""
    function, specialization = program.function, program.specialization
    grouped = not chooses_blocks(program)
    if grouped:
        expand_global_ids(function, specialization.groupsize)
    exclude_outside_items(function, specialization, grouped)
    states = cut_at_barriers(function, specialization) if function.uses(*GROUP_OPS) else None
    all_meet = states is None or not states.early_exit
    lower_reports(function, program.facts)
    merge_exit_tests(function)
    convert_ifs(function)
    if grouped:
        arrangement = Arrangement.of_groups(HARDWARE, specialization.groupsize)
    else:
        arrangement = version_and_coarsen(function, specialization, HARDWARE)
        coalesce_rows(function, specialization, arrangement.threads)
        share_tables(function, arrangement.threads)
        simplify(function)  # so that the addresses of a thread's items show what they share
    sum_in_warps(function, specialization, arrangement.threads)
    sum_with_neighbours(function, specialization, arrangement.threads)
    if architecture >= FIRST_WITH_VECTOR_ATOMICS:
        join_float_adds(function, specialization)
    load_words(function, specialization)
    store_words(function, specialization)
    use_invariant_operands(function)
    shorten_fmod(function)
    narrow_integers(function, specialization)
    add_distances(function)
    pair_sines(function)
    for own_pass in own_passes:
        own_pass(function)
    mark_unrolling(function)
    if all_meet:
        mark_whole_groups(function)
    acquires = function.uses(*ACQUIRING)  # asked before loops of compare-and-swap add their loads
    legalize(function, specialization, architecture)
    dispatched = states is not None and not states.lockstep and not function.uses("meeting_lanes")
    if dispatched:
        dispatch(function, specialization)
    lower_positions(function, specialization, arrangement)
    return Lowering(arrangement, all_meet, dispatched, acquires)
