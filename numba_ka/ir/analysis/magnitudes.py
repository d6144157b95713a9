"""Bounds for floats that are made of integers and constants, such as `(x + 0.5) * 2`."""

from __future__ import annotations

import math
from typing import NamedTuple

from numba_ka.ir.model import BITS, FLOATS, Const, Function, Instr, Value, defined_by

_LIMITS = {"float": 32, "double": 256}


class Magnitude(NamedTuple):
    """The value is a multiple of `2**least`, and at most `2**most` in size. Rounding changes neither."""

    least: int
    most: int


def moderate_floats(function: Function) -> set[Value]:
    """The floats that are 0, or from 2**-32 to 2**64 in size. For float64, from 2**-256 to 2**512."""
    known: dict[Value, Magnitude] = {}
    for instr in function.instructions():
        found = _derive(instr, known) if instr.type in FLOATS else None
        if found and -_LIMITS[instr.type] <= found.least and found.most <= 2 * _LIMITS[instr.type]:
            known[instr] = found
    return set(known)


def _derive(instr: Instr, known: dict[Value, Magnitude]) -> Magnitude | None:
    if instr.op in ("sitofp", "uitofp"):
        widened = defined_by(instr.args[0], "zext", *["sext"] * (instr.op == "sitofp"))
        return Magnitude(0, BITS[(widened or instr).args[0].type])
    if instr.operation not in ("fadd", "fsub", "fmul", "fneg", "fabs", "fpext", "fptrunc", "select"):
        return None
    found = [_of_constant(arg) if isinstance(arg, Const) else known.get(arg) for arg in instr.args[-2:]]
    operands = [magnitude for magnitude in found if magnitude]
    if len(operands) < len(found):
        return None
    least, most = zip(*operands, strict=True)
    if instr.op == "fmul":
        return Magnitude(sum(least), sum(most))
    return Magnitude(min(least), max(most) + (instr.op in ("fadd", "fsub")))


def _of_constant(constant: Const) -> Magnitude | None:
    if not math.isfinite(constant.value):
        return None
    _, bottom = constant.value.as_integer_ratio()
    return Magnitude(1 - bottom.bit_length(), math.frexp(constant.value)[1])
