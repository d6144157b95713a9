"""Atomics on a privatised array. They go to a log, or straight to memory that the log names."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from numba_ka.ir.analysis.interleave_groups import split_constant
from numba_ka.ir.model import BITS, Instr, Value, byte_size, operands_first
from numba_ka.ir.ops import OPS
from numba_ka.targets.cpu.codegen.emit import reductions
from numba_ka.targets.cpu.codegen.emit.logs import EntryKind, Log
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant
from numba_ka.targets.cpu.codegen.memory import plain_updates
from numba_ka.targets.cpu.codegen.memory.accesses import Memory
from numba_ka.targets.cpu.codegen.memory.overlapping_atomics import (
    Shifts,
    find_overlapping,
    update_overlapping,
)
from numba_ka.targets.cpu.codegen.memory.privatisation import ORDERED
from numba_ka.targets.cpu.codegen.memory.runs import Run, find_runs
from numba_ka.targets.cpu.codegen.memory.transposes import to_pieces

_MOST_FIELDS = 4
_Set = TypeVar("_Set", bound=Iterable[Instr])


def find_fields(atomics: Sequence[Instr]) -> list[list[Instr]]:
    """Atomics on one array, as runs on consecutive elements, such as the fields of a node."""
    families: dict[Hashable, list[tuple[int, Instr]]] = {}
    for instr in atomics:
        key, fixed = split_constant(instr.args[0])
        families.setdefault(key, []).append((fixed, instr))
    runs: list[list[Instr]] = []
    for family in families.values():
        unfinished: dict[int, list[Instr]] = {}  # by the place of the element that would continue them
        for fixed, instr in sorted(family, key=lambda member: member[0]):
            run = unfinished.pop(fixed, [])
            runs += [] if run else [run]
            run.append(instr)
            if len(run) < _MOST_FIELDS:
                unfinished[fixed + byte_size(instr.type)] = run
    return runs


class LoggedAtomics:
    def __init__(self, memory: Memory) -> None:
        self.memory, self.values, self.code = memory, memory.values, memory.code
        self.context, self.lanes = memory.context, memory.lanes

    def array_of(self, instr: Instr) -> Value | None:
        roots = self.memory.points_to.of(instr.args[0]) if instr.op == "atomic" else ()
        return next((root for root in roots if root in self.context.privatised), None)

    def emit(self, instr: Instr, array: Value, mask: Reg | None) -> None:
        remark, pointer = partial(self.context.remarks.add, instr), instr.args[0]
        if self._is_total(instr, array):
            remark("privatised atomic: one address for the whole launch, so it is summed in a register")
            self._accumulate(instr, array, mask)
        elif self.values.shapes.is_uniform(pointer):
            remark("privatised atomic" + ": one for the whole vector" * (self.lanes > 1))
            self._update_one(array, self._offset(array, self.values.scalar(pointer)), self._sum(instr, mask))
        elif self._contiguous_runs(instr):
            remark("privatised atomic: contiguous")
            if shifts := self._ending_at(instr, self._overlapping):
                self._update_runs(shifts, array, mask)
        elif members := self._ending_at(instr, self._fields):
            for member in members:
                fields = f", for {len(members)} elements" * (len(members) > 1)
                self.context.remarks.add(member, f"privatised atomic: one plain update an item{fields}")
            self._append(members, array, mask)

    def _ending_at(self, instr: Instr, find: Callable[[list[Instr]], list[_Set]]) -> _Set | None:
        """Nothing reads the array, so the atomics of each set that `find` makes can all wait for its last."""
        block, shapes = self.values.home[instr], self.values.shapes
        if (key := (block, find.__name__)) not in self.code.remembered:
            position = {member: place for place, member in enumerate(block.instrs)}
            varying = [m for m in block.instrs if self.array_of(m) and not shapes.is_uniform(m.args[0])]
            self.code.remembered[key] = {
                max(found, key=position.__getitem__): found for found in find(varying)
            }
        return self.code.remembered[key].get(instr)

    def _log(self, array: Value, width: int = 1) -> Log:
        context = self.context
        if (array, width) not in context.logs:
            kind = EntryKind.of(context.privatised[array], width, context.specialization.small)
            area = context.reserve(kind.log_bytes)
            context.logs[array, width] = Log(self.code, kind, area, self.code.static("i64"))
        return context.logs[array, width]

    def _offset(self, array: Value, address: Reg) -> Reg:
        code, origin = self.code, self.context.inputs[array]
        return code.binary("sub", code.cast("ptrtoint", address, "i64"), code.cast("ptrtoint", origin, "i64"))

    def _sum(self, instr: Instr, mask: Reg | None) -> Reg:
        if self.lanes == 1 and mask is None:
            return self.values.scalar(instr.args[1])
        vector = reductions.only_active(self.code, instr.variant, self.values.vector(instr.args[1]), mask)
        return reductions.across_lanes(self.code, instr.variant, vector)

    def _update_one(self, array: Value, offset: Reg, value: Reg) -> None:
        code, log = self.code, self._log(array)
        direct = log.direct()

        def plainly() -> None:
            plain_updates.in_array(code, log.kind.operation, code.offset(direct, offset), value)

        logged = partial(log.append, code.resize(offset, log.kind.offset_type), [value])
        code.either(code.compare("ne", direct, constant("ptr", None)), plainly, logged)

    # One address for the whole launch

    def _is_total(self, instr: Instr, array: Value) -> bool:
        def is_fixed(step: Instr) -> bool:
            return OPS[step.op].pure and OPS[step.op].kind != "position"

        if instr.variant in ORDERED or not self.values.shapes.is_uniform(instr.args[0]):
            return False
        return all(map(is_fixed, operands_first(instr.args[0], (), is_fixed)))

    def _accumulate(self, instr: Instr, array: Value, mask: Reg | None) -> None:
        code, operation, log = self.code, instr.variant, self._log(array)
        vector = reductions.only_active(code, operation, self.values.vector(instr.args[1]), mask)
        vector = reductions.fold(
            code, operation, vector, self.context.machine.register_bits // BITS[instr.type]
        )
        total = code.static(instr.type, reductions.identity(operation, *vector[:2]))
        reached, offset = code.static("i1"), code.static(log.kind.offset_type)
        code.set(total, reductions.combine(code, operation, code.get(total), vector))
        code.set(offset, code.resize(self._offset(array, self.values.scalar(instr.args[0])), offset.element))
        code.set(reached, code.binary("or", code.get(reached), code.any(mask) if mask else 1))

        def finish() -> None:
            with code.when(code.get(reached)):
                log.append(code.get(offset), [reductions.across_lanes(code, operation, code.get(total))])

        self.context.epilogue.append(finish)

    # Neighbouring items on neighbouring elements

    def _contiguous_runs(self, instr: Instr) -> list[Run] | None:
        pattern, bits = self.values.shapes.of(instr.args[0]), self.context.machine.register_bits
        runs = pattern and find_runs(pattern, byte_size(instr.type), bits // BITS[instr.type])
        return runs if runs and all(run.contiguous for run in runs) else None

    def _overlapping(self, atomics: list[Instr]) -> list[Shifts]:
        return find_overlapping(filter(self._contiguous_runs, atomics))

    def _update_runs(self, shifts: Shifts, array: Value, mask: Reg | None) -> None:
        code, direct, first = self.code, self._log(array).direct(), next(iter(shifts))
        shifted = [(self.values.vector(member.args[1]), shift) for member, shift in shifts.items()]
        scalars, holds = self.values.scalars(first.args[0])

        def plainly() -> None:
            for run in self._contiguous_runs(first) or ():
                address = code.offset(code.offset(direct, self._offset(array, scalars[run.part])), run.offset)
                update_overlapping(code, first.variant, address, run.lanes, shifted)

        def logged() -> None:
            for member in shifts:
                self._append([member], array, mask)

        test = code.both(code.compare("ne", direct, constant("ptr", None)), holds, code.all(mask))
        code.either(test, plainly, logged)

    # Any addresses

    def _fields(self, atomics: list[Instr]) -> list[list[Instr]]:
        scattered = [member for member in atomics if not self._contiguous_runs(member)]
        apart = [member for member in scattered if member.variant in ORDERED or self.lanes < _MOST_FIELDS]
        return [[member] for member in apart] + find_fields([m for m in scattered if m not in apart])

    def _append(self, members: list[Instr], array: Value, mask: Reg | None) -> None:
        code, log = self.code, self._log(array, len(members))
        start, distances, *_ = self.memory.addresses(members[0].args[0])
        if start is None:
            origin = code.cast("ptrtoint", self.context.inputs[array], "i64")
            offsets = code.binary("sub", code.cast("ptrtoint", distances, "i64"), origin)
        else:
            offsets = code.resize(distances, log.kind.offset_type)
            offsets = code.binary("add", offsets, code.resize(self._offset(array, start), offsets.element))
        values = [self.values.vector(member.args[1]) for member in members]
        if len(members) > 1:
            values += values[: log.kind.padded_width - len(members)]
            bits = max(self.context.machine.register_bits, 8 * log.kind.value_bytes)
            values = to_pieces(code, values, bits)
        log.append(code.resize(offsets, log.kind.offset_type), values, mask)
