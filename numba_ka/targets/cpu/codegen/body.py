"""The code that runs one vector of items through one state."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

from numba_ka.lowering.analysis.control import ControlFlow
from numba_ka.lowering.analysis.memory import Origins
from numba_ka.lowering.analysis.ranges import Ranges
from numba_ka.lowering.ssa.model import Function, Instr
from numba_ka.lowering.ssa.ops import ACCESSES, PURE, SUBGROUP_OPS
from numba_ka.specialization import Specialization
from numba_ka.targets.cpu.codegen.arms import is_short_arm
from numba_ka.targets.cpu.codegen.atomics import emit_atomic
from numba_ka.targets.cpu.codegen.bundles import Bundle, find_bundles
from numba_ka.targets.cpu.codegen.context import Context
from numba_ka.targets.cpu.codegen.lane_loop import each_lane
from numba_ka.targets.cpu.codegen.machine import Machine
from numba_ka.targets.cpu.codegen.masking import Masking, Policy
from numba_ka.targets.cpu.codegen.memory import Memory, is_scattered
from numba_ka.targets.cpu.codegen.ops import CALL, PREFETCH
from numba_ka.targets.cpu.codegen.pieces import Pieces
from numba_ka.targets.cpu.codegen.polling import Tolls
from numba_ka.targets.cpu.codegen.prefetch import Prefetcher
from numba_ka.targets.cpu.codegen.shapes import Shapes
from numba_ka.targets.cpu.codegen.subgroups import emit_subgroup_operation
from numba_ka.targets.cpu.codegen.text import Reg
from numba_ka.targets.cpu.codegen.tiles import Tile
from numba_ka.targets.cpu.codegen.values import Values

# Writes an instruction whose meaning depends on the loop around the body.
Handler = Callable[[Values, Instr, Reg | None], None]

_STACK_LIMIT = 16 * 1024
_ASSUMED_ROUNDS = 8


class Body:
    """A function in normal loop form, analysed once and written as often as there are versions of it."""

    def __init__(self, function: Function, specialization: Specialization) -> None:
        self.function = function
        self.flow = ControlFlow(function)
        self.ranges = Ranges(function, specialization, self.flow)
        self.origins = Origins(function)
        self.home = {instr: block for block in function.blocks for instr in block.instrs}
        self.used = {arg for instr in self.home for arg in instr.args}
        self._disjoint = specialization.disjoint
        self._shapes: dict[Tile, Shapes] = {}

    @cached_property
    def tolls(self) -> Tolls:
        return Tolls(self.flow, self.ranges)

    def shapes(self, tile: Tile) -> Shapes:
        if tile not in self._shapes:
            self._shapes[tile] = Shapes(self.flow, tile)
        return self._shapes[tile]

    def bundles(self, tile: Tile, machine: Machine) -> dict[Instr, Bundle]:
        scattered = partial(is_scattered, self.shapes(tile), machine)
        return {
            instr: bundle
            for block in self.function.blocks
            for bundle in find_bundles(block, self.origins, self._disjoint, scattered)
            for instr in bundle
        }

    def rounds(self, instr: Instr) -> int:
        """A guess at how often an instruction runs."""
        rounds, loop = 1, self.flow.loop_of.get(self.home[instr])
        while loop is not None:
            rounds, loop = rounds * _ASSUMED_ROUNDS, loop.parent
        return rounds

    def values(self, context: Context, tile: Tile) -> Values:
        return Values(context, self.shapes(tile), self.ranges, self.home)

    def write(
        self,
        context: Context,
        tile: Tile,
        mask: Reg | None,
        ids: Mapping[str, Sequence[Reg]],
        handlers: Mapping[str, Handler],
        whole_kernel: bool,
        prefetcher: Prefetcher | None = None,
    ) -> None:
        """`ids` gives lane 0's position by primitive. At least one lane of `mask` must be active."""
        values = self.values(context, tile)
        pieces = Pieces(Memory(values, self.origins, prefetcher), self.bundles(tile, context.machine))
        for buffer in self.function.buffers("private") if whole_kernel else ():
            if buffer.size <= _STACK_LIMIT:  # LLVM can then keep it in registers
                values.stack_buffers[buffer] = context.code.allocate(f"[{buffer.size} x i8]")

        def emit(instr: Instr, mask: Reg | None) -> None:
            if instr.op in ids:
                values.bind_scalars(instr, [ids[instr.op][instr.axis]])
            elif instr.op in handlers:
                handlers[instr.op](values, instr, mask)
            elif instr.op not in ("br", "ret"):
                _note(values, instr)
                self._instruction(pieces, instr, mask)
            elif instr.args and instr.op == "br" and not values.shapes.is_uniform(instr.args[0]):
                context.notes.add(instr, "masked: items may go different ways here")

        # A state's guards outside loops have been settled for the whole group.
        policy = Policy(partial(is_short_arm, pieces.memory), "global_id" in ids)
        with context.code.scope():
            Masking(values, self.flow, emit, policy, self.tolls).run(mask)

    def _instruction(self, pieces: Pieces, instr: Instr, mask: Reg | None) -> None:
        memory, values, op = pieces.memory, pieces.values, instr.op
        if op in PURE:
            values.define(instr, mask)
        elif op == "load":
            if not pieces.load(instr, mask):
                memory.load(instr, mask)
        elif op == "store":
            if not pieces.store(instr, mask):
                memory.store(instr, mask)
        elif op in ACCESSES:
            if result := emit_atomic(memory, instr, mask, instr in self.used):
                values.bind_vector(instr, result)
        elif op in SUBGROUP_OPS:
            emit_subgroup_operation(values, instr, mask)
        elif op == PREFETCH:
            values.code.prefetch(values.scalar(instr.args[0]))
        elif op == "fence":
            values.code.do("fence seq_cst")
        else:
            _call_for_each_item(values, instr, mask)


def _note(values: Values, instr: Instr) -> None:
    if values.lanes == 1:
        values.context.notes.add(instr, "scalar: one item at a time")
    elif all(values.shapes.is_uniform(arg) for arg in instr.args):
        values.context.notes.add(instr, "once for each vector: the same for all its items")
    else:
        values.context.notes.add(instr, f"vectorised, {values.lanes} items at a time")


def _call_for_each_item(values: Values, instr: Instr, mask: Reg | None) -> None:
    assert instr.op in ("report", CALL), instr
    context = values.context
    context.notes.add(instr, "scalar: a print, an error or a check goes item by item")

    def call(*operands: Reg) -> Reg | None:
        if instr.op == CALL:
            return context.code.call(instr.callee, instr.type, 0, *operands)
        context.report(instr.site, list(operands))
        return None

    result = each_lane(
        context.code, values.lanes, mask, [values.operand(a) for a in instr.args], instr.type, call
    )
    if instr.type != "void":
        values.bind_vector(instr, result)
