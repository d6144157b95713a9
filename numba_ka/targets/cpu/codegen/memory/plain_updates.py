"""Atomics on memory that only this thread updates."""

from __future__ import annotations

from numba_ka.ir.model import Instr, byte_size
from numba_ka.targets.cpu.codegen.emit import reductions
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, spell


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


def in_array(code: Code, operation: str, address: Reg, operand: Reg) -> Reg:
    """Of one element or a run of them. Volatile, since a signal handler may launch while a loop polls."""
    alignment = f"align {byte_size(operand.element)}"
    old = code.let(*operand[:2], f"load volatile {spell(*operand[:2])}, {address}, {alignment}")
    code.do(f"store volatile {reductions.combine(code, operation, old, operand)}, {address}, {alignment}")
    return old


def fields_in_array(code: Code, operation: str, address: Reg, values: Reg, width: int) -> None:
    """The first `width` of the values. What lies after three elements is not this thread's to rewrite."""
    if width == 3:
        in_array(code, operation, address, code.shuffle(values, range(2)))
        address, values = code.offset(address, 2 * byte_size(values.element)), code.lane(values, 2)
    in_array(code, operation, address, values)
