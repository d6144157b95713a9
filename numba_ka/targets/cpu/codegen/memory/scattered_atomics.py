"""Privatised atomics whose lanes' addresses are unrelated. Those on neighbouring fields share an entry."""

from __future__ import annotations

from functools import partial, reduce

from numba_ka.ir.analysis.addresses import split_constant
from numba_ka.ir.analysis.interleave_groups import PIECE_BYTES
from numba_ka.ir.model import BITS, Const, Instr, Value, byte_size
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.logs import EntryKind, Log, is_set
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.memory import plain_updates
from numba_ka.targets.cpu.codegen.memory.accesses import Memory
from numba_ka.targets.cpu.codegen.memory.masked_moves import Addresses
from numba_ka.targets.cpu.codegen.memory.privatisation import ORDERED
from numba_ka.targets.cpu.codegen.memory.transposes import to_pairs, to_pieces

_MOST_DIRECT = 16  # lanes
_LAG = 32  # entries; their stores to the log have then had time to complete


def offset_in(context: Context, array: Value, address: Reg) -> Reg:
    code, origin = context.code, context.inputs[array]
    return code.binary("sub", code.cast("ptrtoint", address, "i64"), code.cast("ptrtoint", origin, "i64"))


class ScatteredAtomics:
    """`members` are atomics on one array, whose elements are likely to be consecutive."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.values, self.code = memory, memory.values, memory.code
        self.context, self.lanes = memory.context, memory.lanes

    def update(self, members: list[Instr], array: Value, mask: Reg | None) -> None:
        def apart() -> None:
            for member in members:
                self._append([member], array, mask)

        together = partial(self._update_rows, members, array, mask)
        self.code.either(self._are_neighbours(members, array, mask), together, apart)

    def coincide(self, members: list[Instr], array: Value, mask: Reg | None) -> tuple[Reg, list[Reg]]:
        """Whether all lanes are active and update the same elements, and the first lane's offsets."""
        code, offsets = self.code, [self._offsets(member, array) for member in members]
        apart = {split_constant(member.args[0])[0]: own for member, own in zip(members, offsets, strict=True)}
        tests = (code.compare("eq", own, code.shuffle(own, [0] * self.lanes)) for own in apart.values())
        same = reduce(partial(code.binary, "and"), tests)
        if mask:
            same = code.binary("and", code.let(*same[:2], f"freeze {same}"), mask)
        return code.reduce("and", same), [code.resize(code.lane(own, 0), "i64") for own in offsets]

    def _are_neighbours(self, members: list[Instr], array: Value, mask: Reg | None) -> Reg | None:
        """Whether each active lane's elements are consecutive. None if that is certain."""
        code, size, tests = self.code, byte_size(members[0].type), []
        key, fixed = split_constant(members[0].args[0])
        for number, member in enumerate(members):
            if split_constant(member.args[0]) != (key, fixed + number * size):
                first, own = self._offsets(members[0], array), self._offsets(member, array)
                tests.append(code.compare("eq", code.offset(first, number * size), own))
        holds = code.both(*tests)
        return code.all(code.binary("or", holds, code.negate(mask)) if holds and mask else holds)

    def _update_rows(self, members: list[Instr], array: Value, mask: Reg | None) -> None:
        """Long entries would take more stores to log than to carry out."""
        code, logged = self.code, partial(self._append, members, array, mask)
        if mask or len(members) * byte_size(members[0].type) < PIECE_BYTES or self.lanes > _MOST_DIRECT:
            logged()
            return
        key, fixed = split_constant(members[0].args[0])
        log, entries = self.context.log(array, len(members)), self._entries(members)
        if ("direct rows", key) not in code.remembered:  # all entries a constant apart share them
            direct = log.direct()
            rows = self.memory.moves.each_address(Addresses(direct, self._offsets(members[0], array)))
            code.remembered["direct rows", key] = rows.moved(-fixed), is_set(code, direct)
        rows, is_direct = code.remembered["direct rows", key]

        def plainly() -> None:
            for lane, values in enumerate(entries):
                address = rows.moved(fixed).address(lane)
                plain_updates.fields_in_array(code, log.kind.operation, address, values, len(members))

        code.either(is_direct, plainly, lambda: log.append(self._offsets(members[0], array), entries))

    def _append(self, members: list[Instr], array: Value, mask: Reg | None) -> None:
        code, offsets, operand = self.code, self._offsets(members[0], array), members[0].args[1]
        if len(members) == 2:
            first, second = (self.values.vector(member.args[1]) for member in members)
            pairs, order = to_pairs(code, first, second, self.context.machine.register_bits)
            self.context.log(array, 2).append(
                code.shuffle(offsets, order), pairs, mask and code.shuffle(mask, order)
            )
        elif (
            len(members) == 1
            and members[0].variant not in ORDERED
            and isinstance(operand, Const)
            and operand == self.context.privatised[array].args[1]
        ):
            log = self.context.log(array, 1, operand)
            log.append(offsets, [], mask)
            if (mask is None or self.values.in_loop(members[0])) and 1 < self.lanes <= _LAG:
                self._catch_up(log)
        else:
            self.context.log(array, len(members)).append(offsets, self._entries(members), mask)

    def _catch_up(self, log: Log) -> None:
        """Counts mostly hit the nearest cache, and so can run beside the arithmetic for later ones."""
        code, direct, first = self.code, log.direct(), self.code.get(log.applied)
        is_due = code.compare("sle", code.offset(first, _LAG + self.lanes), code.get(log.filled))
        with code.when(code.both(is_set(code, direct), is_due)):
            plain_updates.apply_entries(code, log.kind, *log.entry(first), range(self.lanes), direct)
            code.set(log.applied, code.offset(first, self.lanes))

    def _offsets(self, atomic: Instr, array: Value) -> Reg:
        code, (start, distances, *_) = self.code, self.memory.addresses(atomic.args[0])
        element = EntryKind.of(atomic, 1, self.context.specialization.small).offset_type
        if start is None:
            origin = code.cast("ptrtoint", self.context.inputs[array], "i64")
            return code.resize(code.binary("sub", code.cast("ptrtoint", distances, "i64"), origin), element)
        return code.binary(
            "add",
            code.resize(distances, element),
            code.resize(offset_in(self.context, array, start), element),
        )

    def _entries(self, members: list[Instr]) -> list[Reg]:
        """One vector for all lanes, or with several fields one for each lane."""
        values = [self.values.vector(member.args[1]) for member in members]
        if len(members) == 1:
            return values
        values += values[: len(members) == 3]
        bits = max(self.context.machine.register_bits, len(values) * BITS[members[0].type])
        return to_pieces(self.code, values, bits)
