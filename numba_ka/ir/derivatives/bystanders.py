"""Deals with items that leave before the others.

An item runs its reverse sweep when its own code ends. If others are still at their barriers by then, it
must stay with them until all can turn round, as it does on a device that wants every item at every barrier.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from numba_ka.ir.analysis.cfg import ControlFlow, reverse_postorder
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.derivatives.lanes import lanes_may_part
from numba_ka.ir.edit import Cursor, forget_predecessor, rewrite
from numba_ka.ir.expansions.combine import combine
from numba_ka.ir.model import FALSE, Block, Buffer, Function, Instr, Value, byte_size, constant_of, i64
from numba_ka.ir.ops import GROUP_OPS, MEETINGS, SUBGROUP_OPS, pointers_written
from numba_ka.ir.passes.convergence import dispatch_states, predicate_states, states_of
from numba_ka.ir.passes.emulate_subgroups import emulate_subgroups
from numba_ka.ir.passes.expand import expand_where
from numba_ka.ir.passes.running_items import lower_running
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.passes.state_machine import cut_at_barriers
from numba_ka.ir.reports.sites import Site
from numba_ka.specialization import Specialization


@ir_pass
def mark_exits(function: Function, sites: Mapping[int, Site]) -> None:
    """An `exit` marks where an item has nothing to reverse: it has failed, or has done nothing yet."""
    for block in function.blocks:
        reports = (instr for instr in block.instrs if instr.op == "report")
        if fatal := next((report for report in reports if sites[constant_of(report.args[0])].fatal), None):
            for successor in block.successors:
                forget_predecessor(successor, block)
            block.instrs[block.instrs.index(fatal) + 1 :] = _leaving(fatal)
    simplify(function)
    flow, points_to = ControlFlow(function), PointsTo(function)

    def acts(instr: Instr) -> bool:
        return instr.op in MEETINGS or any(
            points_to.spaces(p) != {"private"} for p in pointers_written(instr)
        )

    acting = [block for block in flow.order if any(map(acts, block.instrs))]
    before = flow.reaching(acting)
    after = set(reverse_postorder(None, lambda block: block.successors if block else acting))
    for block in flow.order:
        for position, target in enumerate(block.successors if block in before and block not in after else ()):
            if target not in before and all(instr.op in ("phi", "ret") for instr in target.instrs):
                forget_predecessor(target, block)
                function.blocks.append(Block(_leaving(block.terminator)))
                block.successors[position] = function.blocks[-1]
    simplify(function)


def _leaving(at: Instr) -> list[Instr]:
    return [Instr(op, "void", location=at.location) for op in ("exit", "ret")]


def leaves_early(function: Function, specialization: Specialization) -> bool:
    """Whether some items may come to the end, by no `exit`, while others have yet to meet."""
    if not function.uses(*MEETINGS):
        return False
    probe = function.copy()
    ends = (b for b in probe.blocks if b.terminator.op == "ret" and all(i.op != "exit" for i in b.instrs))
    live = ControlFlow(probe).reaching(ends)
    for block in live:
        if len(block.successors) == 2 and not live.issuperset(block.successors):
            forget_predecessor(block.successors.pop(block.successors[0] in live), block)
            block.terminator.args = []

    simplify(probe)
    if probe.uses(*SUBGROUP_OPS) and lanes_may_part(probe, specialization):
        return True
    return probe.uses(*GROUP_OPS) and cut_at_barriers(probe, specialization).early_exit


@ir_pass
def keep_items_together(function: Function, specialization: Specialization) -> None:
    """Afterwards plain barriers are the only meetings, and every item of a group reaches each."""
    _reduce_in_memory(function, specialization)
    lower_running(function, specialization)
    expand_where(
        function, specialization, lambda i: i.op in ("subgroup_reduce", "tree_reduce", "shuffle_xor")
    )
    emulate_subgroups(function, specialization)
    rewrite(function, lambda instr, _: FALSE if instr.op == "exit" else None)
    machine = states_of(function, specialization)
    (predicate_states if machine.lockstep else dispatch_states)(
        function, machine, len(specialization.groupsize)
    )


def _reduce_in_memory(function: Function, specialization: Specialization) -> None:
    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        if instr.op != "group_reduce":
            return None
        type, size = instr.type, byte_size(instr.type)
        cells = math.prod(specialization.groupsize)
        values = cursor.once((_reduce_in_memory, type), lambda _: Buffer("shared", cells * size, size))

        def place(index: Value) -> Value:
            return cursor.emit("ptradd", "ptr", values, cursor.binary("mul", index, size))

        cursor.emit("barrier", "void")
        rank, count = (cursor.emit(op, "i64") for op in ("running_rank", "running_count"))
        cursor.emit("store", "void", place(rank), instr.args[0], attr=size)
        cursor.emit("barrier", "void")
        with cursor.only_if(cursor.compare("eq", rank, 0)), cursor.counting(i64(1), count, i64(1)) as other:
            earlier, later = (
                cursor.emit("load", type, pointer, attr=size) for pointer in (values, place(other))
            )
            cursor.emit("store", "void", values, combine(cursor, instr.variant, earlier, later), attr=size)
        cursor.emit("barrier", "void")
        return cursor.emit("load", type, values, attr=size)

    rewrite(function, expand)
