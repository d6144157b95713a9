"""Writes out the rounds of short loops whose trip count is a constant."""

from __future__ import annotations

from numba_ka.lowering.analysis.control import ControlFlow, Loop
from numba_ka.lowering.ssa.edit import Builder
from numba_ka.lowering.ssa.model import PURE, Block, Const, Function, Instr, Value
from numba_ka.lowering.transforms.folding import fold
from numba_ka.lowering.transforms.loops import normalize
from numba_ka.lowering.transforms.simplify import simplify

_MOST_ROUNDS = 33  # counting the last test of the condition
_LARGEST_LOOP = 800  # instructions, once written out


def unroll_constant_loops(function: Function, budget: int) -> None:
    """Inner loops go first. The function grows by at most `budget` instructions."""
    while True:
        flow = normalize(function)
        touched: set[Block] = set()
        for loop in reversed(flow.loops.values()):
            size = sum(len(block.instrs) for block in loop.blocks)
            most = min(_MOST_ROUNDS, min(budget, _LARGEST_LOOP) // size)
            if touched.isdisjoint(loop.blocks) and (rounds := _count_rounds(loop, flow, most)):
                _write_out(function, loop, flow, rounds)
                touched |= loop.blocks
                budget -= size * rounds
        simplify(function)
        if not touched:
            return


def _preheader(loop: Loop, flow: ControlFlow) -> Block:
    return next(block for block in flow.predecessors[loop.header] if block not in loop.blocks)


def _count_rounds(loop: Loop, flow: ControlFlow, most: int) -> int | None:
    """How often the header runs at most, found by running the constants through the loop."""
    (latch,) = loop.latches
    always = [block for block in flow.order if block in loop.blocks and flow.dominates(block, latch)]
    phis = loop.header.phis
    known: dict[Value, Value] = {phi: phi.incoming(_preheader(loop, flow)) for phi in phis}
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
    body = [block for block in flow.order if block in loop.blocks]
    phis = header.phis
    entry = _preheader(loop, flow)
    for _ in range(rounds):
        blocks = {block: Block() for block in body}
        values: dict[Value, Value] = {phi: phi.incoming(entry) for phi in phis}
        for block, twin in blocks.items():
            originals = block.instrs[len(phis) if block is header else 0 :]
            twin.instrs = [instr.copy() for instr in originals]
            values.update(zip(originals, twin.instrs, strict=True))
        for twin in blocks.values():
            for instr in twin.instrs:
                instr.args = [values.get(arg, arg) for arg in instr.args]
                instr.blocks = [blocks.get(block, block) for block in instr.blocks]
        for source, target in loop.exits:
            for phi in target.phis:
                phi.args.append(values.get(phi.incoming(source), phi.incoming(source)))
                phi.blocks.append(blocks[source])
        for phi in phis:
            position = phi.blocks.index(entry)
            phi.args[position] = values.get(phi.incoming(latch), phi.incoming(latch))
            phi.blocks[position] = blocks[latch]
        entry.terminator.blocks = [blocks[header]]
        entry = blocks[latch]
        entry.terminator.blocks = [header]
        function.blocks += blocks.values()
