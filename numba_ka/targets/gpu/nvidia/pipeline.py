"""The passes from a program to what an NVIDIA GPU can run, whether LLVM or OpenCL C then makes the PTX."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from numba_ka.ir.model import Function
from numba_ka.ir.ops import ACQUIRING, GROUP_OPS, MEETINGS
from numba_ka.ir.passes.carry_loads import carry_loads
from numba_ka.ir.passes.declarations import expand_global_ids
from numba_ka.ir.passes.expand import mark_whole_groups
from numba_ka.ir.passes.float_shortcuts import shorten_fmod
from numba_ka.ir.passes.host_code import HostValues
from numba_ka.ir.passes.host_values import move_slow_constants_to_host
from numba_ka.ir.passes.if_conversion import convert_ifs
from numba_ka.ir.passes.integer_divisions import multiply_by_reciprocals, shorten_remainders
from numba_ka.ir.passes.lower_reports import lower_reports
from numba_ka.ir.passes.merge_exits import merge_exit_tests
from numba_ka.ir.passes.narrow import narrow_integers
from numba_ka.ir.passes.narrow_roots import narrow_roots
from numba_ka.ir.passes.partial_groups import exclude_outside_items
from numba_ka.ir.passes.rising_tests import merge_rising_tests
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.passes.state_machine import cut_at_barriers
from numba_ka.ir.passes.tested_conversions import narrow_tested_conversions
from numba_ka.ir.program import Program
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.arrange import chooses_blocks
from numba_ka.targets.gpu.chosen_rows import hoist_row_indices
from numba_ka.targets.gpu.grid import Arrangement
from numba_ka.targets.gpu.nvidia.byte_sums import sum_bytes
from numba_ka.targets.gpu.nvidia.coalesce import coalesce_rows
from numba_ka.targets.gpu.nvidia.dispatch import dispatch
from numba_ka.targets.gpu.nvidia.distances import add_distances
from numba_ka.targets.gpu.nvidia.hardware import HARDWARE
from numba_ka.targets.gpu.nvidia.invariant_operands import use_invariant_operands
from numba_ka.targets.gpu.nvidia.late_stores import delay_stores, sink_stores
from numba_ka.targets.gpu.nvidia.legalize import legalize
from numba_ka.targets.gpu.nvidia.neighbour_sums import sum_with_neighbours
from numba_ka.targets.gpu.nvidia.private_banks import bank_private_arrays
from numba_ka.targets.gpu.nvidia.quick_math import shorten_math
from numba_ka.targets.gpu.nvidia.row_tiles import tile_rows
from numba_ka.targets.gpu.nvidia.same_address import join_same_addresses
from numba_ka.targets.gpu.nvidia.sine_pairs import pair_sines
from numba_ka.targets.gpu.nvidia.spread_rows import spread_rows
from numba_ka.targets.gpu.nvidia.tallies import Tally, find_tallies, tally_in_blocks, threads_for
from numba_ka.targets.gpu.nvidia.vector_atomics import FIRST_WITH_VECTOR_ATOMICS, join_float_adds
from numba_ka.targets.gpu.nvidia.warp_sums import sum_in_warps
from numba_ka.targets.gpu.position import lower_positions
from numba_ka.targets.gpu.shared_tables import share_tables
from numba_ka.targets.gpu.unroll_hints import mark_unrolling
from numba_ka.targets.gpu.versioning import version_and_coarsen
from numba_ka.targets.gpu.wide_walks import widen_walks
from numba_ka.targets.gpu.words import load_words, store_words
from numba_ka.targets.gpu.write_combining import combine_stores


class Lowering(NamedTuple):
    arrangement: Arrangement
    all_meet: bool  # every item of a group reaches each barrier, together with the others
    dispatched: bool
    acquires: bool  # it may read what another group has written


def lower_for_warps(
    program: Program,
    architecture: int,
    host: HostValues,
    own_passes: Iterable[Callable[[Function], None]] = (),
    short_arrays: Iterable[tuple[tuple[int, ...], int]] = (),
) -> Lowering:
    """Changes the program's function, and adds to `host`. `own_passes` come before legalising."""
    function, specialization = program.function, program.specialization
    grouped = not chooses_blocks(program)
    if grouped:
        expand_global_ids(function, specialization.groupsize)
    exclude_outside_items(function, specialization, grouped)
    states = cut_at_barriers(function, specialization) if function.uses(*GROUP_OPS) else None
    all_meet = states is None or not states.early_exit
    lower_reports(function, program.facts)
    if not specialization.options.fastmath:  # which makes every float32 root approximate
        narrow_roots(function, specialization)
    narrow_tested_conversions(function, specialization)
    merge_exit_tests(function)
    convert_ifs(function)
    tallies = find_tallies(function, specialization, () if grouped else short_arrays)

    def spread(version: Function, threads: int) -> None:
        tallied, vectors = {tally.array for tally in tallies}, architecture >= FIRST_WITH_VECTOR_ATOMICS
        spread_rows(version, specialization, threads, tallied, vectors)

    if grouped:
        arrangement = Arrangement.of_groups(HARDWARE, specialization.groupsize)
        spread(function, arrangement.threads)
    else:
        wanted = threads_for(function, tallies) if tallies else None
        arrangement = version_and_coarsen(function, specialization, HARDWARE, wanted, spread)
    merge_rising_tests(function)
    arrangement = _shape_walks(function, specialization, arrangement, has_room=not tallies)
    _shape_accesses(function, specialization, arrangement, architecture, tallies)
    if not tallies:  # which have chosen their block, and take its shared memory
        arrangement = bank_private_arrays(function, arrangement)
    _shorten_arithmetic(function, specialization, host)
    for own_pass in own_passes:
        own_pass(function)
    mark_unrolling(function)
    if all_meet and not tallies:  # whose last barrier a warp's lanes may reach apart
        mark_whole_groups(function)
    acquires = function.uses(*ACQUIRING)  # asked before loops of compare-and-swap add their loads
    legalize(function, specialization, architecture)
    dispatched = states is not None and not states.lockstep and not function.uses("meeting_lanes")
    if dispatched:
        dispatch(function, specialization)
    lower_positions(function, specialization, arrangement)
    return Lowering(arrangement, all_meet, dispatched, acquires)


def _shape_walks(
    function: Function, specialization: Specialization, arrangement: Arrangement, has_room: bool
) -> Arrangement:
    """For loops along rows. `has_room` says whether they may take shared memory."""
    items_meet = function.uses(*MEETINGS)
    hoist_row_indices(function, specialization)
    if has_room:
        arrangement = tile_rows(function, specialization, arrangement)
    widen_walks(function, specialization)
    carry_loads(function, specialization)
    combine_stores(function, specialization, items_meet)
    return arrangement


def _shape_accesses(
    function: Function,
    specialization: Specialization,
    arrangement: Arrangement,
    architecture: int,
    tallies: list[Tally],
) -> None:
    sink_stores(function, specialization)
    delay_stores(function)
    if not arrangement.grouped:
        simplify(function)  # so that the addresses of a thread's items show what they share
        if not tallies:  # both together might not fit shared memory
            coalesce_rows(function, specialization, arrangement.threads)
        share_tables(function, arrangement.threads)
    uncontended = {tally.array for tally in tallies if not tally.is_contended}
    join_same_addresses(function, specialization, arrangement.threads, uncontended)
    sum_in_warps(function, specialization, arrangement.threads)
    sum_with_neighbours(function, specialization, arrangement.threads)
    if tallies:
        tally_in_blocks(function, tallies, arrangement.threads)
    if architecture >= FIRST_WITH_VECTOR_ATOMICS:
        join_float_adds(function, specialization)
    load_words(function, specialization)
    store_words(function, specialization)


def _shorten_arithmetic(function: Function, specialization: Specialization, host: HostValues) -> None:
    use_invariant_operands(function)
    shorten_fmod(function)
    shorten_remainders(function, specialization)
    narrow_integers(function, specialization)
    sum_bytes(function)
    add_distances(function)
    multiply_by_reciprocals(function)
    mark_unrolling(function)  # by the length of a round without its rare paths
    shorten_math(function, specialization)
    move_slow_constants_to_host(function, host)
    pair_sines(function)
