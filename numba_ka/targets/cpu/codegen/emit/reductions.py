"""Combining the lanes of a vector, for collectives and atomics."""

from __future__ import annotations

import math

from numba_ka.ir.analysis.intervals import WHOLE
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant


def identity(operation: str, element: str, lanes: int = 0) -> Reg:
    if operation in ("smin", "smax"):
        return constant(element, WHOLE[element][operation == "smin"], lanes)
    values = {"fadd": -0.0, "fmin": math.inf, "fmax": -math.inf, "umin": -1, "and": -1}
    return constant(element, values.get(operation, 0), lanes)


def combine(code: Code, operation: str, old: Reg, new: Reg) -> Reg:
    if operation == "xchg":
        return new
    if operation in ("fmin", "fmax"):
        return code.select(code.compare("olt" if operation == "fmin" else "ogt", new, old), new, old)
    if operation.endswith(("min", "max")):
        return code.intrinsic(operation, old, new)
    return code.binary(operation, old, new)


def only_active(code: Code, operation: str, vector: Reg, mask: Reg | None) -> Reg:
    return vector if mask is None else code.select(mask, vector, identity(operation, *vector[:2]))


def across_lanes(code: Code, operation: str, vector: Reg) -> Reg:
    """fmin and fmax skip every NaN."""
    if operation in ("fmin", "fmax"):
        vector = combine(code, operation, identity(operation, *vector[:2]), vector)
    return code.lane(fold(code, operation, vector, 1), 0)


def fold(code: Code, operation: str, vector: Reg, lanes: int) -> Reg:
    """Combines halves until at most so many lanes are left."""
    while vector.lanes > lanes:
        half = vector.lanes // 2
        vector = combine(
            code, operation, code.shuffle(vector, range(half)), code.shuffle(vector, range(half, 2 * half))
        )
    return vector


def in_order(code: Code, operation: str, vector: Reg, mask: Reg | None) -> Reg:
    """As Python's `min` and `max` do, keep a NaN only if it comes first, and the first of equal zeros."""
    result = across_lanes(code, operation, only_active(code, operation, vector, mask))
    if operation not in ("fmin", "fmax"):
        return result
    leader = code.lane(vector, code.first_active(mask))
    zeros = code.both(code.compare("oeq", vector, 0.0), mask)
    result = code.either(
        code.compare("one", result, 0.0), lambda: result, lambda: code.lane(vector, code.first_active(zeros))
    )
    return combine(code, operation, leader, result)


def running_sums(code: Code, vector: Reg) -> Reg:
    """The inclusive prefix sums of integer lanes."""
    step = 1
    while step < vector.lanes:
        shifted = code.shuffle(
            vector, [lane - step if lane >= step else vector.lanes for lane in range(vector.lanes)]
        )
        vector, step = code.binary("add", vector, shifted), 2 * step
    return vector
