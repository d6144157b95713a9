"""Steers how PoCL carries values across barriers, with zeros that its compiler cannot see through."""

from __future__ import annotations

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Block, Const, Function, Instr, Value, defined_by
from numba_ka.ir.passes.address_spaces import space_of
from numba_ka.ir.passes.declarations import geometry
from numba_ka.ir.passes.simplify import remove_dead_code, simplify
from numba_ka.targets.opencl.legalize import word_for
from numba_ka.targets.opencl.ops import ELEMENT, GLOBAL_OFFSET

_CHEAP = ("add", "sub", "mul", "shl", "lshr", "and", "ptradd", ELEMENT, "icmp", "trunc", "zext", "sext")
_MOST_STEPS = 12
_ROUNDS_TO_ZERO = 8


@ir_pass
def pin_loads(function: Function) -> None:
    """PoCL 7 repeats a load after a barrier rather than keep its value, though the memory may have changed.

    It repeats neither calls nor more than ten steps. So a value that may cross a barrier goes through
    `max(value, zero)`, with a zero that takes longer than that.
    """
    start = Builder([])
    extent = geometry(function, "ndrange", 0)
    zero = start.binary("lshr", extent, 62)
    for _ in range(_ROUNDS_TO_ZERO):
        zero = start.binary("xor", start.binary("mul", zero, extent), zero)
    lasting = _lasting_values(function)

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op != "load" or instr not in lasting or space_of(instr.args[0]) in ("private", "constant"):
            return None
        bits = builder.emit("load", word_for(instr.type), *instr.args, attr=instr.alignment)
        return builder.reinterpret(builder.math("umax", bits, builder.resize(zero, bits.type)), instr.type)

    rewrite(function, expand)
    function.blocks[0].instrs[:0] = start.instrs
    remove_dead_code(function)


def _lasting_values(function: Function) -> set[Value]:
    """What may be needed beyond its own block or the next barrier, but for loads that feed a call."""
    place: dict[Value, tuple[Block, int]] = {}
    for block in function.blocks:
        barriers = 0
        for instr in block.instrs:
            barriers += instr.op == "barrier"
            place[instr] = block, barriers
    pending: list[Value] = []
    for instr in function.instructions():
        keeps = instr.op in ("phi", "br") or (instr.op == "store" and space_of(instr.args[0]) == "private")
        pending += [arg for arg in instr.args if keeps or place.get(arg) != place[instr]]
    lasting: set[Value] = set()
    while pending:
        value = pending.pop()
        if isinstance(value, Instr) and value not in lasting:
            lasting.add(value)
            is_call = value.operation == "fma" and not any(isinstance(arg, Const) for arg in value.args[:2])
            pending += [arg for arg in value.args if not (is_call and defined_by(arg, "load"))]
    return lasting


@ir_pass
def recompute_positions(function: Function) -> None:
    """PoCL keeps an index that crosses a barrier in memory, and then gathers what was contiguous.

    It would merge plain copies again, so each stretch between barriers adds its own multiple of the
    global offset, which PoCL finds to be zero only after that.
    """
    cost: dict[Value, int] = {}
    for instr in function.instructions():
        inputs = [arg for arg in instr.args if isinstance(arg, Instr)]
        if instr.op in ("local_id", "group_id") or (instr.op in _CHEAP and all(a in cost for a in inputs)):
            steps = 1 + sum(cost[arg] for arg in inputs)
            if steps <= _MOST_STEPS:
                cost[instr] = steps
    recipes: dict[Value, Instr] = {i: i.copy() for i in function.instructions() if i in cost}
    offset, stretch = Instr(GLOBAL_OFFSET, "i64", attr=0), 0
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
