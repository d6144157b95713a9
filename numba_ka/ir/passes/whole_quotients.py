"""Computes `int(total / 9)`, `round(total / 9)` and `int(0.25 * total + 0.5)` in integers.

With numbers this small, float64 cannot round a quotient across a whole number or a half.
"""

from __future__ import annotations

from fractions import Fraction

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.intervals import within
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, constant_of, defined_by
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.specialization import Specialization

_DIVIDENDS, _LARGEST_TERM = (0, 2**32), 2**16
_ROUNDINGS = ("floor", "ceil", "trunc", "rint")


@ir_pass
def divide_as_integers(function: Function, specialization: Specialization) -> None:
    forms = {i: form for i in function.instructions() if i.op in ("fptosi", "fptoui") and (form := _form(i))}
    if not forms:
        return
    ranges = Ranges(function, specialization, ControlFlow(function))

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in forms or not within(ranges.of(forms[instr][0]), _DIVIDENDS):
            return None
        whole, factor, rounding = forms[instr]
        dividend = builder.binary("mul", builder.resize(whole, "i64", "zext"), factor.numerator)
        return builder.resize(_quotient(builder, dividend, factor.denominator, rounding), instr.type)

    rewrite(function, expand)
    simplify_with_ranges(function, specialization)


def _form(cast: Instr) -> tuple[Value, Fraction, str] | None:
    """The integer, its factor, and how their product is rounded."""
    number, rounding = cast.args[0], "floor"
    if (call := defined_by(number, "math")) and call.variant in _ROUNDINGS:
        number, rounding = call.args[0], call.variant
    if (total := defined_by(number, "fadd")) and constant_of(total.args[1]) == 0.5:
        if rounding not in ("floor", "trunc"):
            return None
        number, rounding = total.args[0], "half up"
    step = defined_by(number, "fdiv", "fmul") if number.type == "double" else None
    if step is None:
        return None
    other, constant = step.args[::-1] if step.op == "fmul" and isinstance(step.args[0], Const) else step.args
    source = defined_by(other, "sitofp", "uitofp")
    if not (source and isinstance(constant, Const) and 1 / _LARGEST_TERM <= constant.value <= _LARGEST_TERM):
        return None
    factor = Fraction(constant.value) ** (1 if step.op == "fmul" else -1)
    is_short = max(factor.numerator, factor.denominator) <= _LARGEST_TERM and source.args[0].type != "i1"
    return (source.args[0], factor, rounding) if is_short else None


def _quotient(builder: Builder, dividend: Value, divisor: int, rounding: str) -> Value:
    bias = {"ceil": divisor - 1, "half up": divisor // 2, "rint": divisor // 2}.get(rounding, 0)
    raised = builder.binary("add", dividend, bias)
    quotient = builder.binary("udiv", raised, divisor)
    if rounding != "rint" or divisor % 2:
        return quotient
    is_tie = builder.compare("eq", builder.binary("urem", raised, divisor), 0)
    return builder.select(is_tie, builder.binary("and", quotient, -2), quotient)
