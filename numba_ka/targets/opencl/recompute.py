"""Computes indices and addresses again after each barrier.

PoCL keeps whatever crosses a barrier in memory, and then gathers what was contiguous. It would also merge
plain copies again, so each stretch between barriers adds its own multiple of the global offset, which is 0.
"""

from __future__ import annotations

from numba_ka.lowering.ssa.edit import Builder
from numba_ka.lowering.ssa.model import Function, Instr, Value
from numba_ka.lowering.transforms.simplify import simplify

_CHEAP = ("add", "sub", "mul", "shl", "lshr", "and", "ptradd", "icmp", "trunc", "zext", "sext")
_MOST_STEPS = 12


def recompute_positions(function: Function) -> None:
    cost: dict[Value, int] = {}
    for instr in function.instructions():
        inputs = [arg for arg in instr.args if isinstance(arg, Instr)]
        if instr.op in ("local_id", "group_id") or (instr.op in _CHEAP and all(a in cost for a in inputs)):
            steps = 1 + sum(cost[arg] for arg in inputs)
            if steps <= _MOST_STEPS:
                cost[instr] = steps
    recipes: dict[Value, Instr] = {i: i.copy() for i in function.instructions() if i in cost}
    offset, stretch = Instr("global_offset", "i64", attr=0), 0
    function.blocks[0].instrs.insert(0, offset)

    def fresh(value: Value, builder: Builder) -> Value:
        if (recipe := recipes.get(value)) is None:
            return value
        twin = builder.emit(
            recipe.op, recipe.type, *(fresh(a, builder) for a in recipe.args), attr=recipe.attr
        )
        if recipe.op != "local_id":
            return twin
        zero = builder.binary("mul", offset, stretch)
        return builder.binary("add", twin, zero)

    for block in function.blocks:
        instrs, block.instrs = block.instrs, []
        for instr in instrs:
            if instr.op != "phi" and instr not in recipes:
                instr.args = [fresh(arg, Builder(block.instrs, instr.location)) for arg in instr.args]
            block.instrs.append(instr)
            stretch += instr.op == "barrier"
    simplify(function)
