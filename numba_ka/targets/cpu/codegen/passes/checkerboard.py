"""Leaves out the idle half of a kernel that works only `if (x + y) % 2 == colour`."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.analysis.affine import AffineIndices
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Block, Const, Flags, Function, Instr, Value, constant_of, i64
from numba_ka.ir.ops import OPS
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.specialization import Specialization


class Parity(NamedTuple):
    function: Function  # one block, which needs the position on the other axes
    value: Value  # 0 or 1


@ir_pass
def keep_one_colour(function: Function, specialization: Specialization, axis: int) -> Parity | None:
    """Afterwards, item `p` of a row does what item `2 * p + parity` did. The others did nothing."""
    if not (found := _find_colour(function, specialization, axis)):
        return None
    bit, colour = found
    positions = [i for i in function.instructions() if i.op == "global_id" and i.axis == axis]

    def write_parity(builder: Builder) -> tuple[Value, Value]:
        copies: dict[Value, Value] = dict.fromkeys(positions, i64(0))
        wanted, first = (builder.recompute(v, copies, without=Flags.NO_WRAP) for v in (colour, bit.args[0]))
        return builder.binary("and", builder.binary("sub", wanted, first), 1), builder.binary(
            "and", wanted, 1
        )

    alone, start = Builder([]), Builder([])
    (result, _), (parity, own) = write_parity(alone), write_parity(start)
    alone.emit("ret", "void")
    doubled = start.binary("mul", start.emit("global_id", "i64", attr=axis), 2)
    function.replace({**dict.fromkeys(positions, start.binary("add", doubled, parity)), bit: own})
    function.blocks[0].instrs[:0] = start.instrs
    simplify_with_ranges(function, specialization)
    return Parity(Function(function.params, [Block(alone.instrs)]), result)


def _find_colour(function: Function, specialization: Specialization, axis: int) -> tuple[Instr, Value] | None:
    """The low bit of a sum with the position, and what it equals wherever an item has an effect."""
    bits = [i for i in function.instructions() if i.op == "and" and i.args[1] == i64(1)]
    if not bits:
        return None
    flow = ControlFlow(function)
    indices, ranges = AffineIndices(function, flow, axis), Ranges(function, specialization, flow)
    for block in flow.order:
        for instr in block.instrs:
            indices.visit(instr, block)
    acting = [
        b for b in flow.order if any(OPS[i.op].has_effect and OPS[i.op].kind != "control" for i in b.instrs)
    ]
    for bit in bits if acting else ():
        index = indices.of(bit.args[0], flow.order[0])
        if index is None or index.step % 2 == 0 or not indices.counters.keys().isdisjoint(index.scales):
            continue
        first, *others = (ranges.facts(block).get(bit, ()) for block in acting)
        for predicate, other in (fact for fact in first if all(fact in facts for facts in others)):
            if predicate == "ne" and constant_of(other) in (0, 1):
                return bit, i64(1 - constant_of(other))
            if predicate == "eq" and (isinstance(other, Const) or other in indices.of_row):
                return bit, other
    return None
