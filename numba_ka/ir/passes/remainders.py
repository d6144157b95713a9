"""Finds Python's `%`, whose left side in `x[(i - 1) % n]` is seldom more than one period out of range."""

from __future__ import annotations

from functools import cache

from numba_ka.ir.analysis.addresses import split_neighbour
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, constant_of, defined_by
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization

_LIMIT = 2**62  # below which no neighbour's index wraps


@ir_pass
def find_remainders(function: Function, specialization: Specialization) -> None:
    """Each becomes a `floor_rem`, unless its quotient is needed too, and takes a division anyway."""
    if not function.uses("srem", "urem"):
        return
    ranges = Ranges(function, specialization, ControlFlow(function))
    home = {instr: block for block in function.blocks for instr in block.instrs}
    divided = {tuple(instr.args) for instr in home if instr.op in ("sdiv", "udiv")}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        remainder = instr if instr.op == "urem" else corrected_remainder(instr)
        if remainder is None:
            return None
        value, period = remainder.args
        number = constant_of(period) or 0
        if number > 0 and number & (number - 1) == 0:
            return builder.binary("and", value, number - 1)
        if (value, period) in divided or ranges.of(period, home[instr])[0] < 1:
            return None
        if remainder is instr and (number or ranges.of(value, home[instr])[0] < 0):
            return None
        return builder.binary("floor_rem", value, period)

    rewrite(function, expand)
    simplify(function)
    _wrap_once(function, specialization)


def _wrap_once(function: Function, specialization: Specialization) -> None:
    """A neighbour's neighbour: `((i - 1) % n - 1) % n` is `(i - 2) % n`.

    Other indices may lie many periods out, and each neighbour would then take a division.
    """
    flow, sums = ControlFlow(function), dict[Instr, tuple[Value, int]]()
    ranges = cache(lambda: Ranges(function, specialization, flow))  # most kernels have no such index
    for instr in (instr for block in flow.order for instr in block.instrs):
        if instr.op == "floor_rem" and instr.type == "i64":
            inner, step = split_neighbour(instr.args[0])
            if isinstance(inner, Instr) and inner.op == "floor_rem" and inner.args[1] == instr.args[1]:
                start, first = sums.get(inner) or split_neighbour(inner.args[0])
                is_near = inner in sums or (first and defined_by(start, "global_id"))
                if is_near and max(ranges().of(start)[1], ranges().of(inner)[1]) < _LIMIT:
                    sums[instr] = start, first + step

    def expand(instr: Instr, builder: Builder) -> None:
        if instr in sums:
            instr.args[0] = builder.binary("add", *sums[instr])

    if sums:
        rewrite(function, expand)
        simplify(function)


def corrected_remainder(instr: Instr) -> Instr | None:
    """The `srem`, if this adds its divisor where it is negative."""
    remainder = defined_by(instr.args[2], "srem") if instr.op == "select" else None
    if remainder is None:
        return None
    test, total = defined_by(instr.args[0], "icmp"), defined_by(instr.args[1], "add")
    is_negative = test and test.predicate == "slt" and test.args == [remainder, Const(instr.type, 0)]
    return remainder if is_negative and total and total.args == [remainder, remainder.args[1]] else None
