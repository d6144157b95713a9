"""Expands the ops that PTX lacks, and mends those to which it gives another meaning."""

from __future__ import annotations

import math

from numba_ka.element_types import CONVERSION_OPS
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Function, Instr, Value
from numba_ka.ir.passes.expand import expand_where
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.acquire import acquire_after_atomics
from numba_ka.targets.gpu.narrow_atomics import widen_atomics
from numba_ka.targets.gpu.nvidia.ops import ACQUIRE

_REDUCTIONS = ("group_reduce", "whole_group_reduce", "subgroup_reduce")
_FIRST_WITH_REDUX = 80
# The first architecture with an instruction, by op and operand. A shift widens a bfloat16 as quickly.
_CONVERSIONS = {
    **dict.fromkeys((("from_half", "i16"), ("to_half", "float"), ("to_half", "double")), 0),
    ("to_bfloat", "float"): 80,
    ("to_bfloat", "double"): 90,
}


@ir_pass
def legalize(function: Function, specialization: Specialization, architecture: int) -> None:
    acquire_after_atomics(function, ACQUIRE)
    rewrite(function, _bounded_hypot)
    widen_atomics(function, ("atomic", "atomic_cas"))
    points_to = PointsTo(function)

    def lacks(instr: Instr) -> bool:
        if instr.op == "atomic":
            return _needs_loop(instr, points_to)
        if instr.op == "tree_reduce":
            return instr.type != "i32" or architecture < _FIRST_WITH_REDUX
        if instr.op in CONVERSION_OPS:
            return architecture < _CONVERSIONS.get((instr.op, instr.args[0].type), math.inf)
        return instr.op in _REDUCTIONS

    expand_where(function, specialization, lacks)


def _needs_loop(atomic: Instr, points_to: PointsTo) -> bool:
    """PTX has no float min or max.

    In shared memory, the assembler makes a loop of its own of any update but a 32-bit integer's. It may
    then forget that this parts the warp, so that a later barrier lets some lanes through too soon.
    """
    if atomic.variant in ("fmin", "fmax"):
        return True
    looped = atomic.type != "i32" and atomic.variant != "xchg"
    return looped and points_to.spaces(atomic.args[0]) != {"global"}


def _bounded_hypot(instr: Instr, builder: Builder) -> Value | None:
    """libdevice rounds the largest float up to infinity, however small the other side is."""
    if instr.operation != "hypot":
        return None
    total = builder.binary("fadd", *(builder.math("fabs", side) for side in instr.args))
    return builder.math("fmin", builder.math("hypot", *instr.args), total)
