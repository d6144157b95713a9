"""Atomics on an array that the kernel never reads, such as a histogram or a total.

A thread merges those for one address in a small table, and takes the lock once for them all.
"""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.model import Function, Instr, Param, Value, byte_size
from numba_ka.ir.ops import FENCES, pointers_accessed
from numba_ka.targets.cpu.codegen.emit import reductions
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant, zero
from numba_ka.targets.cpu.codegen.memory import locked_atomics

_ENTRIES = 1024
TABLE_BYTES = 16 * _ENTRIES
_EXACT = ("add", "and", "or", "xor", "smin", "smax", "umin", "umax")  # in any association
_AT_ONCE = 8  # entries


def privatisable_arrays(function: Function, fastmath: bool) -> dict[Value, Instr]:
    """Each with one of its atomics, which are all alike. The arrays must not overlap."""
    if not function.uses("atomic") or function.uses(*FENCES):
        return {}
    points_to, used = PointsTo(function), {arg for instr in function.instructions() for arg in instr.args}
    found: dict[Value, Instr] = {}
    refused: set[Value] = set()
    for instr, pointer in ((i, p) for i in function.instructions() for p in pointers_accessed(i)):
        if "unknown" in points_to.spaces(pointer):
            return {}
        roots = points_to.of(pointer)
        merges = instr.op == "atomic" and (instr.variant in _EXACT or (instr.variant == "fadd" and fastmath))
        for root in roots:
            model = found.setdefault(root, instr)
            alike = (instr.attr, instr.type) == (model.attr, model.type)
            if not (merges and alike and instr not in used and len(roots) == 1 and isinstance(root, Param)):
                refused.add(root)
    return {root: instr for root, instr in found.items() if root not in refused}


class PrivateTable(NamedTuple):
    """Direct-mapped. In `memory` lie each entry's address, or null, and then each entry's value."""

    memory: Reg
    model: Instr

    def _entry(self, code: Code, number: Reg) -> tuple[Reg, Reg]:
        owner = code.offset(self.memory, code.binary("mul", number, 8))
        return owner, code.offset(owner, 8 * _ENTRIES)

    def clear(self, code: Code) -> None:
        with code.count(constant("i64", 0), constant("i64", _ENTRIES), _AT_ONCE) as number:
            code.store(zero("ptr", _AT_ONCE), self._entry(code, number)[0])

    def merge(self, code: Code, instr: Instr, address: Reg, value: Reg) -> None:
        element = code.binary("udiv", code.cast("ptrtoint", address, "i64"), byte_size(value.element))
        owner, pending = self._entry(code, code.binary("and", element, _ENTRIES - 1))

        def hit() -> None:
            code.store(
                reductions.combine(code, instr.variant, code.load(value.element, 0, pending), value), pending
            )

        def miss() -> None:
            self._write_back(code, owner, pending)
            code.prefetch(address)  # a locked instruction would wait for its line with nothing else to do
            code.store(address, owner)
            code.store(value, pending)

        code.either(code.compare("eq", code.load("ptr", 0, owner), address), hit, miss)

    def flush(self, code: Code) -> None:
        with code.count(constant("i64", 0), constant("i64", _ENTRIES), _AT_ONCE, unroll=False) as first:
            owners = code.load("ptr", _AT_ONCE, self._entry(code, first)[0])
            with (
                code.when(code.any(code.compare("ne", owners, zero("ptr", _AT_ONCE)))),
                code.count(first, code.binary("add", first, _AT_ONCE), 1, unroll=False) as number,
            ):
                self._write_back(code, *self._entry(code, number))

    def _write_back(self, code: Code, owner: Reg, pending: Reg) -> None:
        address = code.load("ptr", 0, owner)
        with code.when(code.compare("ne", address, zero("ptr"))):
            locked_atomics.locked(code, self.model, address, code.load(self.model.type, 0, pending))
