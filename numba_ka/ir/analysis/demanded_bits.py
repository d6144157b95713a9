"""How many of each integer's low bits can affect the kernel."""

from __future__ import annotations

from collections.abc import Iterable

from numba_ka.ir.model import BITS, INTEGERS, Instr, Value, constant_of

# The low bits of the result depend only on the low bits of the operands.
MODULAR = ("add", "sub", "mul", "and", "or", "xor", "select", "phi", "freeze", "trunc", "zext", "sext")


def demanded_bits(instrs: Iterable[Instr]) -> dict[Value, int]:
    """A value that nothing demands is absent."""
    demanded: dict[Value, int] = {}
    pending = list(instrs)
    while pending:
        instr = pending.pop()
        for position, arg in enumerate(instr.args):
            if isinstance(arg, Instr) and arg.type in INTEGERS:
                bits = min(_of_operand(instr, position, demanded.get(instr, 0)), BITS[arg.type])
                if bits > demanded.get(arg, 0):
                    demanded[arg] = bits
                    pending.append(arg)
    return demanded


def _of_operand(instr: Instr, position: int, wanted: int) -> int:
    if instr.type not in INTEGERS:
        return 64
    number = constant_of(instr.args[-1])
    if instr.op == "and" and number is not None and number >= 0:
        return min(wanted, int(number).bit_length())
    if instr.op in MODULAR or (instr.op == "shl" and position == 0):
        return wanted
    if instr.op in ("lshr", "ashr") and number is not None and number >= 0:
        return wanted + int(number)
    return 64
