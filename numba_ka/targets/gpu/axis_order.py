"""Lays a subgroup along the axis on which memory is contiguous, which in Fortran's order is the first."""

from __future__ import annotations

from collections import Counter

from numba_ka.ir.analysis.addresses import expand_address
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Function, Param, Value
from numba_ka.ir.ops import ACCESSES, PURE
from numba_ka.ir.passes.axes import ending_in, renumber_axes
from numba_ka.targets.gpu.grid import SECTOR

_STORE_WEIGHT = 2  # the L1 cache serves scattered loads, but every store passes it


@ir_pass
def order_axes(function: Function, rank: int) -> tuple[int, ...]:
    """Gives the launch's axes from the slowest to the fastest. `global_id` then counts them in that order."""
    jumps, steps = _count_moves(function) if rank > 1 else ({}, set())
    inner = min([rank - 1, *sorted(steps)], key=lambda axis: jumps.get(axis, 0))
    renumber_axes(function, order := ending_in(inner, rank))
    return order


def _count_moves(function: Function) -> tuple[dict[int, int], set[int]]:
    """For each axis, the accesses that a step takes to another sector. And the axes of shorter moves."""
    flow, jumps, steps = ControlFlow(function), Counter[int](), set[int]()
    follows: dict[Value, set[int]] = {}  # the axes behind a value, also through a wrap or a clamp
    for block in flow.order:
        for instr in block.instrs:
            if instr.op == "global_id":
                follows[instr] = {instr.axis}
            elif instr.op in PURE or instr.op == "phi":
                follows[instr] = {axis for arg in instr.args for axis in follows.get(arg, ())}
            elif instr.op in ACCESSES and isinstance((address := expand_address(instr.args[0])).start, Param):
                near, far = set[int](), set[int]()
                for product, scale in address.terms:
                    axes = {axis for factor in product for axis in follows.get(factor, ())}
                    (near if len(product) == len(axes) == 1 and abs(scale) <= SECTOR else far).update(axes)
                weight = flow.assumed_runs(block) * (1 if instr.op == "load" else _STORE_WEIGHT)
                jumps.update(dict.fromkeys(far, weight))
                steps |= near - far
    return jumps, steps
