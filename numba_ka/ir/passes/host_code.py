"""Writes steps of the IR as a Python function, which is quick enough to run at each launch.

It never raises: the kernel may have guarded a step with a branch that the host does not see.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from ctypes import c_float
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from numba_ka.ir.model import FLOATS, Const, Instr, Param, Value, wrap
from numba_ka.ir.passes.folding import integer_cast, integer_comparison, integer_operation
from numba_ka.ir.variants import EXACT_MATH, LIBRARY_MATH
from numba_ka.specialization import Parameter

_NUMPY_TYPES: dict[str, Any] = {"float": np.float32, "double": np.float64}
_SLOTS = {"i8": "b7x", "i16": "h6x", "i32": "i4x", "i64": "q", "float": "f4x", "double": "d"}
# In float64. Rounding such a result again gives float32's own.
_INLINE = {
    **{"fadd": "{0} + {1}", "fsub": "{0} - {1}", "fmul": "{0} * {1}", "fptrunc": "{0}"},
    **{"fdiv": "{0} / {1} if {1} else {0} * copysign(inf, {1})", "sqrt": "sqrt({0}) if {0} >= 0 else nan"},
}
_UNROUNDED = {
    **{"fneg": "-{0}", "fabs": "abs({0})", "fpext": "{0}", "freeze": "{0}"},
    **{"select": "{1} if {0} else {2}", "and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}"},
}
_ORDERED = {"oeq": "==", "olt": "<", "ole": "<=", "ogt": ">", "oge": ">=", "une": "!="}
FLOAT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in (*EXACT_MATH, *LIBRARY_MATH) if hasattr(np, name)},
    **{"erf": math.erf, "erfc": math.erfc},
    "round": lambda x: np.trunc(x) + np.copysign(abs(x - np.trunc(x)) >= 0.5, x),
    "remainder": lambda x, y: _or_else(math.nan, math.remainder, x, y),  # NumPy's has another meaning
    "lgamma": lambda x: _or_else(math.inf, math.lgamma, x),
    "tgamma": lambda x: _or_else(math.nan if x < 0 else math.copysign(math.inf, x), math.gamma, x),
}


@dataclass
class HostValues:
    """Parameters that the host computes before each launch. It pickles."""

    steps: list[Instr] = field(default_factory=list)  # each after its operands
    results: dict[Parameter, Instr] = field(default_factory=dict)

    @property
    def inputs(self) -> list[Parameter]:
        found = (arg.parameter for step in self.steps for arg in step.args if isinstance(arg, Param))
        return list(dict.fromkeys(found))

    def function(self, inputs: Sequence[Parameter], results: Sequence[Parameter]) -> Callable[[bytes], bytes]:
        """It takes and gives an 8-byte slot for each of these."""
        scope: dict[str, Any] = {
            **{name: getattr(math, name) for name in ("copysign", "sqrt", "inf", "nan")},
            **{"single": c_float, "evaluate": evaluate, "fused": _fused},
            **{"unpack": _layout(inputs).unpack, "pack": _layout(results).pack},
        }
        names: dict[object, str] = {item: f"v{n}" for n, item in enumerate([*inputs, *self.steps])}

        def name(value: Value) -> str:
            if isinstance(value, Const):
                scope[text := f"c{len(scope)}"] = _typed(value.value, value.type)
                return text
            return names[value.parameter if isinstance(value, Param) else value]

        lines = [f"({''.join(f'{names[parameter]}, ' for parameter in inputs)}) = unpack(slots)"]
        for step in self.steps:
            scope[f"step_{names[step]}"] = step
            lines.append(
                f"{names[step]} = {_expression(step, f'step_{names[step]}', list(map(name, step.args)))}"
            )
        lines.append(f"return pack({', '.join(names[self.results[parameter]] for parameter in results)})")
        exec("\n    ".join(["def compute(slots):", *lines]), scope)
        return scope["compute"]


def _layout(parameters: Sequence[Parameter]) -> struct.Struct:
    return struct.Struct("<" + "".join(_SLOTS[parameter.type] for parameter in parameters))


def _expression(step: Instr, own_name: str, operands: list[str]) -> str:
    name, single = step.operation, step.type == "float"
    if name in _UNROUNDED:
        return _UNROUNDED[name].format(*operands)
    if name == "fcmp" and step.predicate in _ORDERED:
        return f" {_ORDERED[step.predicate]} ".join(operands)
    if (name, step.type) == ("trunc", "i32"):
        return f"({operands[0]} + {2**31} & {2**32 - 1}) - {2**31}"
    if name == "fma":
        text = f"fused({', '.join(operands)}, {single})"
    elif name in _INLINE:
        text = _INLINE[name].format(*operands)
    elif name == "sitofp" and step.args[0].type in (("i32",) if single else ("i32", "i64")):
        text = f"float({operands[0]})"
    else:
        return f"evaluate({own_name}, {', '.join(operands)})"
    return f"single({text}).value" if single else text


def _fused(a: float, b: float, c: float, to_odd: bool) -> float:
    """`a * b + c`, rounded once. A sum of float32 that is rounded `to_odd` can be rounded again."""
    if not (a and b and math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not (c and math.isfinite(c)):
        return c or a * b
    (p, q), (r, s), (t, u) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
    top, bottom = p * r * u + t * q * s, q * s * u
    if to_odd and (lost := abs(top).bit_length() - 53) > 0:
        top = (top >> lost | (top % (1 << lost) > 0)) << lost
    return _or_else(math.inf if top > 0 else -math.inf, operator.truediv, top, bottom)


def _typed(number: Any, type: str) -> Any:
    if type in FLOATS:
        return c_float(number).value if type == "float" else float(number)
    return wrap(int(number), type)


def _or_else(fallback: float, function: Callable[..., float], *numbers: float) -> float:
    try:
        return function(*numbers)
    except (ValueError, OverflowError):
        return fallback


def evaluate(step: Instr, *numbers: Any) -> Any:
    """For the steps that have no short form in Python."""
    return _typed(_unwrapped(step, *numbers), step.type)


def _unwrapped(step: Instr, *numbers: Any) -> Any:
    name, source, first = step.operation, step.args[0].type, numbers[0]
    if name == "bitcast":
        return struct.unpack("<" + _SLOTS[step.type], struct.pack("<" + _SLOTS[source], first))[0]
    if name == "icmp":
        return integer_comparison(step.predicate, source, *numbers)
    if name == "fcmp":
        return _compare_floats(step.predicate, *numbers)
    if name in ("fptosi", "fptoui"):
        return int(first) if math.isfinite(first) else 0
    if source in FLOATS:
        with np.errstate(all="ignore"):
            return FLOAT_FUNCTIONS[name](*map(_NUMPY_TYPES[source], numbers))
    if name == "abs":
        return abs(first)
    if len(numbers) == 2:
        return integer_operation(name, source, *numbers) or 0
    whole = integer_cast(name, source, first)
    if step.type == "float" and abs(whole) > 2**53:  # by way of float64 it would be rounded twice
        return (np.uint64 if whole > 0 else np.int64)(whole).astype(np.float32)
    return whole


def _compare_floats(predicate: str, a: float, b: float) -> bool:
    if predicate in ("true", "false"):
        return predicate == "true"
    if math.isnan(a) or math.isnan(b):
        return predicate[0] == "u"
    if predicate in ("ord", "uno"):
        return predicate == "ord"
    return bool(getattr(operator, predicate[1:])(a, b))
