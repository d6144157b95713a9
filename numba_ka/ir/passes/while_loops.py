"""Undoes what CPython makes of a `while`, whose condition it tests before the loop and after each round."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.intervals import SWAPPED
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, forget_predecessor, rename_predecessor, split_block
from numba_ka.ir.model import FALSE, TRUE, Block, Const, Function, Instr, Slot, Value, defined_by
from numba_ka.ir.ops import MEETINGS, PURE
from numba_ka.ir.passes.folding import integer_comparison
from numba_ka.ir.passes.loop_form import normalize, preheader
from numba_ka.ir.passes.mem2reg import promote_variables
from numba_ka.ir.passes.simplify import simplify


@ir_pass
def unrotate_counted_loops(function: Function) -> None:
    """Gives `while k < n: ...; k += 1` the form of a loop over a range, on which other passes rely."""
    while True:
        flow, touched = normalize(function), set[Block]()
        for loop in reversed(flow.loops.values()):
            if touched.isdisjoint(loop.blocks) and _unrotate(function, flow, loop):
                touched |= loop.blocks
        if not touched:
            return
        simplify(function)


def _unrotate(function: Function, flow: ControlFlow, loop: Loop) -> bool:
    header, (latch,), entry = loop.header, loop.latches, preheader(loop, flow)
    bottom, *others = flow.predecessors[latch]
    branch, inside = bottom.terminator, {instr for block in loop.blocks for instr in block.instrs}
    test = defined_by(branch.args[0], "icmp") if branch.args else None
    if others or len(latch.instrs) > 1 or test is None or any(instr.op in MEETINGS for instr in inside):
        return False
    carriers: dict[Value, Instr] = {phi.incoming(latch): phi for phi in header.phis}
    counter, limit, end = carriers.get(test.args[0]), test.args[1], branch.blocks[1]
    if counter is None or (loop.increment(counter) or test) in inside or limit in inside:
        return False
    if end in loop.blocks or any(phi.args[0] in inside and phi.args[0] not in carriers for phi in end.phis):
        return False
    start, guard = counter.incoming(entry), _guard(flow, entry, test, counter.incoming(entry))
    if isinstance(start, Const) and isinstance(limit, Const):
        if not integer_comparison(test.predicate, start.type, start.value, limit.value):
            return False
    elif guard is None:
        return False
    for phi in end.phis:
        phi.args = [carriers[phi.args[0]] if phi.args[0] in inside else phi.args[0]]
    branch.args, branch.blocks = [], [latch]
    split_block(function, header, len(header.phis))
    builder, body = Builder(header.instrs, test.location), header.instrs.pop().blocks[0]
    builder.branch(builder.compare(test.predicate, counter, limit), body, end)
    rename_predecessor(end, bottom, header)
    if guard and _skips_alike(guard, entry, header, end):
        guard.terminator.args = [TRUE]
    return True


def _guard(flow: ControlFlow, entry: Block, test: Instr, start: Value) -> Block | None:
    """The block that enters the loop only if its test holds for the counter's start."""
    source, *others = flow.predecessors[entry] or [entry]
    first = defined_by((source.terminator.args or [FALSE])[0], "icmp")
    if others or first is None or source.successors[0] is not entry:
        return None
    is_same = (first.predicate, first.args) == (test.predicate, [start, test.args[1]])
    is_swapped = (first.predicate, first.args) == (SWAPPED[test.predicate], [test.args[1], start])
    return source if is_same or is_swapped else None


def _skips_alike(guard: Block, entry: Block, header: Block, end: Block) -> bool:
    """Whether a loop of no rounds leaves what the guard's other side does."""
    join = guard.successors[1]
    if len(entry.instrs) > 1 or len(end.instrs) > len(end.phis) + 1 or end.successors != [join]:
        return False
    starts: dict[Value, Value] = {phi: phi.incoming(entry) for phi in header.phis}
    results: dict[Value, Value] = {phi: starts.get(phi.args[0], phi.args[0]) for phi in end.phis}
    return all(results.get(phi.incoming(end), phi.incoming(end)) == phi.incoming(guard) for phi in join.phis)


@ir_pass
def merge_restarts(function: Function, carried: Instr) -> None:
    """Makes one loop of the two that `while c: ... continue` gives, given a phi of the inner one's header.

    `continue` goes to the first test, which so heads a loop around the one that the second test closes.
    """
    while outer := _only_restarts(normalize(function), carried):
        _rotate(function, outer)


def _only_restarts(flow: ControlFlow, carried: Instr) -> Loop | None:
    """The outer loop, if it leads straight into the inner one, and only tests whether to leave."""
    inner = next((loop for header, loop in flow.loops.items() if carried in header.phis), None)
    if inner is None or (outer := inner.parent) is None:
        return None
    path = [preheader(inner, flow)]
    while path[-1] is not outer.header and len(sources := flow.predecessors[path[-1]]) == 1:
        path += sources
    if path[-1] is not outer.header or carried.incoming(path[0]) not in outer.header.phis:
        return None
    is_straight = all(len(outer.blocks.intersection(block.successors)) == 1 for block in path)
    work = (instr for block in path for instr in block.instrs[len(block.phis) : -1])
    return outer if is_straight and all(instr.op in PURE for instr in work) else None


def _rotate(function: Function, loop: Loop) -> None:
    """The latch gets a copy of the header, whose values become variables for a while."""
    header, (latch,) = loop.header, loop.latches
    variables: dict[Value, Slot] = {instr: Slot(instr.type) for instr in header.instrs[:-1]}
    for user, home in [(instr, block) for block in function.blocks for instr in block.instrs]:
        for position, arg in enumerate(user.args):
            block = user.blocks[position] if user.op == "phi" else home
            if arg in variables and block is not header:
                user.args[position] = read = Instr("restore", arg.type, attr=variables[arg])
                block.instrs.insert(-1 if user.op == "phi" else block.instrs.index(user), read)
    header.instrs[-1:-1] = [Instr("save", "void", [value], slot) for value, slot in variables.items()]
    copies: dict[Value, Value] = {phi: phi.incoming(latch) for phi in header.phis}
    forget_predecessor(header, latch)
    builder = Builder(latch.instrs, latch.instrs.pop().location)
    for instr in header.instrs[len(header.phis) :]:
        builder.copy(instr, copies)
    for phi in (phi for target in header.successors for phi in target.phis):
        phi.args.append(copies.get(phi.incoming(header), phi.incoming(header)))
        phi.blocks.append(latch)
    promote_variables(function, set(variables.values()))
