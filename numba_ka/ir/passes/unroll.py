"""Writes out the rounds of short loops whose trip count is a constant, or has a small bound."""

from __future__ import annotations

from collections.abc import Callable, Container

from numba_ka.ir.analysis.addresses import split_offset, split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.code_size import size_of
from numba_ka.ir.analysis.interleave_groups import PIECE_BYTES
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Block, Const, Function, Instr, Param, Value, defined_by, i64
from numba_ka.ir.ops import MEETINGS, PURE
from numba_ka.ir.passes.folding import fold
from numba_ka.ir.passes.loop_form import copy_loop, normalize, preheader
from numba_ka.ir.passes.simplify import simplify, simplify_with_ranges
from numba_ka.specialization import Specialization

_MOST_ROUNDS, _MOST_BOUNDED_ROUNDS = 65, 5  # counting the last test of the condition


def holds_barrier(loop: Loop) -> bool:
    return any(instr.op == "barrier" for block in loop.blocks for instr in block.instrs)


def moves_along_row(loop: Loop, ops: Container[str]) -> bool:
    """Whether an innermost loop moves such an access so little that one could serve several rounds."""
    counters = [phi for phi in loop.header.phis if loop.increment(phi) == i64(1)]
    return not loop.children and any(
        instr.op in ops
        and any(value in counters and scale <= PIECE_BYTES for value, scale in split_offset(instr.args[0])[1])
        and isinstance(split_pointer(instr.args[0])[0], Param)
        for block in loop.blocks
        for instr in block.instrs
    )


@ir_pass
def unroll_constant_loops(
    function: Function, budget: int, extra: int = 0, favours: Callable[[Loop], bool] = holds_barrier
) -> None:
    """Inner loops go first. The function grows by at most `budget` instructions.

    With `extra`, the loops that pass `favours` have that budget to themselves.
    """
    budgets = [budget, extra]
    while True:
        flow = normalize(function)
        touched: set[Block] = set()
        for loop in reversed(flow.loops.values()):
            instrs = [instr for block in loop.blocks for instr in block.instrs]
            kind = int(extra > 0 and favours(loop))
            # Rounds that may never run are not worth their full length in code.
            size = sum(map(size_of, instrs)) if len(loop.exits) > 1 else len(instrs)
            most = min(_MOST_ROUNDS, budgets[kind] // size)
            if touched.isdisjoint(loop.blocks) and (rounds := _count_rounds(loop, flow, most)):
                _write_out(function, loop, flow, rounds)
                touched |= loop.blocks
                budgets[kind] -= size * rounds
        simplify(function)
        if not touched:
            return


@ir_pass
def unroll_bounded_loops(function: Function, specialization: Specialization, budget: int) -> None:
    """For loops like `range(local, 20, 16)`, which fill a tile with a halo in a round or two."""
    while True:
        flow = normalize(function)
        if not flow.loops:
            return
        ranges = Ranges(function, specialization, flow)
        touched: set[Block] = set()
        for loop in reversed(flow.loops.values()):
            instrs = [instr for block in loop.blocks for instr in block.instrs]
            rounds = _bound_rounds(loop, flow, ranges)
            short = 1 < rounds <= min(_MOST_BOUNDED_ROUNDS, budget // len(instrs))
            if short and touched.isdisjoint(loop.blocks) and not any(i.op in MEETINGS for i in instrs):
                _write_out(function, loop, flow, rounds)
                touched |= loop.blocks
                budget -= len(instrs) * rounds
        if not touched:
            return
        simplify_with_ranges(function, specialization)


def _bound_rounds(loop: Loop, flow: ControlFlow, ranges: Ranges) -> int:
    """How often the header of a loop that counts up runs at most, or 0."""
    header, entry = loop.header, preheader(loop, flow)
    test = next((defined_by(arg, "icmp") for arg in header.terminator.args), None)
    if test is None or test.predicate != "slt" or header.successors[1] in loop.blocks:
        return 0
    index, limit = test.args
    step = loop.increment(index)
    if not (isinstance(index, Instr) and isinstance(step, Const) and step.value > 0):
        return 0
    distance = ranges.of(limit, header)[1] - ranges.of(index.incoming(entry), entry)[0]
    return int(-(-distance // step.value)) + 1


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
