"""Gives a kernel's barriers and subgroup operations a form that OpenCL defines and the runtime gets right."""

from __future__ import annotations

from typing import Literal

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.expansions.subgroups import local_index
from numba_ka.ir.model import Function, Instr, Value
from numba_ka.ir.ops import SUBGROUP_OPS
from numba_ka.ir.passes.convergence import dispatch_states, predicate_states, states_of
from numba_ka.ir.passes.emulate_subgroups import emulate_subgroups, lane_bit
from numba_ka.ir.passes.state_machine import StateMachine
from numba_ka.specialization import Specialization
from numba_ka.targets.opencl.legalize import word_for
from numba_ka.targets.opencl.ops import NATIVE_SHUFFLE, NATIVE_SUBGROUP_BARRIER
from numba_ka.targets.opencl.optional_barriers import (
    is_barrier,
    parts_after_optional_barrier,
)
from numba_ka.targets.opencl.profile import SUBGROUP_SIZE, Profile

Form = Literal["as written", "predicated", "dispatched"]

_MOST_FORKS = {"pocl": 0, "intel-cpu": 6}
_MOST_POCL_LOOPS = 4
_LARGEST_INTEL_NEST = 256  # forks times states


@ir_pass
def lower_subgroups(function: Function, specialization: Specialization, profile: Profile) -> bool:
    """Whether the kernel now uses the device's own subgroups."""
    if not function.uses(*SUBGROUP_OPS):
        return False
    if profile.native_subgroups and _suits_native_subgroups(function, specialization):
        _use_native_subgroups(function, specialization)
        return True
    emulate_subgroups(function, specialization)
    return False


def _suits_native_subgroups(function: Function, specialization: Specialization) -> bool:
    """Only the shuffle is defined with lanes missing, and nothing keeps lanes together across a dispatch."""
    if function.uses("barrier") and not states_of(_only(function, "barrier"), specialization).lockstep:
        return False
    if not function.uses("ballot", "subgroup_barrier"):
        return True
    return not states_of(_only(function, "ballot", "subgroup_barrier"), specialization).early_exit


def _only(function: Function, *ops: str) -> Function:
    """A copy in which these operations, and no others, come with a barrier."""
    function = function.copy()

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op in ops:
            builder.emit("barrier", "void")
        return instr.copy() if instr.op in ("barrier", "subgroup_barrier") else None

    rewrite(function, expand)
    return function


def _use_native_subgroups(function: Function, specialization: Specialization) -> None:
    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op == "shuffle":
            word = builder.reinterpret(instr.args[0], word_for(instr.type))
            lane = builder.resize(builder.binary("and", instr.args[1], SUBGROUP_SIZE - 1), "i32")
            return builder.reinterpret(builder.emit(NATIVE_SHUFFLE, word.type, word, lane), instr.type)
        if instr.op == "ballot":
            bit = lane_bit(builder, instr.args[0], local_index(builder, specialization, "i64"), SUBGROUP_SIZE)
            return builder.resize(builder.emit("subgroup_reduce", "i32", bit, attr="add"), "i64", "zext")
        if instr.op == "subgroup_barrier":
            return builder.emit(NATIVE_SUBGROUP_BARRIER, "void")
        return None

    rewrite(function, expand)


@ir_pass
def lower_barriers(function: Function, specialization: Specialization, profile: Profile) -> Form:
    if not any(map(is_barrier, function.instructions())):
        return "as written"
    machine = states_of(function, specialization)
    form = _choose_form(function, machine, profile)
    if form == "as written":
        for instr in filter(is_barrier, function.instructions()):
            instr.op = "barrier"
    else:
        weave = predicate_states if form == "predicated" else dispatch_states
        weave(function, machine, len(specialization.groupsize))
    return form


def _choose_form(function: Function, machine: StateMachine, profile: Profile) -> Form:
    if not machine.lockstep or _defeats_the_runtime(machine, profile):
        return "dispatched"
    if machine.early_exit or (profile.runtime == "pocl" and parts_after_optional_barrier(function)):
        return "predicated"
    return "as written"


def _defeats_the_runtime(machine: StateMachine, profile: Profile) -> bool:
    """CPU runtimes restructure a kernel around its barriers. One barrier in one loop gives them no trouble.

    Where the way forks between barriers, PoCL may give wrong results, or copy all that follows each fork.
    Intel's compiler has crashed or stalled on large nests.
    """
    if profile.runtime == "pocl" and _uniform_inner_loops(machine) > _MOST_POCL_LOOPS:
        return True
    forks = sum(len(state.successors) > 1 for state in machine.states)
    if profile.runtime == "intel-cpu" and forks * len(machine.states) > _LARGEST_INTEL_NEST:
        return True
    return forks > _MOST_FORKS.get(profile.runtime, forks)


def _uniform_inner_loops(machine: StateMachine) -> int:
    """PoCL puts barriers of its own into these, so that each doubles the code that follows it."""
    count = 0
    for state in machine.states:
        flow = ControlFlow(state.function)
        if flow.loops:
            count += len(flow.loops) - len(Uniformity(state.function, flow).divergence.loops)
    return count
