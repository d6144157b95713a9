"""Whether the lanes of a subgroup stay together, even where the subgroups of a group do not."""

from __future__ import annotations

import math

from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.derivatives.slices import Slice
from numba_ka.ir.model import BITS, Function, Instr, Value, constant_of, defined_by
from numba_ka.ir.ops import OPS, SUBGROUP_OPS, Uniform
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.specialization import Specialization

_DEEPEST = 8


def lanes_may_part(function: Function, specialization: Specialization) -> bool:
    """Whether some lanes of a subgroup may come to one of its operations, and others not."""
    flow, lanes = normalize(function), _Lanes(specialization)
    uniformity = Uniformity(function, flow, known={i for i in function.instructions() if lanes.agree_on(i)})
    meetings = [block for block in flow.order if any(instr.op in SUBGROUP_OPS for instr in block.instrs)]
    return not uniformity.divergence.branches.isdisjoint(Slice(flow.order, lambda _: ()).deciding(meetings))


class _Lanes:
    def __init__(self, specialization: Specialization) -> None:
        self.size, extents = specialization.traits.subgroup_size, specialization.groupsize
        steps = {axis: math.prod(extents[axis + 1 :]) for axis, extent in enumerate(extents) if extent > 1}
        # The axes along which lanes may lie, and what a step along each adds to the local index.
        self.inner = {axis: step for axis, step in steps.items() if step % self.size}

    def agree_on(self, instr: Instr) -> bool:
        """As on `ka.subgroup.index()`, or on whether the local index is below a multiple of the size."""
        if instr.op == "local_id":
            return instr.axis not in self.inner
        number = constant_of(instr.args[1]) if instr.op in ("lshr", "ashr", "udiv", "icmp") else None
        if number is None:
            return OPS[instr.op].uniformity is Uniform.IN_SUBGROUP
        if instr.op == "icmp":
            boundary = {"lt": number, "ge": number, "le": number + 1, "gt": number + 1}.get(
                instr.predicate[1:], 1
            )
        else:
            boundary = number if instr.op == "udiv" else 1 << number % 64
        return boundary % self.size == 0 and self._counts_lanes(instr.args[0])

    def _counts_lanes(self, value: Value) -> bool:
        """Whether it is the lane, plus a multiple of the size that all lanes have."""
        terms = self._terms(value, 1, _DEEPEST)
        if terms is None:
            return False
        ids = [(atom.axis, scale) for atom, scale in terms if self._varies(atom)]
        others = (scale for atom, scale in terms if not self._varies(atom))
        return sorted(ids) == sorted(self.inner.items()) and all(scale % self.size == 0 for scale in others)

    def _varies(self, position: Instr) -> bool:
        return position.op == "local_id" and position.axis in self.inner

    def _terms(self, value: Value, scale: int, depth: int) -> list[tuple[Instr, int]] | None:
        """As a sum of positions times numbers, if it is one."""
        if position := defined_by(value, "local_id", "group_id"):
            return [(position, scale)]
        step = defined_by(value, "add", "mul", "shl", "zext", "sext", "trunc") if depth else None
        if step is None or BITS[step.type] < 32:
            return None
        if step.op == "add":
            left, right = (self._terms(arg, scale, depth - 1) for arg in step.args)
            return None if left is None or right is None else left + right
        number = constant_of(step.args[1]) if step.args[1:] else 1
        if number is None:
            return None
        return self._terms(
            step.args[0], scale * (1 << number % 64 if step.op == "shl" else number), depth - 1
        )
