"""Where a group keeps values between states: slots, and the partial results of reductions."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.analysis.intervals import WHOLE, within
from numba_ka.ir.model import Function, Instr, Reduction, Slot, byte_size
from numba_ka.ir.passes.state_machine import StateMachine
from numba_ka.targets.cpu.codegen.emit import reductions
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.remarks import describe
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, Variable, constant, zero
from numba_ka.targets.cpu.codegen.lanes.values import Values

_NO_ITEM = -1


def _element(slot: Slot) -> str:
    if slot.type == "i64" and within(slot.interval or WHOLE["i64"], WHOLE["i32"]):
        return "i32"
    return "i8" if slot.type == "i1" else slot.type


class Slots:
    """A uniform slot is a scalar variable. Any other is an aligned array with one element an item."""

    def __init__(self, context: Context, machine: StateMachine, items: int) -> None:
        self.code, self.lockstep = context.code, machine.lockstep
        self.scalars = {s: self.code.initialised(zero(s.type)) for s in machine.slots if s.uniform}
        self.arrays = {
            s: context.reserve(items * byte_size(_element(s))) for s in machine.slots if not s.uniform
        }
        self.on_entry: dict[Slot, Reg] = {}
        self.item = constant("i64", 0)  # of lane 0
        for slot in self.arrays:
            size, place = byte_size(_element(slot)), describe(next(filter(None, slot.locations), ()))
            context.remarks.summarise(f"Saved across barriers: {size} bytes an item, from {place}.")

    def enter(self, function: Function) -> None:
        """Read the uniform slots once, since the first vector may overwrite what the next one needs."""
        wanted = (
            instr.slot for instr in function.instructions() if instr.op == "restore" and instr.slot.uniform
        )
        self.on_entry = {slot: self.code.get(self.scalars[slot]) for slot in wanted}

    def _place(self, slot: Slot, lanes: int) -> tuple[Reg, int]:
        size = byte_size(_element(slot))
        return self.code.offset(self.arrays[slot], self.code.binary("mul", self.item, size)), min(
            size * lanes, 64
        )

    def restore(self, values: Values, instr: Instr, mask: Reg | None) -> None:
        slot = instr.slot
        if slot.uniform:
            values.bind_scalars(instr, [self.on_entry[slot]])
            return
        vector = self.code.load(_element(slot), values.lanes, *self._place(slot, values.lanes))
        values.bind_vector(instr, self.code.resize(vector, "i1") if slot.type == "i1" else vector)

    def save(self, values: Values, instr: Instr, mask: Reg | None) -> None:
        code, slot, value = self.code, instr.slot, instr.args[0]
        if slot.uniform:
            code.set(self.scalars[slot], shared_value(values, instr, mask))
            return
        element, place = _element(slot), self._place(slot, values.lanes)
        vector = (
            code.resize(values.vector(value), "i8") if slot.type == "i1" else values.vector(value, element)
        )
        if mask is not None and not self.lockstep:  # in lockstep, the other lanes have finished
            vector = code.select(mask, vector, code.load(element, values.lanes, *place))
        code.store(vector, *place)


def shared_value(values: Values, instr: Instr, mask: Reg | None) -> Reg:
    """The operand of an instruction, on which all active lanes agree."""
    operand = values.operand(instr.args[0])
    return values.code.lane(operand, values.code.first_active(mask)) if operand.lanes else operand


class _Earliest(NamedTuple):
    """Of the values offered, that of the lowest item. Out of lockstep, items arrive in any order."""

    item: Variable
    value: Variable

    def clear(self, code: Code) -> None:
        code.set(self.item, constant("i64", _NO_ITEM))

    def wants(self, code: Code, item: Reg) -> Reg:
        return code.compare("ult", item, code.get(self.item))

    def offer(self, code: Code, start: Reg, vector: Reg, mask: Reg | None) -> None:
        """Lane 0 is item `start`."""
        with code.when(mask and code.any(mask)):
            lane = code.first_active(mask)
            item = code.binary("add", start, code.resize(lane, "i64") if isinstance(lane, Reg) else lane)
            with code.when(self.wants(code, item)):
                code.set(self.item, item)
                code.set(self.value, code.lane(vector, lane))


class Totals:
    """Each vector folds its lanes into a vector, and each state folds that into the group's total."""

    def __init__(self, context: Context, machine: StateMachine, slots: Slots) -> None:
        code = self.code = context.code
        self.slots = slots
        found = {
            i.reduction: None
            for state in machine.states
            for i in state.function.instructions()
            if i.op == "accumulate"
        }
        self.totals: dict[Reduction, Variable] = {
            r: code.initialised(reductions.identity(*r[:2])) for r in found
        }
        # As in Python's `min` and `max`, a NaN counts only if it comes first, and the first zero wins a tie.
        self.leaders, self.zeros = (
            {
                r: _Earliest(code.initialised(constant("i64", _NO_ITEM)), code.initialised(zero(r.type)))
                for r in found
                if r.operation in ("fmin", "fmax")
            }
            for _ in range(2)
        )
        self.results = {reduction: code.initialised(zero(reduction.type)) for reduction in found}
        self.partial: dict[Reduction, Variable] = {}

    def enter(self, function: Function, lanes: int) -> None:
        found = (instr.reduction for instr in function.instructions() if instr.op == "accumulate")
        self.partial = {
            r: self.code.initialised(reductions.identity(r.operation, r.type, lanes)) for r in found
        }

    def accumulate(self, values: Values, instr: Instr, mask: Reg | None) -> None:
        code, reduction, vector = self.code, instr.reduction, values.vector(instr.args[0])
        if reduction in self.leaders:
            leader, first_zero, start = self.leaders[reduction], self.zeros[reduction], self.slots.item
            with code.when(leader.wants(code, start)):
                leader.offer(code, start, vector, mask)
            with code.when(first_zero.wants(code, start)):
                first_zero.offer(code, start, vector, code.both(code.compare("oeq", vector, 0.0), mask))
        old = code.get(self.partial[reduction])
        new = reductions.combine(code, reduction.operation, old, vector)
        code.set(self.partial[reduction], new if mask is None else code.select(mask, new, old))

    def leave(self) -> None:
        code = self.code
        for reduction, partial in self.partial.items():
            total, operation = self.totals[reduction], reduction.operation
            folded = reductions.across_lanes(code, operation, code.get(partial))
            code.set(total, reductions.combine(code, operation, code.get(total), folded))

    def release(self, barrier: object = None) -> None:
        """Finish the reductions at one barrier, or all of them."""
        code = self.code
        for reduction, total in self.totals.items():
            if barrier not in (None, reduction.barrier):
                continue
            result = code.get(total)
            if reduction in self.leaders:
                leader, first_zero = self.leaders[reduction], self.zeros[reduction]
                result = code.select(code.compare("oeq", result, 0.0), code.get(first_zero.value), result)
                result = reductions.combine(code, reduction.operation, code.get(leader.value), result)
                leader.clear(code)
                first_zero.clear(code)
            code.set(self.results[reduction], result)
            code.set(total, reductions.identity(*reduction[:2]))

    def reduced(self, values: Values, instr: Instr, mask: Reg | None) -> None:
        values.bind_scalars(instr, [self.code.get(self.results[instr.reduction])])
