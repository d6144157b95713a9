"""Puts calls to the checker into a function, and ends the items that it stops."""

from __future__ import annotations

from numba_ka.errors import CompileError
from numba_ka.ir.edit import Builder, split_block
from numba_ka.ir.model import Block, Function, Instr, Value
from numba_ka.targets.cpu.codegen.emit.ops import CALL
from numba_ka.targets.debug.native.records import LOCAL_SHIFT, MAX_SITES, SITE_SHIFT
from numba_ka.targets.debug.tables import RUN, Place


class Calls:
    def __init__(self, function: Function, groupsize: tuple[int, ...]) -> None:
        self.function = function
        self._sites = {Place(()): 0}  # so that no real one is 0
        self._run = function.param(RUN)
        self._exits: dict[Instr, Block] = {}
        start = Builder([])
        position = [start.emit("local_id", "i64", attr=axis) for axis in range(len(groupsize))]
        self.local = start.row_major(position, groupsize)
        function.blocks[0].instrs[:0] = start.instrs

    @property
    def places(self) -> list[Place]:
        return list(self._sites)

    def site(self, place: Place) -> int:
        number = self._sites.setdefault(place, len(self._sites))
        if number >= MAX_SITES:
            raise CompileError(
                f"back end 'debug' follows up to {MAX_SITES:,} array accesses in a kernel and its helpers, "
                "and this one has more. Split it, or turn repeated calls into a loop.",
                location=place.location,
            )
        return number

    def mark(self, builder: Builder, place: Place, kind: int = 0) -> Value:
        """A stamp without its time."""
        shifted = builder.binary("shl", self.local, LOCAL_SHIFT)
        return builder.binary("or", shifted, self.site(place) << SITE_SHIFT | kind)

    def call(self, builder: Builder, hook: str, *operands: Value) -> Instr:
        return builder.emit(CALL, "i64", self._run, *operands, attr=hook)

    def exit_if(self, builder: Builder, condition: Instr) -> Builder:
        """`condition` is the last instruction so far. The result builds what the item does last."""
        assert builder.instrs[-1] is condition
        block = self._exits[condition] = Block()
        return Builder(block.instrs, builder.location)

    def finish(self) -> None:
        """Turn the exits into branches."""
        for block in list(self.function.blocks):
            for position, instr in reversed(list(enumerate(block.instrs))):
                if instr in self._exits:
                    rest, end = split_block(self.function, block, position + 1), self._exits[instr]
                    block.instrs.pop()
                    Builder(block.instrs, instr.location).branch(instr, end, rest)
                    Builder(end.instrs, instr.location).emit("ret", "void")
                    self.function.blocks.append(end)
        self._exits.clear()
