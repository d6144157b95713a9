"""From a program to a SPIR-V module, and all that a launch must know of it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from numba_ka.errors import CompileError, LaunchError
from numba_ka.ir.model import Function, Instr, Param, byte_size
from numba_ka.ir.ops import ATOMICS, SUBGROUP_OPS, ops_where
from numba_ka.ir.passes.address_spaces import separate_address_spaces
from numba_ka.ir.passes.expand import expand_where
from numba_ka.ir.passes.host_values import move_float64_to_host
from numba_ka.ir.passes.lower_reports import lower_reports
from numba_ka.ir.passes.partial_groups import exclude_outside_items
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.program import Program
from numba_ka.source import Location
from numba_ka.targets.gpu.narrow_atomics import widen_atomics
from numba_ka.targets.opencl import emitter, intel_workarounds, pocl_workarounds, tuning
from numba_ka.targets.opencl.barriers import lower_barriers, lower_subgroups
from numba_ka.targets.opencl.element_offsets import index_by_element
from numba_ka.targets.opencl.legalize import lacks_atomic, legalize_arithmetic, legalize_memory
from numba_ka.targets.opencl.module import symbol_for, write_module
from numba_ka.targets.opencl.optional_barriers import withhold_loop_barriers
from numba_ka.targets.opencl.profile import Profile
from numba_ka.targets.opencl.spirv_code import SpirvCode
from numba_ka.targets.opencl.work_sizes import WorkSizes, place_items

_CPU_GROUP_STACK = 2**21  # a CPU runtime keeps the private memory of a whole group on one thread's stack
_COMMUNICATING = ops_where(lambda op: op.orders or op.atomic or (op.meets and (op.reads or op.writes)))


@dataclass
class Lowered:
    llvm: str
    report: str
    code: SpirvCode  # as yet without its SPIR-V


def compile_program(program: Program, profile: Profile) -> SpirvCode:
    lowered = lower(program, profile)
    return replace(lowered.code, spirv=emitter.binary(lowered.llvm))


def lower(program: Program, profile: Profile) -> Lowered:
    function, specialization, facts = program.function.copy(), program.specialization, program.facts
    host = move_float64_to_host(function)
    tuning.open_up_loops(function, specialization, profile)
    exclude_outside_items(function, specialization, facts.uses_groups)
    lower_reports(function, facts)
    native_subgroups = lower_subgroups(function, specialization, profile)
    expand_where(function, specialization, lambda instr: instr.op in ("from_half", "to_half"))
    loops_by_item = tuning.has_loops_by_item(function)
    expand_where(function, specialization, lacks_atomic)  # its loops seldom go round, so they do not count
    widen_atomics(function, ATOMICS)
    legalize_memory(function)
    tuning.narrow(function, specialization, profile, loops_by_item)
    form = lower_barriers(function, specialization, profile)
    if profile.runtime == "pocl":
        withhold_loop_barriers(function, len(specialization.groupsize))
    if profile.runtime == "intel-cpu":
        intel_workarounds.hide_states(function)
        intel_workarounds.hide_strides(function)
    separate_address_spaces(function)
    index_by_element(function)
    layout = _choose_layout(program, profile, native_subgroups)
    place_items(function, specialization.groupsize, layout)
    simplify(function)
    steer_pocl = profile.runtime == "pocl" and function.uses("barrier")
    if steer_pocl and form != "dispatched":
        pocl_workarounds.recompute_positions(function)
    legalize_arithmetic(function, tuning.multiply_add(profile, loops_by_item))
    if steer_pocl:
        pocl_workarounds.pin_loads(function)
    if profile.runtime == "intel-cpu":
        intel_workarounds.hide_negations(function)
    read = {arg for instr in function.instructions() for arg in instr.args}
    function.params = [param for param in function.params if param in read]
    _check_features(function, profile)
    _check_sizes(function, profile)

    symbol = symbol_for(program.name)
    volatile = intel_workarounds.volatile_accesses(function) if profile.runtime == "intel-cpu" else set()
    unaliased, may_fuse = _unaliased(function, program), specialization.options.fma
    text = write_module(function, symbol, layout.local, unaliased, native_subgroups, volatile, may_fuse)
    notes = [f"barriers: {form}"] * function.uses("barrier")
    if program.function.uses(*SUBGROUP_OPS):
        notes.append(f"subgroups: {'native' if native_subgroups else 'emulated'}")
    if host.results:
        notes.append(f"float64 expressions computed by the host: {len(host.results)}")
    parameters = tuple(param.parameter for param in function.params)
    return Lowered(text, "\n".join(notes), SpirvCode(symbol, parameters, host, layout))


def _choose_layout(program: Program, profile: Profile, native_subgroups: bool) -> WorkSizes:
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


def _unaliased(function: Function, program: Program) -> list[Param]:
    """A compiler takes no-alias to mean that no other item writes to the array either."""
    if not program.specialization.disjoint:
        return []
    changing = program.facts.written if function.uses(*_COMMUNICATING) else ()
    arrays = [param for param in function.params if param.type == "ptr" and param.parameter.path[0] >= 0]
    return [param for param in arrays if param.parameter.path not in changing]


def _first_place(instrs: list[Instr]) -> Location:
    return next((instr.location for instr in instrs if instr.location), ())


def _check_features(function: Function, profile: Profile) -> None:
    def having(*types: str) -> list[Instr]:
        return [i for i in function.instructions() if any(v.type in types for v in (i, *i.args))]

    if not profile.float64 and (needy := having("double")):
        raise CompileError(
            f"This line computes in float64, which OpenCL device {profile.name} lacks. Use float32 arrays, "
            "and cast what varies by item before it meets a Python float, as in `np.float32(i) / n`.",
            location=_first_place(needy),
        )
    if not profile.atomics64 and (needy := [i for i in having("i64") if i.op in ATOMICS]):
        raise CompileError(
            f"This line needs 64-bit atomics, which OpenCL device {profile.name} lacks. Use a 32-bit array.",
            location=_first_place(needy),
        )


def _check_sizes(function: Function, profile: Profile) -> None:
    parameters = sum(16 if param.type == "ptr" else byte_size(param.type) for param in function.params)
    shared, constant = (
        sum(buffer.size + -buffer.size % buffer.alignment for buffer in function.buffers(space))
        for space in ("shared", "constant")
    )
    for what, need, limit, remedy in (
        ("arguments", parameters, profile.parameter_bytes, "pass fewer, or gather numbers into an array"),
        ("shared memory", shared, profile.shared_bytes, "make its ka.shared arrays or its groups smaller"),
        ("constant tables", constant, profile.constant_bytes, "pass the tables as arguments"),
    ):
        if need > limit:
            raise LaunchError(
                f"it needs {need:,} bytes for {what}, but OpenCL device {profile.name} allows {limit:,}; "
                + remedy,
                need=need,
                limit=limit,
            )
