"""Writes a region's code again, with each of the kernel's values in a variable.

The forward sweep is one such copy. The reverse sweep *replays* each round of a loop before it reverses that
round, without effects, so that only what cannot be computed again has to be on the tape.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from functools import cache

from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.derivatives.regions import Regions
from numba_ka.ir.edit import Cursor
from numba_ka.ir.model import BITS, FLOATS, Block, Const, Instr, Slot, Value, operands_first, zero
from numba_ka.ir.ops import PURE

_MOST_RECOMPUTED = 32  # instructions behind one integer

# Writes an edge's code. It gives the kernel's block to go on with, or None if it has jumped elsewhere.
EdgeWriter = Callable[[Block, Block], Block | None]


def has_variable(instr: Instr) -> bool:
    return instr.type in BITS and instr.type != "ptr"


def _shared_variables(regions: Regions) -> dict[object, object]:
    """One side of a wide join runs in a round, so the floats that the sides compute can share variables."""
    flow, keys = regions.flow, dict[object, object]()
    for join in filter(regions.is_wide, flow.order):
        for side in flow.predecessors[join]:
            if side.successors == [join] and flow.loop_of.get(side) is flow.loop_of.get(join):
                floats = (instr for instr in side.instrs if instr.op in PURE and instr.type in FLOATS)
                keys |= {instr: (join, number) for number, instr in enumerate(floats)}
    return keys


class Variables:
    """A cursor, and what stands at it for each of the kernel's values."""

    def __init__(self, regions: Regions) -> None:
        self.regions = regions
        self.cursor = Cursor(regions.function, Block())
        self._slot, self._shared = cache(lambda key, type: Slot(type)), _shared_variables(regions)
        self._here: dict[Value, Value] = {}
        # Addresses and tests are computed again where they are used. Through a variable, one that is set
        # under a branch would no longer show a target which lanes are neighbours.
        self._sizes: dict[Value, int] = {}
        for instr in regions.function.instructions():
            if instr.op in PURE and FLOATS.isdisjoint(value.type for value in (instr, *instr.args)):
                size = 1 + sum(self._sizes.get(arg, 0) for arg in set(instr.args))
                if size <= _MOST_RECOMPUTED or instr.type == "ptr":
                    self._sizes[instr] = size

    def start(self, block: Block | None = None) -> Block:
        """Goes on in this block, or a new one."""
        self.cursor.move_to(block := block or Block())
        self._here = {}
        return block

    def get(self, key: object, type: str) -> Value:
        return self.cursor.emit("restore", type, attr=self._slot(self._shared.get(key, key), type))

    def set(self, key: object, value: Value) -> None:
        self.cursor.emit("save", "void", value, attr=self._slot(self._shared.get(key, key), value.type))

    def define(self, instr: Instr, value: Value) -> None:
        self._here[instr] = value
        if has_variable(instr):
            self.set(instr, value)

    def use(self, value: Value) -> Value:
        for instr in operands_first(value, self._here, self._sizes.__contains__):
            self._here[instr] = self.copy(instr) if instr in self._sizes else self.get(instr, instr.type)
        return self._here.get(value, value)

    def recompute(self, value: Value, loop: Loop) -> None:
        """Makes a value of a loop usable outside it. It must be the same in each round."""
        for instr in operands_first(value, (), lambda instr: self.regions.is_inside(instr, loop)):
            if self.regions.is_inside(instr, loop):
                self._here[instr] = self.copy(instr)

    def copy(self, instr: Instr) -> Instr:
        twin = instr.copy()
        twin.args = [self.use(arg) for arg in instr.args]
        self.cursor.instrs.append(twin)
        return twin

    def forget(self, keys: Iterable[tuple[object, str]]) -> None:
        """So that what one round has set does not seem to live on into the next."""
        for key, type in keys:
            self.set(key, zero(type))

    def forget_region(self, loop: Loop) -> None:
        blocks = self.regions.blocks_of(loop)
        values = (i for b in blocks if b is not loop.header for i in b.instrs if has_variable(i))
        self.forget((value, value.type) for value in values)
        self.forget((block, "i32") for block in blocks if block is not loop.header)

    def copy_blocks(
        self,
        blocks: list[Block],
        write: Callable[[Instr], object],
        write_edge: EdgeWriter,
        *,
        everywhere: bool,
        ignored: Collection[Block] = (),
    ) -> None:
        """From the cursor on. Unless `everywhere`, the branches by which items leave early are not taken."""
        cursor, twins = self.cursor, {block: Block() for block in blocks}
        cursor.jump(twins[blocks[0]])
        for block in blocks:
            self.start(twins[block])
            for instr in block.instrs[len(block.phis) : -1]:
                cursor.location = instr.location
                write(instr)
            last = block.terminator
            cursor.location = last.location
            targets = [
                target
                for target in last.blocks
                if (everywhere or target in self.regions.live) and target not in ignored
            ]
            edges = [Block() for _ in targets]
            operands = [self.use(arg) for arg in last.args] if len(targets) > 1 else []
            cursor.instrs.append(Instr(last.op, "void", operands, None, last.location, edges))
            for target, edge in zip(targets, edges, strict=True):
                self.start(edge)
                if following := write_edge(block, target):
                    cursor.jump(twins[following])

    def enter(self, source: Block, target: Block) -> None:
        """Sets the phis, and the block's own variable, which tells which edge led to it."""
        values = [self.use(phi.incoming(source)) for phi in target.phis]
        for phi, value in zip(target.phis, values, strict=True):
            self.define(phi, value)
        self.set(target, Const("i32", self.regions.flow.predecessors[target].index(source)))
