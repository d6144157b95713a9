"""Atomics on memory that only this thread updates."""

from __future__ import annotations

from numba_ka.ir.model import Instr, byte_size
from numba_ka.targets.cpu.codegen.emit import reductions
from numba_ka.targets.cpu.codegen.emit.logs import EntryKind
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant, spell

BATCH = 8  # entries of a log


def in_scratch(code: Code, instr: Instr, address: Reg, *operands: Reg) -> Reg | None:
    if instr.op == "atomic_store":
        code.store(operands[0], address)
        return None
    old = code.load(instr.type, 0, address)
    if instr.op == "atomic":
        code.store(reductions.combine(code, instr.variant, old, operands[0]), address)
    elif instr.op == "atomic_cas":
        code.store(code.select(code.compare("eq", old, operands[0]), operands[1], old), address)
    return old


def in_array(code: Code, operation: str, address: Reg, operand: Reg, polls: bool = True) -> Reg:
    """Of one element or a run of them. Volatile, if a signal handler may launch while a loop polls."""
    alignment, manner = f"align {byte_size(operand.element)}", "volatile" * polls
    old = code.let(*operand[:2], f"load {manner} {spell(*operand[:2])}, {address}, {alignment}")
    code.do(f"store {manner} {reductions.combine(code, operation, old, operand)}, {address}, {alignment}")
    return old


def fields_in_array(code: Code, operation: str, address: Reg, values: Reg, width: int) -> None:
    """The first `width` of the values. What lies after three elements is not this thread's to rewrite."""
    if width == 3:
        in_array(code, operation, address, code.shuffle(values, range(2)))
        address, values = code.offset(address, 2 * byte_size(values.element)), code.lane(values, 2)
    in_array(code, operation, address, values)


def apply_entries(
    code: Code, kind: EntryKind, offsets: Reg, values: Reg, entries: range, origin: Reg
) -> None:
    """Addresses come first: a processor may hold back loads until earlier stores have theirs."""
    lanes = kind.padded_width if kind.width > 1 else 0
    for first in range(0, len(entries), BATCH):
        numbers = entries[first : first + BATCH]
        places = [
            code.load(kind.offset_type, 0, code.offset(offsets, n * kind.offset_bytes)) for n in numbers
        ]
        for number, place in zip(numbers, places, strict=True):
            if kind.fixed:
                value = constant(kind.element, kind.fixed.value)
            else:
                value = code.load(kind.element, lanes, code.offset(values, number * kind.value_bytes))
            fields_in_array(code, kind.operation, code.offset(origin, place), value, kind.width)
