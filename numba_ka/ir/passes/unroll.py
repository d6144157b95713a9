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
from numba_ka.ir.model import Block, Const, Function, Instr, Param, Value, i64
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
    function: Function,
    budget: int,
    extra: int = 0,
    favours: Callable[[Loop], bool] = holds_barrier,
    weigh: Callable[[Instr], int] = lambda instr: 1,
) -> None:
    """Inner loops go first. The function grows by at most `budget` instructions.

    With `extra`, the loops that pass `favours` have that budget to themselves.
    """
    budgets = [budget, extra]
    while True:
        flow = normalize(function)
        touched: set[Block] = set()
        for loop in reversed(flow.loops.values()):
            kind = int(extra > 0 and favours(loop))
            if touched.isdisjoint(loop.blocks) and (sizes := _round_sizes(loop, flow, budgets[kind], weigh)):
                _write_out(function, loop, flow, len(sizes))
                touched |= loop.blocks
                budgets[kind] -= sum(sizes)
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
    header, entry, test = loop.header, preheader(loop, flow), loop.test
    if test is None or test.predicate != "slt":
        return 0
    index, limit = test.args
    step = loop.increment(index)
    if not (isinstance(index, Instr) and isinstance(step, Const) and step.value > 0):
        return 0
    distance = ranges.of(limit, header)[1] - ranges.of(index.incoming(entry), entry)[0]
    return int(-(-distance // step.value)) + 1


def _round_sizes(
    loop: Loop, flow: ControlFlow, budget: int, weigh: Callable[[Instr], int]
) -> list[int] | None:
    """One for each time that the header can run, found by running the constants through the loop."""
    (latch,), phis = loop.latches, loop.header.phis
    blocks = sorted(loop.blocks, key=flow.position.__getitem__)
    # Rounds that may never run are not worth their full length in code.
    weights = {i: size_of(i) if len(loop.exits) > 1 else weigh(i) for block in blocks for i in block.instrs}
    known: dict[Value, Value] = {phi: phi.incoming(preheader(loop, flow)) for phi in phis}
    sizes: list[int] = []
    while len(sizes) < _MOST_ROUNDS:
        known = {phi: value for phi, value in known.items() if isinstance(value, Const)}
        sources, vanishing = _follow_constants(blocks, flow, known)
        repeats = loop.header in sources
        sizes.append(sum(weight for i, weight in weights.items() if not (i in vanishing and repeats)))
        if sum(sizes) > budget:
            return None
        if not repeats:
            return sizes
        known = {phi: known.get(phi.incoming(latch), phi.incoming(latch)) for phi in phis}
    return None


def _follow_constants(
    blocks: list[Block], flow: ControlFlow, known: dict[Value, Value]
) -> tuple[dict[Block, list[Block]], set[Instr]]:
    """Runs one round, and adds to `known`. Gives the ways into each block, and what constant branches spare.

    Those branches are how `np.ndindex` carries from one axis to the next.
    """
    sources: dict[Block, list[Block]] = {}
    vanishing: set[Instr] = set()
    for block in blocks:
        if block is not blocks[0] and block not in sources:
            vanishing.update(block.instrs)
            continue
        for instr in block.instrs:
            args, result = [known.get(arg, arg) for arg in instr.args], None
            if instr.op == "phi" and block not in flow.loops and len(sources[block]) == 1:
                result = args[instr.blocks.index(sources[block][0])]
                vanishing.add(instr)
            elif instr.op in PURE and args and isinstance(args[0], Const) + isinstance(args[-1], Const):
                result = fold(Instr(instr.op, instr.type, args, instr.attr), Builder([]))
            if isinstance(result, Const):
                known[instr] = result
        test = next((known.get(arg) for arg in block.terminator.args), None)
        for target in [block.successors[1 - test.value]] if isinstance(test, Const) else block.successors:
            sources.setdefault(target, []).append(block)
    return sources, vanishing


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
