"""Arithmetic as C expressions. Integers have no sign in the IR, so each operand is cast to the one it needs.

Signed overflow is undefined in C, so what may wrap is unsigned. C widens 8 and 16 bits to a signed int, in
which a product can overflow too, so those are computed in 32 bits and cast back.
"""

from __future__ import annotations

import math
import struct
from fractions import Fraction
from typing import NamedTuple

from numba_ka.ir.model import FLOATS, Const, Flags, Instr, unsigned
from numba_ka.ir.ops import FLOAT_BINARY, INTEGER_BINARY

_SIGNED = {"i1": "bool", "i8": "char", "i16": "short", "i32": "int", "i64": "long"}
_NARROW = ("char", "uchar", "short", "ushort")
_SUFFIXES = {"int": "", "uint": "u", "long": "L", "ulong": "UL"}

ATOM, UNARY, _CHOICE = range(3)
_RANKS = ("* / %", "+ -", "<< >>", "< <= > >=", "== !=", "&", "^", "|")
_LEVELS = {symbol: -len(_RANKS) + rank for rank, symbols in enumerate(_RANKS) for symbol in symbols.split()}

# The symbol, and whether its operands are signed. None: either, as long as both agree.
_OPERATORS: dict[str, tuple[str, bool | None]] = {
    **{"add": ("+", False), "sub": ("-", False), "mul": ("*", False), "shl": ("<<", False)},
    **{
        "and": ("&", None),
        "or": ("|", None),
        "xor": ("^", None),
        "lshr": (">>", False),
        "ashr": (">>", True),
    },
    **{"sdiv": ("/", True), "udiv": ("/", False), "srem": ("%", True), "urem": ("%", False)},
}
_FLOAT_OPERATORS = {"fadd": "+", "fsub": "-", "fmul": "*", "fdiv": "/"}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_INVERSES = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_OPPOSITES = {"ueq": "one", "ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt", "uno": "ord"}
_EXTREMES = {"smin": ("min", True), "smax": ("max", True), "umin": ("min", False), "umax": ("max", False)}
_BIT_COUNTS = {"ctpop": "popcount", "ctlz": "clz"}


class Expr(NamedTuple):
    text: str
    type: str  # in C
    level: int = ATOM  # ATOM, UNARY, a choice, or below 0 the rank of its binary operator
    constant: Const | None = None
    opposite: str = ""  # the text of its negation, if that needs no `!`

    @property
    def tight(self) -> str:
        """Its text as an operand of a unary operator."""
        return self.text if self.level in (ATOM, UNARY) else f"({self.text})"


def c_type(type: str, signed: bool = True) -> str:
    return type if type in FLOATS else "u" * (not signed and type != "i1") + _SIGNED[type]


def is_signed(value: Expr) -> bool:
    return not value.type.startswith("u")


def literal(constant: Const, signed: bool = True) -> Expr:
    type, number = c_type(constant.type, signed), constant.value
    if type == "bool":
        text = "true" if number else "false"
    elif type in FLOATS:
        text = _float_literal(number, type)
    else:
        number = number if signed else unsigned(number, constant.type)
        suffix = _SUFFIXES.get(type, "")
        digits = f"{number:#x}" if number >= 2**24 and not signed else str(number)
        lowest = number == {"int": -(2**31), "long": -(2**63)}.get(type)  # its magnitude would not fit
        text = f"({number + 1}{suffix} - 1)" if lowest else f"({type})" * (type in _NARROW) + digits + suffix
    return Expr(text, type, UNARY if text[0] in "-(" else ATOM, constant)


def _float_literal(number: float, type: str) -> str:
    """Exact: in decimal only where that needs no rounding."""
    if not math.isfinite(number):
        bits = struct.pack(">f" if type == "float" else ">d", number).hex()
        return f"as_{type}(0x{bits}{'u' if type == 'float' else 'UL'})"
    suffix = "f" * (type == "float")
    if Fraction(repr(float(number))) == Fraction(number) and len(repr(float(number))) < 12:
        return repr(float(number)) + suffix
    digits, exponent = float(number).hex().split("p")
    return f"{digits.rstrip('0')}p{exponent}{suffix} /* {number:.6g} */"


def cast(value: Expr, type: str) -> Expr:
    return value if value.type == type else Expr(f"({type}){value.tight}", type, UNARY)


def with_sign(value: Expr, signed: bool) -> Expr:
    """The same bits."""
    if value.type in ("bool", *FLOATS) or value.type.endswith("*"):
        return value
    if value.constant is not None:
        return literal(value.constant, signed)
    return cast(value, "u" * (not signed) + value.type.removeprefix("u"))


def call(function: str, type: str, *arguments: Expr | str) -> Expr:
    texts = (argument if isinstance(argument, str) else argument.text for argument in arguments)
    return Expr(f"{function}({', '.join(texts)})", type)


def binary(left: Expr, symbol: str, right: Expr, type: str) -> Expr:
    level = _LEVELS[symbol]
    loosest = min(level, _LEVELS["+"])  # few readers know the ranks beyond that of a sum

    def operand(value: Expr, first: bool) -> str:
        binds = value.level < 0 and (value.level < level or first) and value.level <= loosest
        return value.text if binds and symbol not in ("<<", ">>", "&", "^", "|") else value.tight

    return Expr(f"{operand(left, True)} {symbol} {operand(right, False)}", type, level)


def negation(truth: Expr) -> Expr:
    if truth.opposite:
        return truth._replace(text=truth.opposite, opposite=truth.text)
    return Expr(f"!{truth.tight}", "bool", UNARY)


def repeats_or_skips_operands(instr: Instr) -> bool:
    """Then they must be variables. An arm of `?:` would also become a branch."""
    unordered = instr.op == "fcmp" and instr.predicate in ("one", "ueq", "ord", "uno")
    return unordered or instr.operation in ("select", "cttz")


def arithmetic(instr: Instr, args: list[Expr]) -> Expr | None:
    """None for an op that is not plain arithmetic."""
    op = instr.op
    if op in INTEGER_BINARY:
        return _integer_operation(instr, *args)
    if op in FLOAT_BINARY:
        return binary(args[0], _FLOAT_OPERATORS[op], args[1], instr.type)
    if op == "fneg":
        return Expr(f"-{args[0].text}" if args[0].level == ATOM else f"-({args[0].text})", instr.type, UNARY)
    if op == "icmp":
        left, right = _agreeing(args, {"s": True, "u": False}.get(instr.predicate[0]))
        test, opposite = (
            binary(left, _RELATIONS[relation], right, "bool")
            for relation in (instr.predicate[-2:], _INVERSES[instr.predicate[-2:]])
        )
        return test._replace(opposite=opposite.text)
    if op == "fcmp":
        return _float_comparison(instr.predicate, *args)
    if op == "select":
        left, right = _agreeing(args[1:], None)
        return _unpromoted(Expr(f"{args[0].tight} ? {left.tight} : {right.tight}", left.type, _CHOICE))
    if op == "math":
        return _function(instr, args)
    return _conversion(instr, args[0]) if len(args) == 1 else None


def _agreeing(args: list[Expr] | tuple[Expr, ...], signed: bool | None) -> list[Expr]:
    if signed is None:
        signed = all(is_signed(arg) for arg in args if arg.constant is None)
    return [with_sign(arg, signed) for arg in args]


def _unpromoted(value: Expr) -> Expr:
    return Expr(f"({value.type}){value.tight}", value.type, UNARY) if value.type in _NARROW else value


def _integer_operation(instr: Instr, left: Expr, right: Expr) -> Expr:
    if instr.type == "i1" and instr.op == "xor" and right.text == "true":
        return negation(left)
    symbol, signed = _OPERATORS[instr.op]
    if instr.op == "add" and right.constant and (less := Const(instr.type, -right.constant.value)).value > 0:
        symbol, right = "-", literal(less)
    operands = _agreeing((left, right), Flags.NSW in instr.flags or signed)
    type = operands[0].type
    if type in _NARROW and symbol in ("*", "<<"):
        operands[0] = cast(operands[0], "int" if is_signed(operands[0]) else "uint")
    return _unpromoted(binary(operands[0], symbol, operands[1], type))


def _float_comparison(predicate: str, left: Expr, right: Expr) -> Expr:
    def holds(a: Expr, symbol: str, b: Expr) -> Expr:
        return binary(a, symbol, b, "bool")

    if predicate in _OPPOSITES:
        return negation(_float_comparison(_OPPOSITES[predicate], left, right))
    if predicate == "one":
        return holds(holds(left, "<", right), "|", holds(left, ">", right))
    if predicate == "ord":
        return holds(holds(left, "==", left), "&", holds(right, "==", right))
    return holds(left, _RELATIONS[predicate[1:]], right)


def _function(instr: Instr, args: list[Expr]) -> Expr:
    name = instr.variant
    if name in _EXTREMES:
        name, signed = _EXTREMES[name]
        args = _agreeing(args, signed)
    elif name == "cttz":  # OpenCL C 1.2 has no ctz
        value = with_sign(args[0], False)
        return call("popcount", value.type, f"({value.type})(~{value.tight} & ({value.tight} - 1))")
    return call(_BIT_COUNTS.get(name, name), args[0].type, *args)


def _conversion(instr: Instr, value: Expr) -> Expr | None:
    op, type = instr.op, instr.type
    if op == "bitcast":
        target = c_type(type, signed=False)
        return call(f"as_{target}", target, value)
    if op == "trunc":
        return cast(value, c_type(type))
    if op in ("sext", "sitofp", "zext", "uitofp"):
        return cast(with_sign(value, op[0] == "s"), c_type(type))
    if op == "ptrtoint":
        return cast(cast(value, "ulong"), c_type(type, signed=False))
    if op in ("fptosi", "fptoui", "fptrunc", "fpext"):
        return cast(value, c_type(type, op != "fptoui"))
    return None
