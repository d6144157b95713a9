"""Runs a conditional load for all lanes if it lies between two that they all make, like a stencil's centre.

Without AVX-512, a masked load of bytes takes tests and branches.
"""

from __future__ import annotations

from collections.abc import Hashable

from numba_ka.ir.analysis.addresses import expand_address
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Function
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization

_NEAR = 64  # bytes; it then shares a page with one of the two


@ir_pass
def speculate_enclosed_loads(function: Function, specialization: Specialization) -> None:
    """Only for a load that has a branch to itself, straight after the others' block."""
    flow, loads = ControlFlow(function), invariant_loads(function, specialization)
    for head in flow.order:
        arms = [b for b in head.successors if flow.predecessors[b] == [head] and len(b.instrs) == 2]
        if not (arms := [arm for arm in arms if arm.instrs[0] in loads]):
            continue
        made: dict[Hashable, list[int]] = {}
        for load in filter(loads.__contains__, head.instrs):
            address = expand_address(load.args[0])
            made.setdefault((address.key, load.type), []).append(address.fixed)
        for arm in arms:
            address = expand_address(arm.instrs[0].args[0])
            places = [place - address.fixed for place in made.get((address.key, arm.instrs[0].type), ())]
            if any(-_NEAR <= place <= 0 for place in places) and any(0 <= place <= _NEAR for place in places):
                head.instrs.insert(-1, arm.instrs.pop(0))
    simplify(function)
