"""What reductions and atomics do with two values."""

from __future__ import annotations

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Value
from numba_ka.ir.variants import INTEGER_MATH

FLOAT_EXTREMES = {"fmin": "olt", "fmax": "ogt"}  # when the later value wins


def combine(builder: Builder, operation: str, earlier: Value, later: Value) -> Value:
    if operation in FLOAT_EXTREMES:
        beyond = builder.emit("fcmp", "i1", later, earlier, attr=FLOAT_EXTREMES[operation])
        return builder.select(beyond, later, earlier)
    if operation in INTEGER_MATH:
        return builder.math(operation, earlier, later)
    return later if operation == "xchg" else builder.binary(operation, earlier, later)
