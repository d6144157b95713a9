"""Loads before a loop the index that chooses its row, as in `table[ids[i], k]`, to show the walk."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Function, Instr
from numba_ka.ir.ops import MEETINGS, can_speculate
from numba_ka.ir.passes.loop_form import load_before, normalize
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.row_windows import loop_sources


@ir_pass
def hoist_row_indices(function: Function, specialization: Specialization) -> None:
    """Only those that the first round would load, so an item reads nothing new."""
    if not ControlFlow(function).loops:
        return
    flow, invariant = normalize(function), invariant_loads(function, specialization)
    for loop in flow.loops.values():
        if not loop.children and (loads := _row_indices(loop, flow, invariant)):
            function.replace(dict(load_before(function, flow, loop, loads, tested=True).items()))


def _row_indices(loop: Loop, flow: ControlFlow, invariant: set[Instr]) -> list[Instr]:
    header, blocks = loop.header, sorted(loop.blocks, key=flow.position.__getitem__)
    if [source for source, _ in loop.exits] != [header]:
        return []
    inside = {instr for block in blocks for instr in block.instrs}
    if not all(map(can_speculate, header.instrs[len(header.phis) : -1])) or any(
        i.op in MEETINGS for i in inside
    ):
        return []

    always = [i for block in blocks if flow.dominates(block, loop.latches[0]) for i in block.instrs]
    behind = {
        instr: {*loop_sources(instr.args[0], inside)} for instr in always if instr.op in ("load", "store")
    }
    indices = {source for found in behind.values() if not found.isdisjoint(header.phis) for source in found}
    return [load for load, found in behind.items() if load in invariant and load in indices and not found]
