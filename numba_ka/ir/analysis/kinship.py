"""A quick and coarse test for values that are computed alike, though perhaps from other elements."""

from __future__ import annotations

from collections.abc import Hashable

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.model import Function, Instr, Value


def find_kinds(function: Function) -> dict[Value, int]:
    """Equal for values that may be one formula. It needs the blocks in reverse postorder."""
    numbers: dict[Hashable, int] = {}
    kinds: dict[Value, int] = {}
    for instr in function.instructions():
        operands = [kinds.get(arg) if isinstance(arg, Instr) else arg for arg in instr.args]
        if instr.op == "load":
            key: Hashable = instr.type, split_pointer(instr.args[0])[0]
        elif instr.op == "phi":
            key = instr.type, frozenset(operands)
        elif (
            instr.op in ("add", "sub") and (moving := [a for a in instr.args if a in kinds]) == instr.args[:1]
        ):
            kinds[instr] = kinds[moving[0]]  # as `x + 1`, which is the next item's `x`
            continue
        else:
            key = instr.op, instr.type, instr.attr, *operands
        kinds[instr] = numbers.setdefault(key, len(numbers))
    return kinds
