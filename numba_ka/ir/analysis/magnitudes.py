"""Bounds for floats that are made of integers and constants, such as `(x + 0.5) * 2`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from numba_ka.ir.model import BITS, FLOATS, Const, Flags, Function, Instr, Value, defined_by

FORMATS: dict[str, np.finfo[Any]] = {"float": np.finfo(np.float32), "double": np.finfo(np.float64)}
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


def least_size(value: Value, depth: int = 6) -> float:
    """A float is 0, NaN or at least so large. A sum with a constant is, even if it fuses with a product."""
    if isinstance(value, Const):
        return abs(value.value) if math.isfinite(value.value) else 0.0
    if not (depth and isinstance(value, Instr)):
        return 0.0
    operation, limits = value.operation, FORMATS[value.type]
    if operation in ("sitofp", "uitofp", "floor", "ceil", "trunc", "rint"):
        return 1.0
    if operation in ("sqrt", "fpext"):
        least = float(FORMATS[value.args[0].type].smallest_subnormal)
        return math.sqrt(least) / 2 if operation == "sqrt" else least
    if operation in ("fadd", "fsub") and Flags.REASSOC not in value.flags:
        constants = [least_size(arg) for arg in value.args if isinstance(arg, Const)]
        return max(constants, default=0.0) * float(limits.eps) ** 2 / 16
    if operation in ("fneg", "fabs", "fmul"):
        return min(math.prod(least_size(arg, depth - 1) for arg in value.args) / 2, 1.0)
    return 0.0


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
