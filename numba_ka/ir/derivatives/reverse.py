"""The control flow of the reverse sweep: the kernel's own, from its end to its start."""

from __future__ import annotations

from collections import defaultdict
from functools import partial, reduce

from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.derivatives.accumulators import Accumulator
from numba_ka.ir.derivatives.cotangents import Cotangents
from numba_ka.ir.derivatives.linear import Linear
from numba_ka.ir.derivatives.recall import Recall
from numba_ka.ir.derivatives.shadows import Shadows
from numba_ka.ir.model import FALSE, TRUE, Block, Flags, Instr, Value, i64, zero

_BEFORE_ALL = i64(-1)  # as a round


class Sweep:
    def __init__(self, recall: Recall, shadows: Shadows, flags: Flags) -> None:
        self.recall, self.variables, self.regions = recall, recall.variables, recall.regions
        self.activity, self.cursor, self.use = shadows.activity, recall.cursor, recall.variables.use
        self.cotangents = Cotangents(self.variables, shadows, recall.writes.sharing, flags)
        self._loop_before = {self.regions.exit_of(loop): loop for loop in self.regions.loops}
        self._heads: dict[Block, Block] = defaultdict(Block)  # where the reverse of each block starts

    def write(self) -> None:
        """From the cursor, which stands at the kernel's end."""
        self._jump(self._heads[self.regions.end])
        self._reverse_region(None)
        self.cotangents.finish_scalars()
        self.cursor.emit("ret", "void")

    def _jump(self, target: Block) -> None:
        self.cotangents.flush()
        self.cursor.jump(target)

    def _active(self, phis: list[Instr]) -> list[Instr]:
        return [phi for phi in phis if phi in self.activity]

    # Blocks

    def _reverse_region(self, loop: Loop | None) -> None:
        """Leaves the cursor in the reverse of its first block, before the phis."""
        first, *others = self.regions.blocks_of(loop)
        for block in (*others, first):
            self.variables.start(self._heads[block])
            for instr in reversed(block.instrs[len(block.phis) : -1]):
                self.cotangents.reverse(instr)
                self.recall.undo(instr)
            self.cursor.location = block.instrs[0].location
            if inner := self._loop_before.get(block):
                self._reverse_loop(inner)
                self._jump(self._heads[self.regions.preheader(inner)])
            elif block is not first:
                self._go_back(block)

    def _go_back(self, block: Block) -> None:
        """To the block that came before, by the kernel's own conditions where they tell."""
        self.cotangents.flush()
        sources = self.regions.flow.predecessors[block]
        pending = [(self.cursor.block, sources)]
        while pending:
            start, among = pending.pop()
            self.variables.start(start)
            if len(among) == 1:
                taken = [(phi, self.cotangents.take(phi)) for phi in self._active(block.phis)]
                for phi, cotangent in taken:
                    self.cotangents.add(phi.incoming(among[0]), cotangent)
                self._jump(self._heads[among[0]])
                continue
            fork, sides = (None, []) if self.regions.is_wide(block) else self._fork(among, block)
            if fork and set(sides[0]).isdisjoint(sides[1]):
                condition = self.use(fork.terminator.args[0])
            else:
                edge, sides = self.variables.get(block, "i32"), [among[:1], among[1:]]
                condition = self.cursor.compare("eq", edge, sources.index(among[0]))
            targets = [Block(), Block()]
            self.cursor.branch(condition, *targets)
            pending += zip(targets, sides, strict=True)

    def _fork(self, among: list[Block], join: Block) -> tuple[Block, list[list[Block]]]:
        """The last block on all ways to these, and those that each of its two edges can lead to."""
        flow, fork = self.regions.flow, among[0]
        while not all(flow.dominates(fork, block) for block in among):
            fork = flow.idom[fork]
        leads_to = self.regions.leads_to
        return fork, [
            [block for block in among if (block is fork if side is join else leads_to(side, block))]
            for side in fork.successors
        ]

    # Loops

    def _reverse_loop(self, loop: Loop) -> None:
        variables, cotangents = self.variables, self.cotangents
        for result in self._active(self.regions.exit_of(loop).phis):
            variables.set((Sweep, result), cotangents.algebra.exact(cotangents.take(result)))
        cotangents.start_loop(loop)
        cotangents.forget(*self._active(loop.header.phis))
        cotangents.flush()
        (self._in_order if loop in self.recall.plan.in_order else self._backwards)(loop)
        cotangents.flush()
        cotangents.finish_loop(loop)

    def _carried(self, phi: Instr) -> Linear:
        return Linear(self.variables.get((Sweep, phi), phi.type))

    def _seed_exit(self, loop: Loop, source: Block) -> None:
        for result in self._active(self.regions.exit_of(loop).phis):
            self.cotangents.add(result.incoming(source), self._carried(result))

    def _start_round(self, loop: Loop) -> Block:
        self._jump(head := Block())
        self.variables.start(head)
        self.variables.forget_region(loop)
        blocks = self.regions.blocks_of(loop)
        inside = (instr for block in blocks for instr in block.instrs if instr in self.activity)
        self.cotangents.forget(*(instr for instr in inside if instr.type != "void"))
        return head

    def _may_skip(self, loop: Loop) -> bool:
        """Whether all its cotangents come from an extreme or the like. Most items then have only zeros."""
        accumulators = self.recall.plan.in_order[loop]
        if not accumulators or any(accumulator.replaced is None for accumulator in accumulators):
            return False
        return not any(map(self.activity.writes_shadow, self.regions.instructions(loop)))

    def _in_order(self, loop: Loop) -> None:
        variables, cursor, cotangents = self.variables, self.cursor, self.cotangents
        accumulators, done, phis = self.recall.plan.in_order[loop], Block(), loop.header.phis

        def seed(accumulator: Accumulator, value: Value, round: Value) -> None:
            cotangent = self._carried(accumulator.result)
            if accumulator.replaced is not None:
                cotangent = cotangent._replace(
                    guard=cursor.compare("sge", round, self.use(accumulator.replaced))
                )
            cotangents.add(value, cotangent)

        def end_round(source: Block, target: Block) -> None:
            variables.set((Sweep, loop), TRUE if target is loop.header else FALSE)
            if target is loop.header:
                for phi in phis:
                    variables.set((Loop, phi), self.use(phi.incoming(source)))
                for accumulator in accumulators:
                    seed(accumulator, accumulator.phi.incoming(source), self.use(self.regions.counters[loop]))
            else:
                self._seed_exit(loop, source)
            self._jump(
                done if target is not loop.header and self.recall.only_tests(loop) else self._heads[source]
            )

        if self._may_skip(loop):
            carried = (
                self._carried(result).value for result in self._active(self.regions.exit_of(loop).phis)
            )
            tests = (cursor.emit("fcmp", "i1", value, zero(value.type), attr="une") for value in carried)
            cursor.branch(reduce(partial(cursor.binary, "or"), tests), start := Block(), done)
            variables.start(start)
        variables.enter(self.regions.preheader(loop), loop.header)
        head = self._start_round(loop)
        self.recall.replay(loop, end_round)
        self._reverse_region(loop)
        cotangents.flush()
        cursor.branch(variables.get((Sweep, loop), "i1"), again := Block(), done)
        variables.start(again)
        for phi in phis:
            variables.define(phi, variables.get((Loop, phi), phi.type))
        cursor.jump(head)
        variables.start(done)
        for accumulator in accumulators:
            seed(accumulator, accumulator.phi.incoming(self.regions.preheader(loop)), _BEFORE_ALL)

    def _backwards(self, loop: Loop) -> None:
        variables, cursor, cotangents = self.variables, self.cursor, self.cotangents
        phis, only_tests, done = self._active(loop.header.phis), self.recall.only_tests(loop), Block()

        def carry() -> None:
            for phi, cotangent in [(phi, cotangents.take(phi)) for phi in phis]:
                variables.set((Sweep, phi), cotangents.algebra.exact(cotangent))

        def end_round(source: Block, target: Block) -> None:
            if target is loop.header:
                for phi in phis:
                    cotangents.add(phi.incoming(source), self._carried(phi))
            else:
                self._seed_exit(loop, source)
            self._jump(self._heads[source])

        def step_back() -> None:
            cotangents.flush()
            round = variables.get((Sweep, loop), "i64")
            cursor.branch(cursor.compare("sgt", round, 0), again := Block(), done)
            variables.start(again)
            variables.set((Sweep, loop), cursor.binary("add", round, -1))

        variables.set((Sweep, loop), self.use(self.regions.counts[loop]))
        if only_tests:
            self._seed_exit(loop, loop.header)
        carry()
        head = self._start_round(loop)
        if only_tests:
            step_back()
        self.recall.restore_inductions(loop, variables.get((Sweep, loop), "i64"))
        self.recall.replay(loop, end_round, ignores_exit=only_tests)
        self._reverse_region(loop)
        carry()
        if not only_tests:
            step_back()
        self._jump(head)
        variables.start(done)
        for phi in phis:
            cotangents.add(phi.incoming(self.regions.preheader(loop)), self._carried(phi))
