"""Divides floats by a constant of few digits with a product and a multiply-add. Results keep their bits."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from numba_ka.ir.analysis.magnitudes import FORMATS, least_size
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Flags, Function, Instr, Value, constant_of

LARGEST_DIVISOR = {"float": 2.0**60, "double": 2.0**480}  # by which no moderate float underflows


def is_exact_division(instr: Instr) -> bool:
    """Not by a power of two, whose reciprocal LLVM multiplies by, nor by an extreme constant."""
    if instr.op != "fdiv" or (instr.type == "float" and Flags.AFN in instr.flags):
        return False
    divisor, largest = constant_of(instr.args[1]), LARGEST_DIVISOR[instr.type]
    return divisor is None or (1 / largest < abs(divisor) < largest and abs(math.frexp(divisor)[0]) != 0.5)


@ir_pass
def divide_by_short_constants(function: Function) -> None:
    """Those such as `(v + 65) / 18`, whose dividend cannot be tiny, need no test."""

    def expand(instr: Instr, builder: Builder) -> Value | None:
        parts = two_part_reciprocal(instr.args[1]) if is_exact_division(instr) else None
        if parts and least_size(instr.args[0]) * abs(parts[1].value) >= float(FORMATS[instr.type].tiny):
            return times_parts(builder, instr.args[0], *parts)
        return None

    if function.uses("fdiv"):
        rewrite(function, expand)


def two_part_reciprocal(divisor: Value) -> tuple[Const, Const] | None:
    """If the divisor has n bits of p, no quotient is within 2**-(p + 1 + n) of a tie, relatively.

    The product with these parts is off by at most 2**(2 - 2p). They have one sign, for zeros and infinities.
    """
    if not isinstance(divisor, Const):
        return None
    limits, exact = FORMATS[divisor.type], 1 / Fraction(divisor.value)
    if not math.ldexp(math.frexp(divisor.value)[0], limits.nmant - 3).is_integer():
        return None
    high = limits.dtype.type(float(exact))
    if abs(Fraction(float(high))) > abs(exact):
        high = np.nextafter(high, limits.dtype.type(0))
    low = limits.dtype.type(float(exact - Fraction(float(high))))
    return Const(divisor.type, float(high)), Const(divisor.type, float(low))


def times_parts(builder: Builder, dividend: Value, high: Const, low: Const) -> Value:
    return builder.math("fma", dividend, high, builder.binary("fmul", dividend, low))
