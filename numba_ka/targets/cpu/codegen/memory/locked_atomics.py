"""One atomic on memory that other threads may use."""

from __future__ import annotations

from numba_ka.ir.model import BITS, FLOATS, Instr, byte_size
from numba_ka.targets.cpu.codegen.emit import reductions
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg


def _load(code: Code, element: str, address: Reg) -> Reg:
    return code.let(element, 0, f"load atomic {element}, {address} monotonic, align {byte_size(element)}")


def _exchange_if(code: Code, address: Reg, expected: Reg, new: Reg) -> Reg:
    pair = code.let(f"{{{new.element}, i1}}", 0, f"cmpxchg {address}, {expected}, {new} monotonic monotonic")
    return code.let(new.element, 0, f"extractvalue {pair}, 0")


def locked(code: Code, instr: Instr, address: Reg, *operands: Reg) -> Reg | None:
    if instr.op == "atomic_store":
        code.do(f"store atomic {operands[0]}, {address} monotonic, align {byte_size(operands[0].element)}")
        return None
    if instr.op == "atomic_load":
        return _load(code, instr.type, address)
    if instr.op == "atomic_cas":
        return _exchange_if(code, address, *operands)
    if instr.attr in ("fmin", "fmax", "smin", "smax", "umin", "umax"):
        return _locked_extreme(code, instr, address, operands[0])
    return code.let(instr.type, 0, f"atomicrmw {instr.attr} {address}, {operands[0]} monotonic")


def _locked_extreme(code: Code, instr: Instr, address: Reg, value: Reg) -> Reg:
    """Most candidates for a minimum or maximum lose, and then nothing is written."""
    word, end = f"i{BITS[instr.type]}", code.fresh("end")
    head = code.start_loop()
    bits = _load(code, word, address)
    old = code.cast("bitcast", bits, instr.type) if instr.type in FLOATS else bits
    new = code.cast("bitcast", reductions.combine(code, instr.variant, old, value), word)
    code.branch(code.compare("eq", new, bits), end)
    code.branch(code.compare("eq", _exchange_if(code, address, bits, new), bits), end)
    code.jump(head, then=end)
    return old
