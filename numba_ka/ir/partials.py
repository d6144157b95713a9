"""The partial derivatives of the ops on floats.

A rule takes the result and the operands, and gives one entry for each operand: a factor, a truth value
where the result is that operand or does not depend on it, or None where it never does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partialmethod

import numpy as np

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import TRUE, Const, Flags, Value


class Term:
    """A value on which Python's operators write instructions."""

    def __init__(self, builder: Builder, value: Value, flags: Flags) -> None:
        self.builder, self.value, self.flags = builder, value, flags

    def _emit(self, op: str, *operands: Term | float, attr: str | None = None) -> Term:
        values = [x.value if isinstance(x, Term) else self._constant(x) for x in operands]
        instr = self.builder.emit(op, "i1" if op == "fcmp" else self.value.type, *values, attr=attr)
        if op in ("fadd", "fsub", "fmul", "fdiv"):
            instr.flags = self.flags
        return Term(self.builder, instr, self.flags)

    def _constant(self, number: float) -> Const:
        return Const(self.value.type, float(np.float32(number) if self.value.type == "float" else number))

    def __add__(self, other: Term | float) -> Term:
        return self._emit("fadd", self, other)

    def __sub__(self, other: Term | float) -> Term:
        return self._emit("fsub", self, other)

    def __rsub__(self, other: float) -> Term:
        return self._emit("fsub", other, self)

    def __mul__(self, other: Term | float) -> Term:
        return self._emit("fmul", self, other)

    def __truediv__(self, other: Term) -> Term:
        return self._emit("fdiv", self, other)

    def __rtruediv__(self, other: float) -> Term:
        return self._emit("fdiv", other, self)

    def __neg__(self) -> Term:
        return self._emit("fneg", self)

    def __invert__(self) -> Term:
        return Term(self.builder, self.builder.binary("xor", self.value, TRUE), self.flags)

    def call(self, function: str, *others: Term | float) -> Term:
        return self._emit("math", self, *others, attr=function)

    def compare(self, predicate: str, other: Term | float) -> Term:
        return self._emit("fcmp", self, other, attr=predicate)

    equals = partialmethod(compare, "oeq")

    def zero_where(self, condition: Term) -> Term:
        return self._emit("select", condition, 0, self)

    def sign(self) -> Term:
        """1 or -1, by the sign bit."""
        return self._emit("math", 1, self, attr="copysign")


Factor = Term | float | None
Rule = Callable[..., Sequence[Factor]]


def _of_quotient(r: Term, a: Term, b: Term) -> Sequence[Factor]:
    reciprocal = 1 / b
    return reciprocal, -(r * reciprocal)


def _of_power(r: Term, x: Term, y: Term) -> Sequence[Factor]:
    return (y * x.call("pow", y - 1)).zero_where(y.equals(0)), (r * x.call("log")).zero_where(r.equals(0))


def _of_angle(r: Term, y: Term, x: Term) -> Sequence[Factor]:
    reciprocal = 1 / y.call("hypot", x)
    return x * reciprocal * reciprocal, -(y * reciprocal * reciprocal)


def _of_extreme(r: Term, a: Term, b: Term) -> Sequence[Factor]:
    return r.equals(a), ~r.equals(a)


def _of_remainder(r: Term, a: Term, b: Term) -> Sequence[Factor]:
    return 1, ((r - a) / b).call("rint")


def _of_tanh(r: Term, x: Term) -> Sequence[Factor]:
    """1 - r * r would lose all its digits in the tails."""
    decay = (x.call("fabs") * -2).call("exp")
    return (decay * 4 / ((decay + 1) * (decay + 1)),)


def _bell(x: Term) -> Term:
    return (-(x * x)).call("exp") * (2 / math.sqrt(math.pi))


def _over_circle(x: Term) -> Term:
    return 1 / ((1 - x) * (x + 1)).call("sqrt")


# By op, or for `math` by function. The front end declares the derivatives of tgamma and lgamma.
RULES: dict[str, Rule] = {
    "fadd": lambda r, a, b: (1, 1),
    "fsub": lambda r, a, b: (1, -1),
    "fmul": lambda r, a, b: (b, a),
    "fdiv": _of_quotient,
    "fneg": lambda r, x: (-1,),
    "select": lambda r, condition, a, b: (None, condition, ~condition),
    **dict.fromkeys(("fptrunc", "fpext", "freeze"), lambda r, x: (1,)),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint", "round", "stop_gradient"), lambda r, x: (None,)),
    "differential": lambda r, value, x, partial: (1, partial, None),
    "fabs": lambda r, x: (x.sign().zero_where(x.equals(0)),),
    "copysign": lambda r, a, b: (a.sign() * b.sign(), None),
    "sqrt": lambda r, x: (1 / r * 0.5,),
    "cbrt": lambda r, x: (1 / (r * r * 3),),
    "fma": lambda r, a, b, c: (b, a, 1),
    **dict.fromkeys(("fmin", "fmax"), _of_extreme),
    **dict.fromkeys(("fmod", "remainder"), _of_remainder),
    "nextafter": lambda r, a, b: (1, None),
    "exp": lambda r, x: (r,),
    "exp2": lambda r, x: (r * math.log(2),),
    "expm1": lambda r, x: (x.call("exp"),),
    "log": lambda r, x: (1 / x,),
    "log2": lambda r, x: (1 / x * (1 / math.log(2)),),
    "log10": lambda r, x: (1 / x * (1 / math.log(10)),),
    "log1p": lambda r, x: (1 / (x + 1),),
    "pow": _of_power,
    "hypot": lambda r, a, b: ((a / r).zero_where(r.equals(0)), (b / r).zero_where(r.equals(0))),
    "sin": lambda r, x: (x.call("cos"),),
    "cos": lambda r, x: (-x.call("sin"),),
    "tan": lambda r, x: (r * r + 1,),
    "asin": lambda r, x: (_over_circle(x),),
    "acos": lambda r, x: (-_over_circle(x),),
    "atan": lambda r, x: (1 / (x * x + 1),),
    "atan2": _of_angle,
    "sinh": lambda r, x: (x.call("cosh"),),
    "cosh": lambda r, x: (x.call("sinh"),),
    "tanh": _of_tanh,
    "asinh": lambda r, x: (1 / x.call("hypot", 1),),
    "acosh": lambda r, x: (1 / ((x - 1).call("sqrt") * (x + 1).call("sqrt")),),
    "atanh": lambda r, x: (1 / ((1 - x) * (x + 1)),),
    "erf": lambda r, x: (_bell(x),),
    "erfc": lambda r, x: (-_bell(x),),
}
