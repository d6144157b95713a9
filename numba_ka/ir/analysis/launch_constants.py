"""The values that a launch's arguments alone decide."""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.ir.model import Flags, Function, Instr, Value
from numba_ka.ir.ops import FLOAT_BINARY, INTEGER_BINARY
from numba_ka.ir.variants import EXACT_MATH, LIBRARY_MATH

# Every machine gives these the same bits. C leaves the sign of `fmin(0.0, -0.0)` open.
_EXACT = (
    *("select", "freeze", "icmp", "fcmp", "fneg", "fmod", "smin", "smax", "umin", "umax", "abs"),
    *("bitcast", "trunc", "zext", "sext", "fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "fptoui"),
    *(name for name in EXACT_MATH if name not in ("fmin", "fmax")),
)


def is_portable(instr: Instr) -> bool:
    """Whether another machine gives it the same bits, or its flags let those differ."""
    if instr.op == "math" and instr.variant in LIBRARY_MATH and Flags.AFN in instr.flags:
        return True
    return instr.operation in _EXACT or instr.op in INTEGER_BINARY or instr.op in FLOAT_BINARY


def launch_uniforms(function: Function, admits: Callable[[Instr], bool]) -> set[Value]:
    """The parameters, and what follows from them and buffers. Blocks must stand after their dominators."""
    found = set[Value](function.params)
    for instr in function.instructions():
        if instr.args and all(a in found or not isinstance(a, Instr) for a in instr.args) and admits(instr):
            found.add(instr)
    return found


def launch_constants(function: Function, admits: Callable[[Instr], bool] = is_portable) -> set[Value]:
    """Those that need no address."""
    found = launch_uniforms(function, lambda i: admits(i) and all(arg.type != "ptr" for arg in i.args))
    return {value for value in found if value.type != "ptr"}
