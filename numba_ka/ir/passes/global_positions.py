"""Finds the global index in CUDA's `blockIdx * blockDim + threadIdx`.

A kernel that uses its group and local indices for nothing else has no groups, and may run in any order.
"""

from __future__ import annotations

from numba_ka.ir.analysis.affine import ZERO, Affine
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, i64
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization

_INDICES = ("group_id", "local_id")


@ir_pass
def find_global_ids(function: Function, specialization: Specialization) -> None:
    """Changes nothing, unless every use of those indices goes."""
    if not function.uses(*_INDICES):
        return
    flow, sizes = ControlFlow(function), specialization.groupsize
    ranges = Ranges(function, specialization, flow)
    groups, positions = (
        [Instr(op, "i64", attr=n) for n in range(len(sizes))] for op in ("group_id", "global_id")
    )
    unfinished: dict[Value, Affine] = {}  # sums with a term of `groups`, which stands for any of its kind
    finished: dict[Instr, Affine] = {}

    def total(instr: Instr) -> Affine | None:
        if instr.op == "group_id":
            return Affine({groups[instr.axis] if sizes[instr.axis] > 1 else positions[instr.axis]: 1})
        if instr.op == "local_id":
            size = sizes[instr.axis]
            return Affine({positions[instr.axis]: 1, groups[instr.axis]: -size}) if size > 1 else ZERO
        first, *others = (unfinished.get(arg) or _alone(arg) for arg in instr.args)
        if instr.op == "sext" or (
            instr.op == "trunc" and instr.type == "i32" and ranges.fits(instr.args[0], "i32")
        ):
            return first
        if instr.type == "i64" and instr.op in ("add", "sub"):
            return first.plus(others[0], 1 if instr.op == "add" else -1)
        if instr.type == "i64" and instr.op == "mul" and not others[0].scales:
            return ZERO.plus(first, others[0].fixed)
        return None

    for instr in (instr for block in flow.order for instr in block.instrs):
        if instr.op in _INDICES or any(arg in unfinished for arg in instr.args):
            if (found := total(instr)) is None:
                return
            if any(group in found.scales for group in groups):
                unfinished[instr] = found
            else:
                finished[instr] = found
    if any(arg in unfinished for block in flow.loops for phi in block.phis for arg in phi.args):
        return

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in finished:
            return None
        result: Value = i64(0)
        for term, scale in finished[instr].scales.items():
            value = (
                builder.emit("global_id", "i64", attr=positions.index(term)) if term in positions else term
            )
            result = builder.binary("add", result, builder.binary("mul", value, scale))
        return builder.binary("add", result, finished[instr].fixed)

    rewrite(function, expand)
    simplify(function)


def _alone(value: Value) -> Affine:
    return ZERO.moved(value.value) if isinstance(value, Const) else Affine({value: 1})
