"""From a program to SPIR-V or OpenCL C, and all that a launch must know of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from numba_ka.element_types import CONVERSION_OPS
from numba_ka.errors import LaunchError
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.model import Function, Param, Value
from numba_ka.ir.ops import ATOMICS, SUBGROUP_OPS, ops_where, pointers_read
from numba_ka.ir.passes.address_spaces import separate_address_spaces
from numba_ka.ir.passes.expand import expand_where
from numba_ka.ir.passes.host_code import HostValues
from numba_ka.ir.passes.host_values import move_float64_to_host
from numba_ka.ir.passes.lower_reports import lower_reports
from numba_ka.ir.passes.partial_groups import exclude_outside_items
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.program import Program
from numba_ka.ir.reports.buffer_layout import BUFFER
from numba_ka.targets.gpu.acquire import acquire_after_atomics
from numba_ka.targets.gpu.narrow_atomics import widen_atomics
from numba_ka.targets.gpu.nvidia.llvm_workarounds import hide_deep_clamps, hide_division_chains
from numba_ka.targets.gpu.nvidia.pipeline import lower_for_warps
from numba_ka.targets.gpu.position import lower_positions
from numba_ka.targets.opencl import emitter, intel_workarounds, pocl_workarounds, tuning
from numba_ka.targets.opencl.alignments import state_alignments
from numba_ka.targets.opencl.barriers import lower_barriers, lower_subgroups
from numba_ka.targets.opencl.c.source import write_source
from numba_ka.targets.opencl.code import KernelCode
from numba_ka.targets.opencl.element_offsets import index_by_element
from numba_ka.targets.opencl.heading import Heading, symbol_for
from numba_ka.targets.opencl.legalize import (
    lacks_atomic,
    legalize_arithmetic,
    legalize_memory,
    legalize_unshared_atomics,
)
from numba_ka.targets.opencl.missed_joins import may_miss_a_join
from numba_ka.targets.opencl.module import write_module
from numba_ka.targets.opencl.optional_barriers import withhold_loop_barriers
from numba_ka.targets.opencl.profile import Profile
from numba_ka.targets.opencl.refusals import check_features, check_sizes
from numba_ka.targets.opencl.tables import move_tables_to_buffers
from numba_ka.targets.opencl.work_sizes import Blocks, Layout, WorkSizes, place_items, read_registers

_CPU_GROUP_STACK = 2**21  # a CPU runtime keeps the private memory of a whole group on one thread's stack
_NVIDIA_REGISTERS, _MOST_REGISTERS = 2**16, 255  # of a block, and of a thread
_COMMUNICATING = ops_where(lambda op: op.orders or op.atomic or (op.meets and (op.reads or op.writes)))


@dataclass
class Lowered:
    code: KernelCode  # with LLVM's text in the place of SPIR-V
    report: str


class _Plan(NamedTuple):
    layout: Layout
    barriers: str
    native_subgroups: bool
    loops_by_item: bool = False
    scalar: bool = False


def compile_program(program: Program, profile: Profile) -> KernelCode:
    code = lower(program, profile).code
    return code if profile.format == "c" else replace(code, source=emitter.binary(str(code.source)))


def lower(program: Program, profile: Profile) -> Lowered:
    uses_subgroups = program.function.uses(*SUBGROUP_OPS)
    original, program = program, replace(program, function=program.function.copy())
    function, specialization = program.function, program.specialization
    if not profile.float64:  # the host can then round a launch's numbers to a storage type too
        expand_where(
            function, specialization, lambda i: i.op in CONVERSION_OPS and i.args[0].type == "double"
        )
    host = move_float64_to_host(function)
    plan = (
        _lower_for_warps(program, profile, host) if profile.has_warps else _lower_portably(program, profile)
    )
    if plan.scalar and plan.native_subgroups:  # which are the runtime's vectors
        return lower(original, replace(profile, native_subgroups=False))
    tables = move_tables_to_buffers(function, profile)
    mixed = _chosen_with_written(function, program)
    separate_address_spaces(function)
    legalize_unshared_atomics(function)
    if profile.gpu and profile.format == "c":
        state_alignments(function, specialization)
    index_by_element(function)
    if isinstance(plan.layout, WorkSizes):
        place_items(function, specialization.groupsize, plan.layout)
    else:
        read_registers(function)
    simplify(function)
    _finish_arithmetic(function, profile, plan)
    read = {arg for instr in function.instructions() for arg in instr.args}
    function.params = [param for param in function.params if param in read]
    check_features(function, profile)
    check_sizes(function, profile)

    read_only = [param for param in _read_only(function, program) if param not in mixed]
    vectorised_by_intel = profile.runtime == "intel-cpu" and not plan.scalar
    heading = Heading(
        symbol_for(program.name),
        plan.layout.local,
        [param for param in _unaliased(function, program, read_only) if param not in mixed],
        read_only,
        plan.native_subgroups and not profile.has_warps,
        plan.scalar,
        intel_workarounds.volatile_accesses(function) if vectorised_by_intel else set(),
        specialization.options.fma,
    )
    if profile.format == "c":
        source, options = write_source(function, heading, profile, program.parameter_names)
    else:
        source, options = write_module(function, heading, profile), ()
    notes = [f"barriers: {plan.barriers}"] * (function.uses("barrier") and program.facts.uses_groups)
    notes += [f"subgroups: {'native' if plan.native_subgroups else 'emulated'}"] * uses_subgroups
    notes += ["items: one by one, since the runtime may vectorise these branches wrongly"] * plan.scalar
    notes += [f"values computed by the host: {len(host.results)}"] * bool(host.results)
    parameters = tuple(param.parameter for param in function.params)
    options += _options(profile, plan.layout)
    return Lowered(
        KernelCode(heading.symbol, parameters, host, tables, plan.layout, options, source), "\n".join(notes)
    )


def _lower_for_warps(program: Program, profile: Profile, host: HostValues) -> _Plan:
    lowering = lower_for_warps(program, profile.architecture, host, (hide_deep_clamps, hide_division_chains))
    legalize_memory(program.function)
    barriers = "dispatched" if lowering.dispatched else "as written"
    return _Plan(Blocks(lowering.arrangement), barriers, not lowering.dispatched)


def _lower_portably(program: Program, profile: Profile) -> _Plan:
    function, specialization = program.function, program.specialization
    tuning.open_up_loops(function, specialization, profile)
    exclude_outside_items(function, specialization, program.facts.uses_groups)
    lower_reports(function, program.facts)
    arrangement = tuning.arrange_threads(program, profile)
    native_subgroups = lower_subgroups(function, specialization, profile)
    expand_where(function, specialization, lambda instr: instr.op in CONVERSION_OPS)
    loops_by_item = tuning.has_loops_by_item(function)
    if profile.gpu:
        acquire_after_atomics(function, "fence")
    expand_where(function, specialization, lacks_atomic)  # its loops seldom go round, so they do not count
    widen_atomics(function, ATOMICS)
    legalize_memory(function)
    tuning.narrow(function, specialization, profile, loops_by_item)
    barriers = lower_barriers(function, specialization, profile)
    tuning.hint_unrolling(function, profile)
    if profile.runtime == "pocl":
        withhold_loop_barriers(function, len(specialization.groupsize))
    if profile.runtime == "intel-cpu":
        intel_workarounds.hide_bounds(function, specialization)
        intel_workarounds.hide_states(function)
        intel_workarounds.hide_strides(function)
        intel_workarounds.hide_counts(function)
        intel_workarounds.join_chosen_arrays(function)
    if arrangement is None:
        layout = _work_sizes(program, profile, native_subgroups)
        scalar = profile.runtime == "intel-cpu" and may_miss_a_join(function)
        return _Plan(layout, barriers, native_subgroups, loops_by_item, scalar)
    lower_positions(function, specialization, arrangement)
    return _Plan(Blocks(arrangement), barriers, native_subgroups, loops_by_item)


def _finish_arithmetic(function: Function, profile: Profile, plan: _Plan) -> None:
    """Folding would undo these steps, so they come last."""
    steer_pocl = profile.runtime == "pocl" and function.uses("barrier")
    if steer_pocl and plan.barriers != "dispatched":
        pocl_workarounds.recompute_positions(function)
    legalize_arithmetic(function, tuning.multiply_add(profile, plan.loops_by_item), profile)
    if steer_pocl:
        pocl_workarounds.pin_loads(function)
    if profile.runtime == "intel-cpu":
        intel_workarounds.hide_angles(function)
        intel_workarounds.hide_subtractions(function)
        intel_workarounds.hide_negations(function)


def _work_sizes(program: Program, profile: Profile, native_subgroups: bool) -> WorkSizes:
    private = program.facts.private_bytes
    most = (
        profile.group_items if profile.gpu else min(profile.group_items, _CPU_GROUP_STACK // (private or 1))
    )
    if not program.facts.uses_groups:
        return WorkSizes(None, False, most)
    layout = WorkSizes.of_groups(program.specialization.groupsize, profile, native_subgroups)
    if layout.most_items > most:
        need = private * layout.most_items
        raise LaunchError(
            f"it needs {need:,} bytes of private memory a group, but OpenCL device {profile.name} allows "
            f"{_CPU_GROUP_STACK:,}; choose a smaller groupsize, or make its ka.private arrays smaller",
            need=need,
            limit=_CPU_GROUP_STACK,
        )
    return layout


def _options(profile: Profile, layout: Layout) -> tuple[str, ...]:
    options = ["-cl-fp32-correctly-rounded-divide-sqrt"] * profile.exact_division
    options += ["-w"] * (profile.format == "c")  # some drivers print a count of their warnings
    registers = _NVIDIA_REGISTERS // layout.most_items
    if profile.has_warps and layout.local is None and registers < _MOST_REGISTERS:
        options.append(f"-cl-nv-maxrregcount={registers}")
    return tuple(options)


def _read_only(function: Function, program: Program) -> list[Param]:
    arrays = (param for param in function.params if param.type == "ptr" and param.parameter != BUFFER)
    return [param for param in arrays if param.parameter.path not in program.facts.written]


def _chosen_with_written(function: Function, program: Program) -> set[Value]:
    """The arrays of each access that may be to a written one or to another. They get no qualifier.

    NVIDIA's compiler may send such a load through the read-only cache, on the word of one of them.
    """
    points_to, written = PointsTo(function), program.facts.written
    choices = {points_to.of(pointer) for instr in function.instructions() for pointer in pointers_read(instr)}
    return {
        root
        for roots in choices
        if len(roots) > 1
        and any(isinstance(root, Param) and root.parameter.path in written for root in roots)
        for root in roots
    }


def _unaliased(function: Function, program: Program, read_only: list[Param]) -> list[Param]:
    """A compiler takes no-alias to mean that no other item writes to the array either."""
    if not program.specialization.disjoint:
        return []
    arrays = [param for param in function.params if param.type == "ptr" and param.parameter != BUFFER]
    return read_only if function.uses(*_COMMUNICATING) else arrays
