"""Each computing instruction as a Python expression in `{0}`, `{1}` and `{2}`, and what those call.

An integer is held signed, an i1 as 0 or 1, a pointer as an address and a float32 as the equal Python float.
Wrapping and rounding go through ctypes, which debuggers cannot step into.
"""

from __future__ import annotations

import ctypes
import math
import operator
import struct
import threading
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from numba_ka.ir.model import BITS, FLOATS, Instr
from numba_ka.ir.variants import EXACT_MATH, LIBRARY_MATH

_CELLS: dict[str, Any] = {
    **{f"i{bits}": getattr(ctypes, f"c_int{bits}") for bits in (8, 16, 32, 64)},
    "i1": ctypes.c_bool,
    "ptr": ctypes.c_int64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}
_PACKINGS = {"i32": "<i", "i64": "<q", "float": "<f", "double": "<d"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "no": "rd"}
_SPECIAL_ORDERED = {"ne": "{0} < {1} or {0} > {1}", "rd": "{0} == {0} and {1} == {1}"}

# `{u0}` and `{s0}` are an operand read as unsigned and as signed, and `{bits}` is the width.
_EXACT = {
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "ashr": "{0} >> {1} % {bits}",
    "ptradd": "{0} + {1}",
    "select": "{1} if {0} else {2}",
    "fneg": "-{0}",
    "zext": "+{u0}",
    "sext": "{s0}",
    "srem": "-(-{0} % $abs({1})) if {0} < 0 else {0} % $abs({1})",
    "result": "{0}[{attr}]",
    **dict.fromkeys(("freeze", "fpext", "addrspacecast", "converted"), "{0}"),
    "smin": "$min({0}, {1})",
    "smax": "$max({0}, {1})",
    "umin": "{1} if {u1} < {u0} else {0}",
    "umax": "{1} if {u1} > {u0} else {0}",
    "ctpop": "{u0}.bit_count()",
    "ctlz": "{bits} - {u0}.bit_length()",
    "cttz": "({0} & -{0}).bit_length() - 1 if {0} else {bits}",
}
# These are then wrapped or rounded. A float64 is wide enough that rounding twice does no harm.
_NARROWED = {
    **dict.fromkeys(("add", "fadd"), "{0} + {1}"),
    **dict.fromkeys(("sub", "fsub"), "{0} - {1}"),
    **dict.fromkeys(("mul", "fmul"), "{0} * {1}"),
    "fdiv": "{0} / {1} if {1} else $real($float64({0}) / {1})",
    "shl": "{0} << {1} % {bits}",
    "lshr": "{u0} >> {1} % {bits}",
    "udiv": "{u0} // {u1}",
    "urem": "{u0} % {u1}",
    "sdiv": "{0} // {1} if ({0} < 0) == ({1} < 0) else -(-{0} // {1})",
    **dict.fromkeys(("trunc", "fptrunc", "ptrtoint"), "{0}"),
    "inttoptr": "{u0}",
    **dict.fromkeys(("fptosi", "fptoui"), "$int({0}) if -2e19 < {0} < 2e19 else 0"),
    "abs": "$abs({0})",
    "bswap": "$int.from_bytes({u0}.to_bytes({bits} // 8, 'little'), 'big')",
    "bitreverse": "$int($format({u0}, '0{bits}b')[::-1], 2)",
}
_TO_FLOAT = {
    ("sitofp", "double"): "$real({s0})",
    ("uitofp", "double"): "$real({u0})",
    ("sitofp", "float"): "$float({s0}).value if $abs({0}) < 2**53 else $int64({0}).astype($float32).item()",
    ("uitofp", "float"): "$float({u0}).value if {u0} < 2**53 else $uint64({u0}).astype($float32).item()",
}


def unseen(call: str) -> str:
    """An expression that runs Python code of ours, which debuggers must pass over."""
    return f"($pause(), {call}, $resume())[1]"


def formula(instr: Instr) -> str | None:
    """The expression for an instruction that only computes, or None for any other."""
    form = _form(instr)
    if form is None:
        return None
    fields = {"bits": BITS[instr.type], "attr": instr.attr}
    for number, arg in enumerate(instr.args[:2]):
        if arg.type in BITS:
            plain, is_bool = f"{{{number}}}", arg.type == "i1"
            fields[f"u{number}"] = plain if is_bool else f"({plain} & {2 ** BITS[arg.type] - 1:#x})"
            fields[f"s{number}"] = f"(-{plain})" if is_bool else plain
    return form.format("{0}", "{1}", "{2}", **fields)


def _form(instr: Instr) -> str | None:
    op, type_ = instr.op, instr.type
    if op == "math" and type_ in FLOATS:
        name = f"{instr.variant}_{type_}" if f"{instr.variant}_{type_}" in _MATH else instr.variant
        call = f"$math_{name}({', '.join(['{0}', '{1}', '{2}'][: len(instr.args)])})"
        return _narrowed(unseen(call) if name in _WRITTEN_HERE else f"$real({call})", type_)
    op = instr.operation
    if op == "icmp":
        view = instr.predicate[:-2]
        return f"{{{view}0}} {_COMPARISONS[instr.predicate[-2:]]} {{{view}1}}"
    if op == "fcmp":
        return _float_comparison(instr.predicate)
    if op == "bitcast":
        source = instr.args[0].type
        return "{0}" if source == type_ else f"$unpack_{type_}($pack_{source}({{0}}))[0]"
    if op in _NARROWED:
        return _narrowed(_NARROWED[op], type_)
    return _EXACT.get(op) or _TO_FLOAT.get((op, type_))


def _narrowed(expression: str, type_: str) -> str:
    if type_ == "i1":
        return f"({expression}) & 1"
    return expression if type_ == "double" else f"${type_}({expression}).value"


def _float_comparison(predicate: str) -> str:
    if predicate in ("true", "false"):
        return predicate.title()
    if predicate.startswith("u"):
        return f"not ({_float_comparison('o' + _OPPOSITES[predicate[1:]])})"
    return _SPECIAL_ORDERED.get(predicate[1:]) or f"{{0}} {_COMPARISONS[predicate[1:]]} {{1}}"


def _fma(x: float, y: float, z: float) -> float:
    if not all(map(math.isfinite, (x, y, z))):
        return z if math.isfinite(x) and math.isfinite(y) else x * y + z
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        return float(exact) if exact else x * y + z
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _fma32(x: float, y: float, z: float) -> float:
    """The product is exact. The sum is rounded to an odd last bit, so that float32 can round it again."""
    total = x * y + z
    if not math.isfinite(total) or not (lost := math.fsum((x * y, z, -total))):
        return total
    return total if total / math.ulp(total) % 2 else math.nextafter(total, lost * math.inf)


def _round(x: float) -> float:
    """Halves go away from zero."""
    fraction, whole = math.modf(x)
    return whole + math.copysign(abs(fraction) >= 0.5, x)


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except (OverflowError, ValueError):
        return math.copysign(math.inf, x) if x > -1 else math.nan


def _or_else(function: Callable[..., float], result: float) -> Callable[..., float]:
    def never_raising(*operands: float) -> float:
        try:
            return function(*operands)
        except (OverflowError, ValueError):
            return result

    return never_raising


def _next_after32(x: float, y: float) -> float:
    return float(np.nextafter(np.float32(x), np.float32(y)))


_WRITTEN_HERE: dict[str, Callable[..., float]] = {
    "fma": _fma,
    "fma_float": _fma32,
    "nextafter_float": _next_after32,
    "round": _round,
    "tgamma": _gamma,
    "lgamma": _or_else(math.lgamma, math.inf),
    "remainder": _or_else(math.remainder, math.nan),
}
_MATH: dict[str, Any] = {
    **{name: getattr(np, name, None) or getattr(math, name, None) for name in (*EXACT_MATH, *LIBRARY_MATH)},
    **_WRITTEN_HERE,
}


def _unsigned(value: int) -> int:
    return value % 2**64


_UPDATES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("add", "fadd"), operator.add),
    **dict.fromkeys(("smin", "fmin"), min),
    **dict.fromkeys(("smax", "fmax"), max),
    "umin": lambda old, new: min(old, new, key=_unsigned),
    "umax": lambda old, new: max(old, new, key=_unsigned),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "xchg": lambda old, new: new,
    "cas": lambda old, expected, new: new if old == expected else old,
}
_updating = threading.RLock()  # another thread may be launching on the same array


def _atomic(variant: str, cell: Any, *operands: Any) -> Any:
    with _updating:
        old = cell.value
        cell.value = _UPDATES[variant](old, *operands)
    return old


SUPPORT: dict[str, Any] = {
    **_CELLS,
    **{f"at_{type_}": cell.from_address for type_, cell in _CELLS.items()},
    **{f"pack_{type_}": struct.Struct(code).pack for type_, code in _PACKINGS.items()},
    **{f"unpack_{type_}": struct.Struct(code).unpack for type_, code in _PACKINGS.items()},
    **{f"math_{name}": function for name, function in _MATH.items()},
    **{f"{kind}{bits}": getattr(np, f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": getattr(np, f"float{bits}") for bits in (16, 32, 64)},
    **{function.__name__: function for function in (abs, min, max, int, bool, format)},
    "real": float,
    "atomic": _atomic,
}
