"""Leaves float64 arithmetic on a launch's arguments, such as `0.5 * dt` or `1 / n`, to the host.

A float32 kernel then needs no float64 on the device.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import (
    FLOATS,
    Const,
    Function,
    Instr,
    Param,
    Value,
    defined_by,
    operands_first,
    wrap,
)
from numba_ka.ir.ops import INTEGER_BINARY
from numba_ka.ir.passes.folding import integer_cast, integer_comparison, integer_operation
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.variants import EXACT_MATH, LIBRARY_MATH
from numba_ka.specialization import Parameter

HOST_VALUES = -2  # starts their paths, and no argument's

_NUMPY_TYPES: dict[str, Any] = {"float": np.float32, "double": np.float64}
_PACKING = {"float": "<f", "double": "<d", "i32": "<i", "i64": "<q"}
_FLOAT_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{"fadd": operator.add, "fsub": operator.sub, "fmul": operator.mul, "fdiv": operator.truediv},
    **{"fneg": operator.neg, "fpext": operator.pos, "fptrunc": operator.pos},
    **{name: getattr(np, name) for name in (*EXACT_MATH, *LIBRARY_MATH) if hasattr(np, name)},
    **{"erf": math.erf, "erfc": math.erfc},
    "round": lambda x: np.trunc(x) + np.copysign(abs(x - np.trunc(x)) >= 0.5, x),
    "remainder": lambda x, y: _or_else(math.nan, math.remainder, x, y),  # NumPy's has another meaning
    "lgamma": lambda x: _or_else(math.inf, math.lgamma, x),
    "tgamma": lambda x: _or_else(math.nan if x < 0 else math.copysign(math.inf, x), math.gamma, x),
}
_INTEGER_MATH = ("smin", "smax", "umin", "umax", "abs")
_OTHERS = ("select", "freeze", "icmp", "fcmp", "bitcast", "trunc", "zext", "sext")
_CONVERSIONS = ("sitofp", "uitofp", "fptosi", "fptoui")


@dataclass
class HostValues:
    """Parameters that the host computes before each launch. It pickles."""

    steps: list[Instr] = field(default_factory=list)  # each after its operands
    results: dict[Parameter, Instr] = field(default_factory=dict)

    def compute(self, value_of: Callable[[Parameter], Any]) -> dict[Parameter, Any]:
        known: dict[Value, Any] = {}

        def number(value: Value) -> Any:
            if isinstance(value, Param):
                return _typed(value_of(value.parameter), value.type)
            return _typed(value.value, value.type) if isinstance(value, Const) else known[value]

        with np.errstate(all="ignore"):
            for step in self.steps:
                known[step] = _typed(_evaluate(step, [number(arg) for arg in step.args]), step.type)
        return {parameter: known[step] for parameter, step in self.results.items()}


@ir_pass
def move_float64_to_host(function: Function) -> HostValues:
    """The function gains a parameter for each result, and loses those that it no longer reads."""
    if not any(arg.type == "double" for instr in function.instructions() for arg in instr.args):
        return HostValues()
    _narrow_choices(function)
    uniform, host = _launch_uniform(function), HostValues()
    copies: dict[Value, Instr] = {}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in uniform or instr.type == "double" or all(a.type != "double" for a in instr.args):
            return None
        if instr.op == "bitcast" and isinstance(constant := instr.args[0], Const):  # as `print` makes
            return Const(type=instr.type, value=_evaluate(instr, [constant.value]))
        parameter = Parameter(
            "value", "i8" if instr.type == "i1" else instr.type, (HOST_VALUES, len(host.results))
        )
        for step in operands_first(instr, copies):
            copies[step] = Instr(step.op, step.type, (copies.get(a, a) for a in step.args), step.attr)
            host.steps.append(copies[step])
        host.results[parameter] = copies[instr]
        param = function.param(parameter)
        return builder.compare("ne", param, 0) if instr.type == "i1" else param

    rewrite(function, expand)
    simplify(function)
    read = {arg for instr in function.instructions() for arg in instr.args}
    function.params = [param for param in function.params if param.type != "double" or param in read]
    return host


def _launch_uniform(function: Function) -> set[Value]:
    """The values that the host can compute. Blocks must stand after their dominators."""
    uniform: set[Value] = {param for param in function.params if param.type != "ptr"}
    for instr in function.instructions():
        name = instr.operation
        known = name in (*_FLOAT_OPERATIONS, *INTEGER_BINARY, *_INTEGER_MATH, *_OTHERS, *_CONVERSIONS)
        if known and all(
            arg in uniform or (isinstance(arg, Const) and arg.type != "ptr") for arg in instr.args
        ):
            uniform.add(instr)
    return uniform


def _narrow_choices(function: Function) -> None:
    """Round the alternatives rather than the choice, as in `x * (dt if i < n else 0.5)`."""
    simplify(function)
    uniform = _launch_uniform(function)
    home = {instr: block for block in function.blocks for instr in block.instrs}
    twins: dict[Value, Instr] = {}
    replacements: dict[Value, Value] = {}
    for rounding in [instr for instr in home if instr.op == "fptrunc" and instr not in uniform]:
        choices, leaves = _alternatives(rounding.args[0], uniform)
        if not choices or not all(
            isinstance(leaf, Const) or leaf in uniform or defined_by(leaf, "fpext") for leaf in leaves
        ):
            continue
        fresh = [value for value in (*choices, *leaves) if value not in twins]
        for value in fresh:
            twins[value] = value.copy() if value in choices else Instr("fptrunc", "float", [value])  # type: ignore[attr-defined]
            twins[value].type = "float"
            instrs = home.get(value, function.blocks[0]).instrs  # type: ignore[call-overload]
            instrs.insert(instrs.index(value) + 1 if value in home else 0, twins[value])
        for value in fresh:
            if value in choices:
                twins[value].args = [twins.get(arg, arg) for arg in twins[value].args]
        replacements[rounding] = twins[rounding.args[0]]
    function.replace(replacements)
    simplify(function)


def _alternatives(start: Value, uniform: set[Value]) -> tuple[dict[Value, None], dict[Value, None]]:
    """The phis and selects that lead to a value, and what they choose between."""
    choices: dict[Value, None] = {}
    leaves: dict[Value, None] = {}
    pending = [start]
    while pending:
        value = pending.pop()
        choice = None if value in uniform else defined_by(value, "phi", "select")
        if choice is None:
            leaves[value] = None
        elif choice not in choices:
            choices[choice] = None
            pending += choice.args[choice.op == "select" :]
    return choices, leaves


def _typed(number: Any, type: str) -> Any:
    return _NUMPY_TYPES[type](number) if type in FLOATS else wrap(int(number), type)


def _or_else(fallback: float, function: Callable[..., float], *numbers: float) -> float:
    try:
        return function(*numbers)
    except (ValueError, OverflowError):
        return fallback


def _evaluate(step: Instr, numbers: list[Any]) -> Any:
    """Never raises: the kernel may have guarded this step with a branch that the host does not see."""
    name, source, first = step.operation, step.args[0].type, numbers[0]
    if name == "select":
        return numbers[1] if first else numbers[2]
    if name == "freeze":
        return first
    if name == "bitcast":
        return struct.unpack(_PACKING[step.type], struct.pack(_PACKING[source], first))[0]
    if name == "icmp":
        return integer_comparison(step.predicate, source, *numbers)
    if name == "fcmp":
        return _compare_floats(step.predicate, *numbers)
    if name in ("fptosi", "fptoui"):
        return int(first) if math.isfinite(first) else 0
    if source in FLOATS:
        return _FLOAT_OPERATIONS[name](*numbers)
    if name == "abs":
        return abs(first)
    if len(numbers) == 1:
        return integer_cast(name, source, first)
    return integer_operation(name, source, *numbers) or 0


def _compare_floats(predicate: str, a: float, b: float) -> bool:
    if predicate in ("true", "false"):
        return predicate == "true"
    if math.isnan(a) or math.isnan(b):
        return predicate[0] == "u"
    if predicate in ("ord", "uno"):
        return predicate == "ord"
    return bool(getattr(operator, predicate[1:])(a, b))
