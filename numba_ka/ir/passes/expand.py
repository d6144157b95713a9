"""Replaces the ops that a target lacks by their expansions, and names any that has none."""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.errors import CompileError
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, rewrite
from numba_ka.ir.model import Function, Instr, Value, i64
from numba_ka.ir.ops import CHECKS, OPS
from numba_ka.specialization import Specialization


@ir_pass
def expand_primitives(function: Function, specialization: Specialization) -> None:
    """Afterwards the only primitives are those that the target's traits list or ask for."""
    traits = specialization.traits
    implemented = {*traits.primitives, *(CHECKS if traits.checked else ())}
    implemented.update(("group_reduce", "subgroup_reduce") * traits.native_reductions)
    implemented.update(("meeting_lanes",) * traits.lane_masks)
    expand_where(
        function, specialization, lambda i: OPS[i.op].owner == "primitive" and i.op not in implemented
    )


@ir_pass
def mark_whole_groups(function: Function) -> None:
    """For a function in which every item of a group reaches every barrier, together with the others."""
    for instr in function.instructions():
        if instr.op == "barrier":
            instr.attr = "aligned"
        elif instr.op == "group_reduce":
            instr.op = "whole_group_reduce"


@ir_pass
def expand_where(function: Function, specialization: Specialization, lacks: Callable[[Instr], bool]) -> None:
    """For a target that has an op only in some variants, types or address spaces."""
    several: dict[Value, list[Value]] = {}

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        if instr.op == "result" and instr.args[0] in several:
            return several[instr.args[0]][instr.number]
        if not lacks(instr):
            return None
        op = OPS[instr.op]
        if op.expand is None:
            raise CompileError(
                f"This line needs the operation `{op.name}`, which the back end neither has nor can emulate. "
                "Write it another way, or choose another back end.",
                location=instr.location,
            )
        result = op.expand(instr, cursor, specialization)
        if isinstance(result, Value):
            return result
        several[instr] = list(result or ())
        return i64(0)  # only drops the instruction

    for _ in OPS:  # an expansion may use other ops that the target lacks
        if not any(map(lacks, function.instructions())):
            return
        rewrite(function, expand)
    raise AssertionError(f"the expansion of {next(filter(lacks, function.instructions()))} does not end")
