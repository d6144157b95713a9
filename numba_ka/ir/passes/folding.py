"""Local rules that replace one instruction by something simpler."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from numba_ka.ir.analysis.intervals import NEGATED, SWAPPED, WHOLE
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import (
    BITS,
    FALSE,
    INTEGERS,
    TRUE,
    Const,
    Flags,
    Instr,
    Value,
    constant_of,
    defined_by,
    unsigned,
)
from numba_ka.ir.ops import FLOAT_BINARY, INTEGER_BINARY

_COMMUTATIVE = ("add", "mul", "and", "or", "xor")
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    **{"add": operator.add, "sub": operator.sub, "mul": operator.mul},
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor},
    **{"shl": operator.lshift, "lshr": operator.rshift, "ashr": operator.rshift},
    **{"udiv": operator.floordiv, "urem": operator.mod, "floor_rem": operator.mod},
    "sdiv": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "srem": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
    **{"smin": min, "umin": min, "smax": max, "umax": max},
    **{"fadd": operator.add, "fsub": operator.sub, "fmul": operator.mul, "fdiv": operator.truediv},
}
_UNSIGNED = ("lshr", "udiv", "urem", "umin", "umax")
# Only functions whose result is exact, so that a folded call and a run-time call agree.
_EXACT_MATH = {"sqrt": np.sqrt, "fabs": np.abs, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc}
_NUMPY_TYPES: dict[str, Any] = {"float": np.float32, "double": np.float64}
_RIGHT_IDENTITY = dict.fromkeys(("add", "sub", "or", "xor", "shl", "lshr", "ashr", "ptradd"), 0)
_RIGHT_IDENTITY |= dict.fromkeys(("mul", "sdiv", "udiv"), 1)


def integer_operation(op: str, type: str, a: int, b: int) -> int | None:
    """The result before wrapping, or None where it is undefined."""
    if op in ("shl", "lshr", "ashr") and not 0 <= b < BITS[type]:
        return None
    if (op.endswith(("div", "rem")) and b == 0) or (op == "floor_rem" and b < 0):
        return None
    if op in _UNSIGNED:
        a, b = unsigned(a, type), unsigned(b, type)
    return int(_ARITHMETIC[op](a, b))


def integer_comparison(predicate: str, type: str, a: int, b: int) -> bool:
    if predicate[0] == "u":
        a, b = unsigned(a, type), unsigned(b, type)
    elif type == "i1":
        a, b = -a, -b
    return bool(getattr(operator, predicate[-2:])(a, b))


def integer_cast(op: str, source: str, value: int) -> int:
    if op in ("zext", "uitofp"):
        return unsigned(value, source)
    return -value if source == "i1" else value


def evaluate(instr: Instr, values: list[Any]) -> Any:
    """A pure instruction's result on these numbers, before wrapping, or None if it is not known."""
    op, type, source = instr.op, instr.type, instr.args[0].type
    if op in ("select", "freeze"):
        return values[0] if op == "freeze" else values[2 - values[0]]
    if op in INTEGER_BINARY or (op == "math" and instr.variant in _ARITHMETIC):
        return integer_operation(instr.operation, type, *values)
    if op == "icmp" and source in INTEGERS:
        return integer_comparison(instr.predicate, source, *values)
    if op in ("trunc", "zext", "sext"):
        return integer_cast(op, source, values[0])
    if op in ("fptosi", "fptoui"):
        return int(values[0]) if math.isfinite(values[0]) and abs(values[0]) < WHOLE[type][1] else None
    if op in ("sitofp", "uitofp"):
        number = integer_cast(op, source, values[0])
        return float(_NUMPY_TYPES[type](number)) if abs(number) < 2**53 else None
    if op == "fcmp" and instr.predicate[1:] in ("eq", "ne", "lt", "le", "gt", "ge"):
        unordered = any(map(math.isnan, values))
        return instr.predicate[0] == "u" if unordered else getattr(operator, instr.predicate[1:])(*values)
    if type not in _NUMPY_TYPES or op == "bitcast" or source not in _NUMPY_TYPES:
        return None
    with np.errstate(all="ignore"):
        numbers = [_NUMPY_TYPES[type](value) for value in values]
        if op in FLOAT_BINARY:
            return float(_ARITHMETIC[op](*numbers))
        if op == "math" and instr.variant in _EXACT_MATH:
            return float(_EXACT_MATH[instr.variant](numbers[0]))
        return {"fptrunc": float(numbers[0]), "fpext": values[0], "fneg": -values[0]}.get(op)


def fold(instr: Instr, builder: Builder) -> Value | None:
    """A replacement for a pure instruction. Constants move to the right, in place."""
    values = [constant_of(arg) for arg in instr.args]
    if values and None not in values and instr.op != "select":
        result = evaluate(instr, values)
        if result is not None:
            return Const(instr.type, result)
    if instr.op in (*_COMMUTATIVE, "icmp") and values[0] is not None and values[1] is None:
        instr.args.reverse()
        if instr.op == "icmp":
            instr.attr = SWAPPED[instr.predicate]
    if instr.op in INTEGER_BINARY or instr.op == "ptradd":
        return _fold_binary(instr, builder)
    rule = _RULES.get(instr.op)
    return rule(instr, builder) if rule else None


def _fold_binary(instr: Instr, builder: Builder) -> Value | None:
    op, (left, right) = instr.op, instr.args
    number = constant_of(right)
    if left == right and op in ("and", "or", "xor", "sub"):
        return left if op in ("and", "or") else Const(instr.type, 0)
    if number is None:
        if op == "sub" and (total := defined_by(left, "add")) and right in total.args:
            return total.args[total.args[0] == right]
        power = defined_by(frozen.args[0], "shl") if (frozen := defined_by(right, "freeze")) else None
        if op in ("udiv", "urem") and power and constant_of(power.args[0]) == 1:
            if op == "urem":
                return builder.binary("and", left, builder.binary("add", right, -1))
            return builder.emit("freeze", left.type, builder.binary("lshr", left, power.args[1]))
        return None
    all_ones = right == Const(right.type, -1)
    if number == _RIGHT_IDENTITY.get(op) or (op == "and" and all_ones):
        return left
    if (number == 0 and op in ("mul", "and")) or (op == "or" and all_ones):
        return right
    if op == "sub":
        return builder.binary("add", left, -number)
    if op in ("udiv", "urem") and number > 0 and number & (number - 1) == 0:
        shift = number.bit_length() - 1
        return (
            builder.binary("lshr", left, shift) if op == "udiv" else builder.binary("and", left, number - 1)
        )
    if op in _COMMUTATIVE and (inner := defined_by(left, op)) and isinstance(inner.args[1], Const):
        return builder.binary(op, inner.args[0], _ARITHMETIC[op](inner.args[1].value, number))
    if op == "and" and number > 0 and (total := defined_by(left, "add")):  # as in `global_index % 32`
        for term, other in (total.args, total.args[::-1]):
            factor = constant_of(product.args[1]) if (product := defined_by(term, "mul")) else None
            if factor and factor & -factor > number:
                return builder.binary("and", other, number)
    if op == "xor" and right == TRUE and (comparison := defined_by(left, "icmp")):
        return builder.compare(NEGATED[comparison.predicate], *comparison.args)
    return None


def _fold_select(instr: Instr, builder: Builder) -> Value | None:
    condition, if_true, if_false = instr.args
    if isinstance(condition, Const) or if_true == if_false:
        return if_false if condition == FALSE else if_true
    if instr.type != "i1":
        return None
    # The front end freezes whatever could be poison, so these need not short-circuit.
    if if_true == TRUE or if_false == FALSE:
        return builder.binary(
            *(("or", condition, if_false) if if_true == TRUE else ("and", condition, if_true))
        )
    if if_true == FALSE or if_false == TRUE:
        negation = builder.binary("xor", condition, TRUE)
        return builder.binary(
            *(("or", negation, if_true) if if_false == TRUE else ("and", negation, if_false))
        )
    return None


def _fold_comparison(instr: Instr, builder: Builder) -> Value | None:
    left, right = instr.args
    if left == right:
        return Const("i1", instr.predicate.endswith(("eq", "le", "ge")))
    for one, other, predicate in ((left, right, instr.predicate), (right, left, SWAPPED[instr.predicate])):
        flipped = defined_by(one, "xor")
        bit = constant_of(flipped.args[1]) if flipped and flipped.args[0] == other else None
        if bit and bit > 0 and bit & (bit - 1) == 0 and one.type != "i1" and predicate[1] in "gl":
            # Flipping a bit makes a number greater just where that bit was clear.
            return builder.compare(
                "eq" if predicate[1] == "g" else "ne", builder.binary("and", other, bit), 0
            )
    truth, other = (_before_widening(side) for side in instr.args)
    if truth is not left and truth.type == other.type == "i1" and instr.predicate in ("eq", "ne"):
        differs = builder.binary("xor", truth, other)
        return differs if instr.predicate == "ne" else builder.binary("xor", differs, TRUE)
    if truth.type == "i1" and instr.predicate in ("eq", "ne") and constant_of(right) in (0, 1):
        same = (instr.predicate == "eq") == bool(constant_of(right))
        return truth if same else builder.binary("xor", truth, TRUE)
    return None


def _before_widening(value: Value) -> Value:
    widened = defined_by(value, "zext")
    return widened.args[0] if widened else value


def _fold_resize(instr: Instr, builder: Builder) -> Value | None:
    inner = defined_by(instr.args[0], "zext", "sext", "trunc")
    if inner is None:
        return None
    if instr.op in ("trunc", inner.op) or inner.op == "zext":
        return builder.resize(inner.args[0], instr.type, inner.op)
    return None


def _fold_round_trip(instr: Instr, builder: Builder) -> Value | None:
    if instr.args[0].type == instr.type:  # a cast between pointers, which would hide where they lead
        return instr.args[0]
    inner = defined_by(instr.args[0], "fpext" if instr.op == "fptrunc" else "bitcast")
    return inner.args[0] if inner and inner.args[0].type == instr.type else None


def _fold_whole_float(instr: Instr, builder: Builder) -> Value | None:
    """As in `x - math.floor(x)`. What does not fit is unspecified, and adding zero turns -0.0 into 0.0."""
    frozen = defined_by(instr.args[0], "freeze")
    cast = frozen and defined_by(frozen.args[0], "fptosi")
    whole = cast and defined_by(cast.args[0], "math")
    if whole is None or whole.variant not in ("floor", "ceil", "trunc", "rint", "round"):
        return None
    total = builder.binary("fadd", whole, Const(whole.type, 0.0))
    if whole.type == instr.type:
        return total
    return builder.emit("fpext" if instr.type == "double" else "fptrunc", instr.type, total)


def _fold_sum(instr: Instr, builder: Builder) -> Value | None:
    terms = [arg for arg in instr.args if constant_of(arg) != 0]
    return terms[0] if len(terms) == 1 and Flags.NSZ in instr.flags else None


_RULES: dict[str, Callable[[Instr, Builder], Value | None]] = {
    **{"select": _fold_select, "icmp": _fold_comparison, "sitofp": _fold_whole_float, "fadd": _fold_sum},
    **dict.fromkeys(("trunc", "zext", "sext"), _fold_resize),
    **dict.fromkeys(("fptrunc", "bitcast"), _fold_round_trip),
}
