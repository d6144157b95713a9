"""Turns `save` and `restore`, whose slots stand for variables, back into SSA values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from functools import cache

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Block, Function, Instr, Slot, Value, zero
from numba_ka.ir.passes.simplify import simplify


@ir_pass
def promote_variables(function: Function, only: Container[Slot] | None = None) -> None:
    """A variable that nothing has saved reads as zero."""

    def accesses(instr: Instr, op: str) -> bool:
        return instr.op == op and (only is None or instr.slot in only)

    flow = ControlFlow(function)
    function.blocks = flow.order
    at_end: dict[tuple[Block, Slot], Value] = {}
    at_start: dict[tuple[Block, Slot], Value] = {}
    replacements: dict[Value, Value] = {}
    incoming: list[tuple[Instr, Block]] = []
    unfilled: list[tuple[Instr, Slot]] = []
    for block in flow.order:
        for instr in block.instrs:
            if accesses(instr, "save"):
                at_end[block, instr.slot] = instr.args[0]
            elif accesses(instr, "restore") and (block, instr.slot) in at_end:
                replacements[instr] = at_end[block, instr.slot]
            elif accesses(instr, "restore"):
                incoming.append((instr, block))
        block.instrs = [instr for instr in block.instrs if not accesses(instr, "save")]

    saving: dict[Slot, list[Block]] = defaultdict(list)
    for block, variable in at_end:
        saving[variable].append(block)
    joins = cache(lambda variable: flow.meeting_places(saving[variable]))

    def on_entry(block: Block, variable: Slot, type: str) -> Value:
        while block not in joins(variable):
            if block not in flow.idom:
                return zero(type)
            block = flow.idom[block]
            if (block, variable) in at_end:
                return at_end[block, variable]
        if (block, variable) not in at_start:
            phi = at_start[block, variable] = Instr("phi", type, blocks=flow.predecessors[block])
            block.instrs.insert(0, phi)
            unfilled.append((phi, variable))
        return at_start[block, variable]

    for instr, block in incoming:
        replacements[instr] = on_entry(block, instr.slot, instr.type)
    while unfilled:
        phi, variable = unfilled.pop()
        phi.args = [at_end.get((b, variable)) or on_entry(b, variable, phi.type) for b in phi.blocks]
    function.replace(replacements)
    simplify(function)
