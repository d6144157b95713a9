"""Turns `left[node] if below else right[node]` into one gather, from the address that each item chooses."""

from __future__ import annotations

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.data_flow import derived_from_data
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Block, Flags, Function, Param, Value
from numba_ka.ir.ops import can_speculate
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.simplify import simplify

_LONGEST_ARM = 16  # instructions


@ir_pass
def merge_chosen_loads(function: Function) -> None:
    """Only where both addresses follow the data: a contiguous load is cheaper under a mask."""
    flow = ControlFlow(function)
    if not any(_arms(block, flow) for block in flow.order):
        return
    flow = normalize(function)
    uniformity, from_data = Uniformity(function, flow), derived_from_data(function)
    replacements: dict[Value, Value] = {}
    for head in flow.order:
        if not (arms := _arms(head, flow)) or uniformity.is_uniform(condition := head.terminator.args[0]):
            continue
        loads = [next(instr for instr in arm.instrs if instr.op == "load") for arm in arms]
        addresses = [load.args[0] for load in loads]
        if loads[0].type != loads[1].type or not all(
            pointer in from_data
            and not uniformity.is_uniform(pointer)
            and isinstance(split_pointer(pointer)[0], Param)
            for pointer in addresses
        ):
            continue
        branch, builder = head.instrs.pop(), Builder(head.instrs, loads[0].location)
        for arm, load in zip(arms, loads, strict=True):
            place = arm.instrs.index(load)
            for instr in arm.instrs[:place]:
                instr.flags &= ~Flags.NO_WRAP  # which the branch may have vouched for
            head.instrs += arm.instrs[:place]
            del arm.instrs[:place]
        alignment = min(load.alignment for load in loads)
        merged = builder.emit("load", loads[0].type, builder.select(condition, *addresses), attr=alignment)
        replacements.update(dict.fromkeys(loads, merged))
        head.instrs.append(branch)
    function.replace(replacements)
    simplify(function)


def _arms(head: Block, flow: ControlFlow) -> list[Block]:
    """The two sides of a branch, if each is short, and does nothing but arithmetic and one load."""

    def fits(arm: Block) -> bool:
        others = [instr.op for instr in arm.instrs[:-1] if not can_speculate(instr)]
        return others == ["load"] and len(arm.instrs) <= _LONGEST_ARM and flow.predecessors[arm] == [head]

    arms = head.successors
    return (
        arms if len(arms) == 2 and arms[0].successors == arms[1].successors and all(map(fits, arms)) else []
    )
