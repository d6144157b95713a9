"""The code that runs one vector of items through one state."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.interleave_groups import find_interleave_groups
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.matmul import MatmulTypes
from numba_ka.ir.model import Function, Instr, Value, operands_first
from numba_ka.ir.ops import ACCESSES, ATOMICS, DIVISIONS, OPS, PURE, SUBGROUP_OPS
from numba_ka.specialization import USUAL_PRIMITIVES, Specialization
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.ops import ANY_LANE, CALL, ENQUEUE, LEADER, PACKED_MATMUL, PREFETCH
from numba_ka.targets.cpu.codegen.emit.polling import Tolls
from numba_ka.targets.cpu.codegen.emit.scalarise import each_lane
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.lanes.leaders import emit_leader
from numba_ka.targets.cpu.codegen.lanes.masking import Masking, Policy
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes
from numba_ka.targets.cpu.codegen.lanes.subgroups import emit_subgroup_operation
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.lanes.widths import Widths
from numba_ka.targets.cpu.codegen.matmul.product import call_product
from numba_ka.targets.cpu.codegen.memory.accesses import Memory, is_strided
from numba_ka.targets.cpu.codegen.memory.atomics import emit_atomic
from numba_ka.targets.cpu.codegen.memory.interleaved import InterleavedAccesses
from numba_ka.targets.cpu.codegen.memory.lookups import find_table
from numba_ka.targets.cpu.codegen.memory.prefetch import Prefetcher
from numba_ka.targets.cpu.codegen.memory.row_moves import RowMove, plan_moves
from numba_ka.targets.cpu.codegen.schedule.speculation import is_short_arm, is_short_arm_of_wavefront

# Writes an instruction whose meaning depends on the loop around the body.
Handler = Callable[[Values, Instr, Reg | None], None]

# Any other op would be taken for the one here that it is most like.
_PRIMITIVES = (*USUAL_PRIMITIVES, "subgroup_reduce")
_MOST_GUESSES = 64  # accesses; each has code for both outcomes, and LLVM slows down on so many branches
_STACK_LIMIT = 16 * 1024


class Body:
    """A function in normal loop form, analysed once and written as often as there are versions of it."""

    def __init__(self, function: Function, specialization: Specialization) -> None:
        self.function = function
        self.flow = ControlFlow(function)
        self.ranges = Ranges(function, specialization, self.flow)
        self.points_to = PointsTo(function)
        self.home = {instr: block for block in function.blocks for instr in block.instrs}
        self.used = {arg for instr in self.home for arg in instr.args}
        self._specialization = specialization
        self._shapes: dict[Gang, Shapes] = {}
        self._widths: dict[Gang, Widths] = {}
        self._row_moves: dict[Gang, dict[Instr, RowMove]] = {}

    @cached_property
    def tolls(self) -> Tolls:
        return Tolls(self.flow, self.ranges)

    @cached_property
    def invariant(self) -> set[Instr]:
        return invariant_loads(self.function, self._specialization)

    def shapes(self, gang: Gang) -> Shapes:
        if gang not in self._shapes:
            shapes = Shapes(self.flow, gang)
            guessed = [i for i in self.home if i.op in ACCESSES and (p := shapes.of(i.args[0])) and p.guess]
            self._shapes[gang] = (
                Shapes(self.flow, gang, guesses=False) if len(guessed) > _MOST_GUESSES else shapes
            )
        return self._shapes[gang]

    def widths(self, gang: Gang) -> Widths:
        if gang not in self._widths:
            self._widths[gang] = Widths(self.shapes(gang), self.ranges, self.home)
        return self._widths[gang]

    def row_moves(self, gang: Gang, machine: Machine) -> dict[Instr, RowMove]:
        if gang not in self._row_moves:
            shapes = self.shapes(gang)
            strided = partial(is_strided, shapes, machine)
            self._row_moves[gang] = {
                field.access: move
                for block in self.function.blocks
                for group in find_interleave_groups(
                    block, self.points_to, self._specialization.disjoint, strided
                )
                for move in plan_moves(group, shapes, machine)
                for field in move.fields
            }
        return self._row_moves[gang]

    def is_lookup(self, access: Instr, gang: Gang, machine: Machine) -> bool:
        """Whether permutes serve it, should it be scattered."""
        return find_table(self.widths(gang), machine, self._specialization, access) is not None

    def rounds(self, instr: Instr) -> int:
        return self.flow.assumed_runs(self.home[instr])

    def values(self, context: Context, gang: Gang) -> Values:
        return Values(context, self.widths(gang))

    def hoist_invariants(self, context: Context, gang: Gang, outer: Sequence[Reg]) -> None:
        """Computes now the costly values that are the same for a whole row, whose place `outer` gives."""
        values, invariant = self.values(context, gang), set[Value]()
        for instr in (instr for block in self.flow.order for instr in block.instrs):
            if instr.op == "global_id" and instr.axis < len(outer):
                values.bind_scalars(instr, [outer[instr.axis]])
                invariant.add(instr)
            elif (
                instr.op in PURE
                and instr.args
                and all(a in invariant or a not in self.home for a in instr.args)
            ):
                invariant.add(instr)
                if instr.op in (*DIVISIONS, "math", "fdiv", "fptrunc") and instr.type != "ptr":
                    for step in operands_first(instr, ()):
                        values.scalars(step)

    def write(
        self,
        context: Context,
        gang: Gang,
        mask: Reg | None,
        ids: Mapping[str, Sequence[Reg]],
        handlers: Mapping[str, Handler],
        whole_kernel: bool,
        prefetcher: Prefetcher | None = None,
    ) -> None:
        """`ids` gives lane 0's position by primitive. At least one lane of `mask` must be active."""
        values = self.values(context, gang)
        interleaved = InterleavedAccesses(
            Memory(values, self.points_to, prefetcher, self.invariant), self.row_moves(gang, context.machine)
        )
        for buffer in self.function.buffers("private") if whole_kernel else ():
            if buffer.size <= _STACK_LIMIT:  # LLVM can then keep it in registers
                values.stack_buffers[buffer] = context.code.allocate(f"[{buffer.size} x i8]")

        pacer = prefetcher and prefetcher.pace(values)

        def emit(instr: Instr, mask: Reg | None) -> None:
            if instr.op in ids:
                values.bind_scalars(instr, [ids[instr.op][instr.axis]])
            elif instr.op in handlers:
                handlers[instr.op](values, instr, mask)
            elif instr.op not in ("br", "ret"):
                _remark(values, instr)
                self._instruction(interleaved, instr, mask)
                if pacer:
                    pacer.after(instr)
            elif instr.args and instr.op == "br" and not values.shapes.is_uniform(instr.args[0]):
                context.remarks.add(instr, "masked: items may go different ways here")

        # A state's guards outside loops have been settled for the whole group.
        is_short = is_short_arm_of_wavefront if ENQUEUE in handlers else is_short_arm
        policy = Policy(partial(is_short, interleaved.memory), "global_id" in ids)
        # Loops count their work only if it may lead to a poll, in this body or in the loop around it.
        tolls = {} if whole_kernel and not (self.tolls.polls or context.strip) else self.tolls.of
        with context.code.scope():
            Masking(values, self.flow, emit, policy, tolls).run(mask)

    def _instruction(self, interleaved: InterleavedAccesses, instr: Instr, mask: Reg | None) -> None:
        memory, values, op = interleaved.memory, interleaved.values, instr.op
        if op not in _PRIMITIVES and OPS[op].owner not in ("llvm", "passes", "cpu"):
            raise AssertionError(f"the target's traits list `{op}`, but the CPU's code generator lacks it")
        if op == ANY_LANE:
            truth = values.operand(instr.args[0])
            values.bind_scalars(instr, [values.code.any(truth, mask) if truth.lanes else truth])
        elif op == LEADER:
            emit_leader(values, instr, mask)
        elif op in PURE:
            values.define(instr, mask)
        elif op == "load":
            if not interleaved.load(instr, mask):
                memory.load(instr, mask)
        elif op == "store":
            if not interleaved.store(instr, mask):
                memory.store(instr, mask)
        elif op in ATOMICS:
            if result := emit_atomic(memory, instr, mask, instr in self.used):
                values.bind_vector(instr, result)
        elif op in SUBGROUP_OPS:
            emit_subgroup_operation(values, instr, mask)
        elif op == PREFETCH:
            values.code.prefetch(memory.last_address(instr.args[0]))
        elif op == PACKED_MATMUL:
            _multiply(values, instr, mask)
        elif op == "fence":
            values.code.do("fence seq_cst")
        else:
            _call_for_each_item(values, instr, mask)


def _remark(values: Values, instr: Instr) -> None:
    if values.lanes == 1:
        values.context.remarks.add(instr, "scalar: one item at a time")
    elif all(values.shapes.is_uniform(arg) for arg in instr.args):
        values.context.remarks.add(instr, "once for each vector: the same for all its items")
    else:
        values.context.remarks.add(instr, f"vectorised, {values.lanes} items at a time")


def _multiply(values: Values, instr: Instr, mask: Reg | None) -> None:
    def call(*operands: Reg) -> None:
        call_product(values.context, MatmulTypes.parse(instr.variant), operands)

    each_lane(values.code, values.lanes, mask, [values.operand(arg) for arg in instr.args], "void", call)


def _call_for_each_item(values: Values, instr: Instr, mask: Reg | None) -> None:
    assert instr.op in ("report", CALL), instr
    context = values.context
    context.remarks.add(instr, "scalar: a print, an error or a check goes item by item")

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
