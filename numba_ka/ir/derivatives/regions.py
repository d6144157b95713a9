"""The shape that the reverse sweep needs: one end, and loops with one way out and a count of their rounds.

A *region* is a loop's body or the whole kernel, with each inner loop as one step. Items that leave early
never run the reverse sweep, so the blocks that lead only there belong to no region.
"""

from __future__ import annotations

from collections.abc import Iterator

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.edit import Builder, funnel, split_block
from numba_ka.ir.model import Block, Const, Function, Instr, Value, constant_of, defined_by, i64, zero
from numba_ka.ir.ops import MEETINGS
from numba_ka.ir.passes.loop_form import normalize, preheader

_MOST_SIDES = 8


class Regions:
    """Reshapes the function. A `ret` in a block with an `exit` stays where it is."""

    def __init__(self, function: Function) -> None:
        self.function, self.end = function, _join_returns(function)
        self.exits = _single_exits(function, self.end)  # by header
        self.flow = flow = ControlFlow(function)
        function.blocks = flow.order
        self.live = _leading_to(self.end, flow)
        self.loops = [loop for header, loop in flow.loops.items() if header in self.live]
        self.home = {instr: block for block in flow.order for instr in block.instrs}
        self.counters: dict[Loop, Instr] = {}  # the rounds so far
        self.counts: dict[Loop, Value] = {}  # the same, on leaving
        for loop in self.loops:
            self._count(loop)
        self._places = {instr: n for block in flow.order for n, instr in enumerate(block.instrs)}
        self._later = self._find_later()

    def exit_of(self, loop: Loop) -> Block:
        return self.exits[loop.header]

    def preheader(self, loop: Loop) -> Block:
        return preheader(loop, self.flow)

    def blocks_of(self, loop: Loop | None) -> list[Block]:
        """Without those of inner loops."""
        return [b for b in self.flow.order if b in self.live and self.flow.loop_of.get(b) is loop]

    def instructions(self, loop: Loop) -> Iterator[Instr]:
        """With those of inner loops."""
        return (instr for block in self.flow.order if block in loop.blocks for instr in block.instrs)

    def around(self, instr: Instr) -> Iterator[Loop]:
        """Its loops, from the innermost."""
        loop = self.flow.loop_of.get(self.home[instr])
        while loop is not None:
            yield loop
            loop = loop.parent

    def is_inside(self, value: Value, loop: Loop) -> bool:
        return isinstance(value, Instr) and self.home[value] in loop.blocks

    def is_wide(self, join: Block) -> bool:
        """As after many `elif`s. A phi there for something of each side would be quadratic."""
        return len(self.flow.predecessors[join]) > _MOST_SIDES

    def meets(self, loop: Loop) -> bool:
        return any(instr.op in MEETINGS for block in loop.blocks for instr in block.instrs)

    def induction(self, value: Value) -> tuple[Loop, Value, Value] | None:
        """The loop, start and step of a phi that moves by the same step in each round."""
        phi = defined_by(value, "phi")
        loop = phi and self.flow.loops.get(self.home[phi])
        if phi is None or loop not in self.counters or loop is None:
            return None
        step = loop.increment(phi)
        if step is None or self.is_inside(step, loop):
            return None
        return loop, phi.incoming(self.preheader(loop)), step

    def leads_to(self, source: Block, target: Block) -> bool:
        """Without starting another round of a loop that holds both."""
        return bool(self._later[source] >> self.flow.position[target] & 1)

    def precedes(self, one: Instr, other: Instr) -> bool:
        if self.home[one] is self.home[other]:
            return self._places[one] < self._places[other]
        return self.leads_to(self.home[one], self.home[other])

    def add(self, instr: Instr, beside: Instr) -> Instr:
        """Just before another."""
        block = self.home[instr] = self.home[beside]
        block.instrs.insert(block.instrs.index(beside), instr)
        return instr

    def _count(self, loop: Loop) -> None:
        (latch,), after = loop.latches, self.exit_of(loop)
        counter = self.add(Instr("phi", "i64", blocks=[self.preheader(loop), latch]), loop.header.instrs[0])
        counter.args = [i64(0), self.add(Instr("add", "i64", [counter, i64(1)]), latch.terminator)]
        sources = self.flow.predecessors[after]
        self.counters[loop] = counter
        self.counts[loop] = self._count_in_advance(loop) or self.add(
            Instr("phi", "i64", [counter] * len(sources), blocks=sources), after.instrs[0]
        )

    def _count_in_advance(self, loop: Loop) -> Value | None:
        """For a loop over a range. It then needs no place on the tape, and stays the same for all items."""
        branch = loop.header.terminator
        test = defined_by(branch.args[0], "icmp") if branch.args else None
        if test is None or self.flow.predecessors[self.exit_of(loop)] != [loop.header]:
            return None
        found, limit = self.induction(test.args[0]), test.args[1]
        if (
            not found
            or found[0] is not loop
            or branch.blocks[1] in loop.blocks
            or self.is_inside(limit, loop)
        ):
            return None
        _, start, step = found
        size = constant_of(step) or 0
        if limit.type != "i64" or not 0 < size * {"slt": 1, "sgt": -1}.get(test.predicate, 0) < 2**32:
            return None
        low, high = (start, limit) if size > 0 else (limit, start)
        builder = Builder([], branch.location)
        further = builder.binary(
            "udiv", builder.binary("add", builder.binary("sub", high, low), -1), abs(size)
        )
        count = builder.select(builder.compare("slt", low, high), builder.binary("add", further, 1), 0)
        for instr in builder.instrs:
            self.add(instr, self.preheader(loop).terminator)
        return count

    def _find_later(self) -> dict[Block, int]:
        """A set of bits for each block. A latch stands for its loop's exits, which follow it in time."""
        flow, later = self.flow, dict.fromkeys(self.flow.order, 0)
        onward = {b: [s for s in b.successors if flow.position[s] > flow.position[b]] for b in flow.order}
        for loop in flow.loops.values():
            onward[loop.latches[0]] += [target for _, target in loop.exits]
        changed = True
        while changed:
            changed = False
            for block in reversed(flow.order):
                bits = 1 << flow.position[block]
                for target in onward[block]:
                    bits |= later[target]
                changed |= bits != later[block]
                later[block] = bits
        return later


def _join_returns(function: Function) -> Block:
    end = Block([Instr("ret", "void")])
    for block in function.blocks:
        if block.terminator.op == "ret" and all(instr.op != "exit" for instr in block.instrs):
            block.instrs[-1] = Instr("br", "void", location=block.terminator.location, blocks=[end])
    function.blocks.append(end)
    return end


def _leading_to(end: Block, flow: ControlFlow) -> set[Block]:
    return flow.reaching([end] if end in flow.position else [])


def _single_exits(function: Function, end: Block) -> dict[Block, Block]:
    """For each header, the one block after its loop. Values leave the loop through that block's phis."""
    while True:
        flow = normalize(function)
        live = _leading_to(end, flow)
        ways = {
            header: [target for _, target in loop.exits if target in live]
            for header, loop in reversed(flow.loops.items())
            if header in live
        }
        apart = next((t for t in ways.values() if len(t) > 1 and not _only_join(t, flow)), None)
        if apart is None:
            return {header: _merged(targets, flow) for header, targets in ways.items()}
        if joint := _joint(apart):
            funnel(function, apart, joint)
        else:
            _dispatch_after_joining(function, apart)


def _joint(blocks: list[Block]) -> Block | None:
    """The block that they all jump to at once."""
    targets = {
        tuple(block.successors) if len(block.instrs) == len(block.phis) + 1 else () for block in blocks
    }
    return blocks[0].successors[0] if len(targets) == 1 and len(targets.pop()) == 1 else None


def _only_join(blocks: list[Block], flow: ControlFlow) -> bool:
    joint = _joint(blocks)
    return joint is not None and len(flow.predecessors[joint]) == len(blocks)


def _dispatch_after_joining(function: Function, ways: list[Block]) -> None:
    rests = [split_block(function, way, len(way.phis)) for way in ways]
    joint, moved = Block(), dict[Value, Value]()
    builder = Builder(joint.instrs, ways[0].terminator.location)
    for way in ways:
        way.terminator.blocks = [joint]
        for phi in way.phis:
            moved[phi] = builder.phi({b: phi.args[0] if b is way else zero(phi.type) for b in ways})
    taken = builder.phi({way: Const("i32", number) for number, way in enumerate(ways)})
    function.blocks.append(joint)
    for number, rest in enumerate(rests[:-1]):
        function.blocks.append(others := Block())
        builder.branch(builder.compare("eq", taken, number), rest, others)
        builder = Builder(others.instrs, builder.location)
    builder.jump(rests[-1])
    function.replace(moved)


def _merged(ways: list[Block], flow: ControlFlow) -> Block:
    """Drops the blocks that stand on the edges of one exit."""
    if len(ways) == 1:
        return ways[0]
    joint = ways[0].successors[0]
    for way in ways:
        (source,), closing = flow.predecessors[way], {phi: phi.args[0] for phi in way.phis}
        source.terminator.blocks = [joint if block is way else block for block in source.successors]
        for phi in joint.phis:
            position = phi.blocks.index(way)
            value = phi.args[position]
            phi.blocks[position] = source
            phi.args[position] = closing.get(value, value) if isinstance(value, Instr) else value
    return joint
