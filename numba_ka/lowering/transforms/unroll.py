"""Writes out the rounds of short loops whose trip count is a constant."""

from __future__ import annotations

from numba_ka.lowering.analysis.control import ControlFlow, Loop
from numba_ka.lowering.ssa.edit import Builder
from numba_ka.lowering.ssa.model import PURE, Block, Const, Function, Instr, Value
from numba_ka.lowering.transforms.folding import fold
from numba_ka.lowering.transforms.loops import copy_loop, normalize, preheader
from numba_ka.lowering.transforms.simplify import simplify

_MOST_ROUNDS = 65  # counting the last test of the condition


def unroll_constant_loops(function: Function, budget: int) -> None:
    """Inner loops go first. The function grows by at most `budget` instructions."""
    while True:
        flow = normalize(function)
        touched: set[Block] = set()
        for loop in reversed(flow.loops.values()):
            size = sum(len(block.instrs) for block in loop.blocks)
            most = min(_MOST_ROUNDS, budget // size)
            if touched.isdisjoint(loop.blocks) and (rounds := _count_rounds(loop, flow, most)):
                _write_out(function, loop, flow, rounds)
                touched |= loop.blocks
                budget -= size * rounds
        simplify(function)
        if not touched:
            return


def _count_rounds(loop: Loop, flow: ControlFlow, most: int) -> int | None:
    """How often the header runs at most, found by running the constants through the loop."""
    (latch,) = loop.latches
    always = [block for block in flow.order if block in loop.blocks and flow.dominates(block, latch)]
    phis = loop.header.phis
    known: dict[Value, Value] = {phi: phi.incoming(preheader(loop, flow)) for phi in phis}
    for rounds in range(1, most + 1):
        known = {phi: value for phi, value in known.items() if isinstance(value, Const)}
        for block in always:
            for instr in block.instrs:
                args = [known.get(arg, arg) for arg in instr.args]
                if instr.op in PURE and args and isinstance(args[0], Const) + isinstance(args[-1], Const):
                    result = fold(Instr(instr.op, instr.type, args, instr.attr), Builder([]))
                    if isinstance(result, Const):
                        known[instr] = result
            condition = next((known.get(arg) for arg in block.terminator.args), None)
            if isinstance(condition, Const) and block.successors[1 - condition.value] not in loop.blocks:
                return rounds
        known = {phi: known.get(phi.incoming(latch), phi.incoming(latch)) for phi in phis}
    return None


def _write_out(function: Function, loop: Loop, flow: ControlFlow, rounds: int) -> None:
    """Put `rounds` copies of the body before the loop, which folding then finds unreachable."""
    header, (latch,) = loop.header, loop.latches
    phis = header.phis
    entry = preheader(loop, flow)
    for _ in range(rounds):
        blocks, values = copy_loop(function, loop, flow, {phi: phi.incoming(entry) for phi in phis})
        for phi in phis:
            position = phi.blocks.index(entry)
            phi.args[position] = values.get(phi.incoming(latch), phi.incoming(latch))
            phi.blocks[position] = blocks[latch]
        entry.terminator.blocks = [blocks[header]]
        entry = blocks[latch]
        entry.terminator.blocks = [header]
