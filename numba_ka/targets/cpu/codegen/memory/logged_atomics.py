"""Atomics on a privatised array. They go to a log, or straight to memory that the log names."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from numba_ka.ir.analysis.addresses import split_constant
from numba_ka.ir.analysis.likely_neighbours import split_likely
from numba_ka.ir.model import BITS, Instr, Value, byte_size, operands_first
from numba_ka.ir.ops import OPS
from numba_ka.targets.cpu.codegen.emit import reductions
from numba_ka.targets.cpu.codegen.emit.context import Context, ScalarUpdates
from numba_ka.targets.cpu.codegen.emit.logs import is_set
from numba_ka.targets.cpu.codegen.emit.text import Reg, zero
from numba_ka.targets.cpu.codegen.memory import plain_updates
from numba_ka.targets.cpu.codegen.memory.accesses import Memory
from numba_ka.targets.cpu.codegen.memory.overlapping_atomics import (
    Shifts,
    find_overlapping,
    update_overlapping,
)
from numba_ka.targets.cpu.codegen.memory.privatisation import ORDERED
from numba_ka.targets.cpu.codegen.memory.runs import Run, find_runs
from numba_ka.targets.cpu.codegen.memory.scattered_atomics import ScatteredAtomics, offset_in

_MOST_FIELDS = 4
_SHORTEST_RUN, _FEW_ATOMICS = 8, 6
_Set = TypeVar("_Set", bound=Iterable[Instr])


def find_fields(
    atomics: Sequence[Instr], split: Callable[[Value, int], tuple[Hashable, int]]
) -> list[list[Instr]]:
    """Atomics on one array, as runs on consecutive elements, such as the fields of a node."""
    families: dict[Hashable, list[tuple[int, Instr]]] = {}
    for instr in atomics:
        key, fixed = split(instr.args[0], byte_size(instr.type))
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


def with_and_without_logs(context: Context, write: Callable[[], None], polls: bool) -> None:
    """For a loop over single items, in which a test at each atomic would cost as much as the update."""
    code = context.code
    origins = {array: context.log(array).direct() for array in context.privatised}

    def version(updates: ScalarUpdates) -> None:
        context.scalar_updates = updates
        write()
        context.scalar_updates = ScalarUpdates()

    code.either(
        code.both(*(is_set(code, origin) for origin in origins.values())),
        partial(version, ScalarUpdates(origins, polls)),
        partial(version, ScalarUpdates(logged=True)),
    )


class LoggedAtomics:
    def __init__(self, memory: Memory) -> None:
        self.memory, self.values, self.code = memory, memory.values, memory.code
        self.context, self.lanes = memory.context, memory.lanes

    def array_of(self, instr: Instr) -> Value | None:
        roots = self.memory.points_to.of(instr.args[0]) if instr.op == "atomic" else ()
        return next((root for root in roots if root in self.context.privatised), None)

    def emit(self, instr: Instr, array: Value, mask: Reg | None) -> None:
        remark, pointer = partial(self.context.remarks.add, instr), instr.args[0]
        if self._is_total(instr):
            remark("privatised atomic: one address for the whole launch, so it is summed in a register")
            self._accumulate(instr, array, mask)
        elif self.lanes == 1 and mask is None:
            remark("privatised atomic")
            if members := self._ending_at(instr, self._own_fields):
                values = [self.values.scalar(member.args[1]) for member in members]
                self._update_one(array, self._offset(array, members[0]), values)
        elif self.values.shapes.is_uniform(pointer):
            remark("privatised atomic" + ": one for the whole vector" * (self.lanes > 1))
            self._update_one(array, self._offset(array, instr), [self._sum(instr, mask)])
        elif self._contiguous_runs(instr):
            remark("privatised atomic: contiguous")
            if shifts := self._ending_at(instr, self._overlapping):
                self._update_runs(shifts, array, mask)
        elif members := self._ending_at(instr, self._fields):
            for member in members:
                fields = f", for {len(members)} elements" * (len(members) > 1)
                self.context.remarks.add(member, f"privatised atomic: one plain update an item{fields}")
            self._update_scattered(members, array, mask)

    def _ending_at(self, instr: Instr, find: Callable[[list[Instr]], list[_Set]]) -> _Set | None:
        """Nothing reads the array, so the atomics of each set that `find` makes can all wait for its last."""
        block, shapes = self.values.home[instr], self.values.shapes
        if (key := (block, find.__name__)) not in self.code.remembered:
            position = {member: place for place, member in enumerate(block.instrs)}
            atomics = [
                member
                for member in block.instrs
                if self.array_of(member)
                and not (self._is_total(member) if self.lanes == 1 else shapes.is_uniform(member.args[0]))
            ]
            self.code.remembered[key] = {
                max(found, key=position.__getitem__): found for found in find(atomics)
            }
        return self.code.remembered[key].get(instr)

    def _sum(self, instr: Instr, mask: Reg | None) -> Reg:
        vector = reductions.only_active(self.code, instr.variant, self.values.vector(instr.args[1]), mask)
        return reductions.across_lanes(self.code, instr.variant, vector)

    def _own_fields(self, atomics: list[Instr]) -> list[list[Instr]]:
        ordered = [[member] for member in atomics if member.variant in ORDERED]
        return ordered + find_fields(
            [m for m in atomics if m.variant not in ORDERED], lambda pointer, _: split_constant(pointer)
        )

    def _offset(self, array: Value, instr: Instr) -> Reg:
        return offset_in(self.context, array, self.values.scalar(instr.args[0]))

    def _update_one(self, array: Value, offset: Reg, values: list[Reg]) -> None:
        code, log = self.code, self.context.log(array, len(values))
        known = self.context.scalar_updates.origins.get(array)
        direct, kind, entry = known or log.direct(), log.kind, values[0]
        if kind.width > 1:
            entry = zero(kind.element, kind.padded_width)
            for lane, value in enumerate(values):
                entry = code.let(*entry[:2], f"insertelement {entry}, {value}, i32 {lane}")

        def plainly() -> None:
            address = code.offset(direct, offset)
            if kind.width > 1:
                plain_updates.fields_in_array(code, kind.operation, address, entry, kind.width)
            else:  # LLVM may then vectorise a loop along a row
                plain_updates.in_array(
                    code, kind.operation, address, entry, not known or self.context.scalar_updates.polls
                )

        logged = partial(log.append, code.resize(offset, kind.offset_type), [entry])
        code.either(None if known else is_set(code, direct), plainly, logged)

    # One address for the whole launch

    def _is_total(self, instr: Instr) -> bool:
        def is_fixed(step: Instr) -> bool:
            is_arithmetic = OPS[step.op].pure and OPS[step.op].kind != "position"
            return is_arithmetic and self.context.rounds.isdisjoint(step.args)

        if instr.variant in ORDERED or not self.values.shapes.is_uniform(instr.args[0]):
            return False
        return all(map(is_fixed, operands_first(instr.args[0], (), is_fixed)))

    def _accumulate(self, instr: Instr, array: Value, mask: Reg | None) -> None:
        code, operation, log = self.code, instr.variant, self.context.log(array)
        vector = reductions.only_active(code, operation, self.values.vector(instr.args[1]), mask)
        vector = reductions.fold(
            code, operation, vector, self.context.machine.register_bits // BITS[instr.type]
        )
        total = code.static(instr.type, reductions.identity(operation, *vector[:2]))
        reached, offset = code.static("i1"), code.static(log.kind.offset_type)
        code.set(total, reductions.combine(code, operation, code.get(total), vector))
        code.set(offset, code.resize(self._offset(array, instr), offset.element))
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
        code, direct, first = self.code, self.context.log(array).direct(), next(iter(shifts))
        shifted = [(self.values.vector(member.args[1]), shift) for member, shift in shifts.items()]
        scalars, holds = self.values.scalars(first.args[0])

        def plainly() -> None:
            for run in self._contiguous_runs(first) or ():
                address = code.offset(
                    code.offset(direct, offset_in(self.context, array, scalars[run.part])), run.offset
                )
                update_overlapping(code, first.variant, address, run.lanes, shifted)

        def logged() -> None:
            for member in shifts:
                ScatteredAtomics(self.memory).update([member], array, mask)

        test = code.both(is_set(code, direct), holds, code.all(mask))
        code.either(test, plainly, logged)

    # Any addresses

    def _update_scattered(self, members: list[Instr], array: Value, mask: Reg | None) -> None:
        """Sorted keys come in runs, along which each update would wait for the store before it."""
        scattered = ScatteredAtomics(self.memory)
        singly = partial(scattered.update, members, array, mask)
        if not self._may_come_in_runs(members[0]):
            singly()
            return
        same, offsets = scattered.coincide(members, array, mask)

        def summed() -> None:
            for member, offset in zip(members, offsets, strict=True):
                self._update_one(array, offset, [self._sum(member, None)])

        self.code.either(self.code.negate(same), singly, summed)

    def _may_come_in_runs(self, instr: Instr) -> bool:
        return (
            instr.variant not in ORDERED
            and self.lanes >= _SHORTEST_RUN
            and not (self.context.rounds or self.values.in_loop(instr))
            and sum(other.op == "atomic" for other in self.values.home) <= _FEW_ATOMICS
        )

    def _fields(self, atomics: list[Instr]) -> list[list[Instr]]:
        scattered = [member for member in atomics if not self._contiguous_runs(member)]
        apart = [member for member in scattered if member.variant in ORDERED or self.lanes < _MOST_FIELDS]
        return [[member] for member in apart] + find_fields(
            [m for m in scattered if m not in apart], split_likely
        )
