"""Runs a function's control flow on all lanes at once.

Blocks are written in topological order, nested as their dominator tree, each behind a test that skips it when
no lane is there. A uniform branch stays a branch. A divergent one splits the mask, and where its sides meet,
masks are joined and phis blended. A mask of None means that every lane is active.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.model import FLOATS, Block, Instr, Value
from numba_ka.ir.ops import ACCESSES, PURE
from numba_ka.ir.passes.loop_form import preheader
from numba_ka.targets.cpu.codegen.emit.polling import Toll, pay
from numba_ka.targets.cpu.codegen.emit.text import Reg, Variable, constant, zero
from numba_ka.targets.cpu.codegen.lanes.loop_nest import Level, Node, has_free_rounds
from numba_ka.targets.cpu.codegen.lanes.values import Values

Edge = tuple[Block, Reg | None, Reg | None]  # a successor, the test for any lane going there, and those lanes
Writing = Iterator["Writing"]  # yields each nested part, and goes on when that is written

_FEW_RESULTS = 2  # of a loop: to blend them each round costs less than to guess when a lane leaves
_LONGEST_COPIED = 150  # instructions
_DELAY_LINE = 3  # variables, as in `a, b, c, d = new, a, b, c`
_DEEP = 8  # branches
_TIGHT = 24  # instructions
_COPY_BUDGET = 400  # instructions, for unmasked copies of what guards protect


@dataclass
class _Carrier:
    """A phi on its way along an edge."""

    scalars: list[Variable]
    holds: Variable | None
    vector: Variable | None


@dataclass
class _Arrivals:
    """What the edges into a block have brought so far."""

    mask: Variable | None  # None if the mask will be that of the block's dominator
    reached: Variable | None
    blends: bool  # lanes arrive by several edges, or in several iterations
    phis: dict[Instr, _Carrier] = field(default_factory=dict)
    empty: bool = True  # no edge has been written yet


class Policy(NamedTuple):
    """Choices that change only speed."""

    is_short_arm: Callable[[Value, Block], bool]
    copies_outside_loops: bool


def _complete(writing: Writing) -> None:
    """With a stack of its own, since each `elif` or early `return` nests one level deeper."""
    stack = [writing]
    while stack:
        if (nested := next(stack[-1], None)) is None:
            stack.pop()
        else:
            stack.append(nested)


class Masking:
    def __init__(
        self,
        values: Values,
        flow: ControlFlow,
        emit: Callable[[Instr, Reg | None], None],
        policy: Policy,
        tolls: Mapping[Loop, Toll],
    ) -> None:
        self.policy, self.tolls, self.copies_left = policy, tolls, _COPY_BUDGET
        self.values, self.code, self.flow, self.emit = values, values.code, flow, emit
        self.divergence = values.shapes.divergence
        self.arrivals: dict[Block, _Arrivals] = {}
        self.depths: dict[Block, int] = {}  # in a chain of divergent branches
        self.loop_heads: dict[Block, str] = {}
        self.while_full: Block | None = None  # the header of a loop whose unmasked copy is being written
        self.all_left = self.code.variable("i1")  # that copy, together

    def run(self, mask: Reg | None) -> None:
        level = Level(self.flow, None)
        _complete(self._node(level, level.entry, mask))

    def _node(self, level: Level, first: Node, mask: Reg | None) -> Writing:
        """Write a node and all that it dominates. A last child that always runs continues the loop."""
        node: Node | None = first
        while node is not None:
            children = level.children[node]
            merges = [
                child for child in children if isinstance(node, Loop) or len(level.predecessors[child]) > 1
            ]
            for child in merges:
                assert isinstance(child, Block)  # a loop has one preheader
                self._expect(level, node, child)
            edges = {}
            if isinstance(node, Loop):
                yield self._loop(node, mask)
            elif mask is None and self._usually_agrees(node):
                children = merges
                self._guard(level, node)
            else:
                self._instructions(node, mask)
                edges = self._branch(node, self._edges(node, mask))
            node = None
            for child in children:
                block = child.header if isinstance(child, Loop) else child
                test, child_mask = self._arrive(block, mask) if child in merges else edges[block]
                if test is None and child is children[-1]:
                    node, mask = child, child_mask
                    self._enter(child, child in merges)
                    break
                with self.code.when(test):
                    self._enter(child, child in merges)
                    yield self._node(level, child, child_mask)

    def _usually_agrees(self, block: Block) -> bool:
        """Whether a block ends in a guard such as `i < n`, whose arms are worth writing twice."""
        if block not in self.divergence.branches or block is self.while_full:
            return False
        pattern, loop = self.values.shapes.of(block.terminator.args[0]), self.flow.loop_of.get(block)
        if pattern is None or not pattern.guess or not pattern.flat or any(pattern.parts):
            return False
        if not (
            self.policy.copies_outside_loops if loop is None else loop.blocks.issuperset(block.successors)
        ):
            return False
        arms = [arm for arm in block.successors if self.flow.predecessors[arm] == [block]]
        inside = [b for b in self.flow.order if any(self.flow.dominates(arm, b) for arm in arms)]
        size = sum(len(b.instrs) for b in inside)
        if size > self.copies_left or not any(instr.op in ACCESSES for b in inside for instr in b.instrs):
            return False
        self.copies_left -= size
        return True

    def _guard(self, level: Level, block: Block) -> None:
        """Where a scalar test shows that all lanes agree, the arms run without a mask."""
        code = self.code
        self._instructions(block, None)
        (condition,), holds = self.values.scalars(block.terminator.args[0])

        def write(edges: Iterable[Edge]) -> None:
            outside = dict(self.arrivals)
            for arm, (test, lanes) in self._branch(block, edges).items():
                with code.when(test):
                    self._enter(arm, merged=False)
                    _complete(self._node(level, arm, lanes))  # the budget for copies bounds this depth
            self.arrivals = outside

        def masked() -> None:
            with self.values.context.remarks.silence():
                write(self._edges(block, None))

        first, second = block.successors
        code.either(
            holds, lambda: write([(first, condition, None), (second, code.negate(condition), None)]), masked
        )

    def _enter(self, node: Node, merged: bool) -> None:
        if isinstance(node, Loop):
            return
        if not merged and node.phis:
            self.arrivals[node] = _Arrivals(None, None, False, self._carriers(node))
            self._carry(self.flow.predecessors[node][0], node, None)
        if node.phis:
            self._read_phis(node)

    def _expect(self, level: Level, parent: Node, child: Block) -> None:
        between = level.between(parent, child)
        certain = all(n is child or n in between for node in between for n in level.successors(node))
        divergent = any(node in self.divergence.branches or node in self.divergence.loops for node in between)
        blends, code = child in self.divergence.joins, self.code
        mask = code.initialised(zero("i1", self.values.lanes)) if divergent and not certain else None
        reached = None if certain or (blends and mask) else code.initialised(zero("i1"))
        self.arrivals[child] = _Arrivals(mask, reached, blends, self._carriers(child))

    def _arrive(self, block: Block, parent_mask: Reg | None) -> tuple[Reg | None, Reg | None]:
        arrivals, code = self.arrivals[block], self.code
        mask = code.get(arrivals.mask) if arrivals.mask else parent_mask
        if arrivals.reached:
            return code.get(arrivals.reached), mask
        return code.any(mask) if arrivals.mask and mask else None, mask

    def _instructions(self, block: Block, mask: Reg | None) -> None:
        for instr in block.instrs[len(block.phis) :]:
            self.emit(instr, mask)

    def _branch(self, block: Block, edges: Iterable[Edge]) -> dict[Block, tuple[Reg | None, Reg | None]]:
        """Leave a block. Gives the test and mask of each successor that only this block leads to."""
        code = self.code
        direct = {}
        for target, test, lanes in edges:
            if target not in self.arrivals:
                direct[target] = test, lanes
                continue
            with code.when(test):
                self._depart(block, target, lanes)
        return direct

    def _edges(self, block: Block, mask: Reg | None) -> Iterator[Edge]:
        code = self.code
        if len(block.successors) < 2:
            yield from ((target, None, mask) for target in block.successors)
            return
        if block is self.while_full:
            (condition,), holds = self.values.scalars(block.terminator.args[0])
            for target, taken in zip(block.successors, (condition, code.negate(condition)), strict=True):
                if target not in self.flow.loops[block].blocks:
                    code.set(self.all_left, code.both(holds, taken) or taken)
                yield target, code.both(holds, taken), None
            return
        if block not in self.divergence.branches:
            condition = self.values.scalar(block.terminator.args[0])
            yield block.successors[0], condition, mask
            yield block.successors[1], code.negate(condition), mask
            return
        condition, loop = self.values.vector(block.terminator.args[0]), self.flow.loop_of.get(block)
        sides = [code.both(side, mask) or side for side in (condition, code.negate(condition))]
        self.depths.update(dict.fromkeys(block.successors, depth := self.depths.get(block, 0) + 1))
        if mask and depth > _DEEP:
            sides[1] = code.binary("xor", sides[0], mask)  # LLVM is quadratic in a chain of `and`
        for target, lanes, others in zip(block.successors, sides, sides[::-1], strict=True):
            test: Reg | None = code.any(lanes)
            if loop is not None and target not in loop.blocks:
                arrivals = self.arrivals[target]
                if arrivals.blends and not arrivals.reached and len(target.phis) <= _FEW_RESULTS:
                    test = None
                elif self.values.context.machine.avx512:
                    # Most rounds lose no lane. Asking the lanes that stay spares a second comparison.
                    before = mask or constant("i1", 1, lanes.lanes)
                    test = code.compare("ne", code.bits(others), code.bits(before))
            elif self.arrivals[target].blends if target in self.arrivals else self._is_cheap(block, target):
                test = None
            yield target, test, lanes

    def _is_cheap(self, block: Block, arm: Block) -> bool:
        """A test that follows the data is hard to predict, so a short arm is cheaper run than skipped."""
        join = self.arrivals.get(arm.successors[0]) if len(arm.successors) == 1 else None
        return bool(join and join.blends and self.policy.is_short_arm(block.terminator.args[0], arm))

    def _depart(self, source: Block, target: Block, mask: Reg | None) -> None:
        arrivals, code = self.arrivals[target], self.code
        if arrivals.mask:
            lanes = mask or constant("i1", 1, self.values.lanes)
            code.set(
                arrivals.mask, code.binary("or", code.get(arrivals.mask), lanes) if arrivals.blends else lanes
            )
        if arrivals.reached:
            code.set(arrivals.reached, constant("i1", 1))
        # The first edge overwrites nothing, unless it leaves a loop, as it may in several rounds.
        first = arrivals.empty and self.flow.loop_of.get(source) is self.flow.loop_of.get(target)
        arrivals.empty = False
        self._carry(source, target, mask if arrivals.blends and not first else None)
        if target in self.loop_heads:
            if toll := self.tolls.get(self.flow.loops[target]):
                pay(self.values.context, toll)
            loop = self.flow.loops[target]
            vectorise = self.values.lanes == 1 and has_free_rounds(loop)
            # Unrolled fully, as LLVM might, a row of updates could no longer be vectorised.
            updates = any(instr.op == "atomic" for block in loop.blocks for instr in block.instrs)
            code.repeat(
                self.loop_heads[target], self._is_tight(loop) and (updates or not vectorise), vectorise
            )

    def _is_tight(self, loop: Loop) -> bool:
        """A scalar loop whose own branch is much of its work, or one that passes its variables along."""
        size = sum(len(block.instrs) for block in loop.blocks)
        phis = loop.header.phis
        passed = sum(phi.incoming(loop.latches[0]) in phis for phi in phis)  # unrolled, these need no moves
        if (
            passed >= _DELAY_LINE
            and len(loop.blocks) == 2
            and loop not in self.values.shapes.divergence.loops
        ):
            return size <= _DELAY_LINE * _TIGHT
        unrolls = self.values.lanes == 1 and not self.values.context.scalar_updates.logged
        # A float sum waits for its own chain, and a ragged one would only gain a remainder to mispredict.
        sums = any(phi.type in FLOATS for phi in phis)
        return unrolls and not sums and not loop.children and size <= _TIGHT

    def _loop(self, loop: Loop, mask: Reg | None) -> Writing:
        code, header = self.code, loop.header
        self.arrivals[header] = _Arrivals(None, None, False, self._carriers(header))
        self._depart(preheader(loop, self.flow), header, mask)
        if loop not in self.divergence.loops:
            yield self._rounds(loop, mask)
            return
        some_stay = None
        if mask is None and self._starts_full(loop):
            self.while_full = header
            yield self._rounds(loop, None)
            self.while_full, some_stay = None, code.negate(code.get(self.all_left))
        self.arrivals[header].mask = code.initialised(mask or constant("i1", 1, self.values.lanes))
        with code.when(some_stay):
            yield self._rounds(loop, None)

    def _rounds(self, loop: Loop, mask: Reg | None) -> Writing:
        code, header, outside = self.code, loop.header, dict(self.arrivals)
        self.loop_heads[header] = code.start_loop()
        with code.scope():
            self._read_phis(header)
            lanes = self.arrivals[header].mask
            yield self._node(Level(self.flow, loop), header, code.get(lanes) if lanes else mask)
        self.arrivals = outside
        del self.loop_heads[header]

    def _starts_full(self, loop: Loop) -> bool:
        """Whether a scalar test shows that all lanes stay, as in most rounds of `range(l, n, groupsize)`.

        An unmasked copy of the loop then runs those rounds, and leaves the rest to the masked one.
        """
        header = loop.header
        if [source for source, _ in loop.exits] != [header] or any(
            b in self.flow.loops for b in loop.blocks - {header}
        ):
            return False
        pattern = self.values.shapes.of(header.terminator.args[0])
        repeatable = all(instr.op in PURE for instr in header.instrs[len(header.phis) : -1])
        short = sum(len(block.instrs) for block in loop.blocks) <= _LONGEST_COPIED
        return pattern is not None and pattern.flat and not any(pattern.parts) and repeatable and short

    def _carriers(self, block: Block) -> dict[Instr, _Carrier]:
        """Cleared here, so that nothing seems to live on from an earlier iteration."""
        code, values, carriers = self.code, self.values, {}
        for phi in block.phis:
            pattern = values.shapes.of(phi)
            exact = pattern is not None and not pattern.guess
            carriers[phi] = _Carrier(
                [code.initialised(zero(phi.type)) for _ in (pattern.leaders if pattern else ())],
                code.initialised(zero("i1")) if pattern and not exact else None,
                None if exact else code.initialised(zero(values.element(phi), values.lanes)),
            )
        return carriers

    def _carry(self, source: Block, target: Block, blend: Reg | None) -> None:
        code, values = self.code, self.values
        for phi, carrier in self.arrivals[target].phis.items():
            value = phi.incoming(source)
            if pattern := values.shapes.of(phi):
                for variable, lane in zip(carrier.scalars, pattern.leaders, strict=True):
                    code.set(variable, values.in_lane(value, lane, with_offset=False))
            if carrier.holds:
                code.set(carrier.holds, values.scalars(value)[1] or constant("i1", 1))
            if carrier.vector:
                vector = values.vector(value, carrier.vector.element)
                code.set(
                    carrier.vector, code.select(blend, vector, code.get(carrier.vector)) if blend else vector
                )

    def _read_phis(self, block: Block) -> None:
        code = self.code
        for phi, carrier in self.arrivals[block].phis.items():
            if carrier.scalars:
                scalars = [code.get(variable) for variable in carrier.scalars]
                self.values.bind_scalars(phi, scalars, carrier.holds and code.get(carrier.holds))
            if carrier.vector:
                self.values.bind_vector(phi, code.get(carrier.vector))
