"""Guesses the extents of a product's views, which are mostly tiles that an array's edge may cut short.

Only speed depends on the guess: the code is right for any extents.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.model import Const, Instr, Param, Value, operands_first

_ARRAY, _UNKNOWN = 2**40, 2**12  # stand for an array's extent, and for any other number
_OPERATIONS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "shl": lambda value, places: value << places % 64,
    "smin": min,
    "smax": max,
    "slt": operator.lt,
    "sle": operator.le,
    "sgt": operator.gt,
    "sge": operator.ge,
    "select": lambda condition, one, other: one if condition else other,
}


def usual_extent(extent: Value, ranges: Ranges) -> int:
    """Its value in the middle of huge arrays."""
    found: dict[Value, int] = {}

    def number(value: Value) -> int:
        if isinstance(value, Const):
            return int(value.value)
        is_extent = isinstance(value, Param) and value.parameter.role == "shape"
        return found.get(value, _ARRAY if is_extent else _UNKNOWN)

    def operation(instr: Instr) -> Callable[..., int] | None:
        return _OPERATIONS.get(instr.predicate if instr.op == "icmp" else instr.operation)

    for instr in operands_first(extent, (), lambda instr: operation(instr) is not None):
        if apply := operation(instr):
            found[instr] = apply(*map(number, instr.args))
    return max(min(number(extent) if number(extent) > 0 else _ARRAY, ranges.of(extent)[1]), 1)
