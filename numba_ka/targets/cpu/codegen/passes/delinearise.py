"""Turns `y, x = divmod(i, width)`, in a launch with one axis, into the positions on two axes."""

from __future__ import annotations

from numba_ka.ir.analysis.launch_constants import launch_uniforms
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import (
    Const,
    Flags,
    Function,
    Instr,
    Value,
    constant_of,
    defined_by,
    i64,
    operands_first,
)
from numba_ka.ir.ops import can_speculate
from numba_ka.ir.passes.simplify import simplify

_DIVISIONS = ("udiv", "urem", "floor_rem")


def find_divisors(function: Function) -> list[Value]:
    """Of the position and its remainders, where the launch decides them. The simplest comes first.

    There are none if the kernel also wraps its neighbours, as in `(i + 1) % n`, which rows would obscure.
    """
    uniform, divisors = launch_uniforms(function, can_speculate), dict[Value, None]()
    dividends, neighbours = set[Value](), set[Value]()
    for instr in function.instructions():
        if instr.op == "global_id":
            dividends.add(instr)
            neighbours.add(instr)
        elif instr.op in ("add", "sub") and not neighbours.isdisjoint(instr.args):
            neighbours.add(instr)
        elif instr.op in _DIVISIONS:
            dividend, divisor = instr.args
            if dividend in neighbours and dividend not in dividends:
                return []
            if dividend in dividends and (divisor in uniform or isinstance(divisor, Const)):
                divisors[divisor] = None
                dividends |= set() if instr.op == "udiv" else {instr}
    return sorted(divisors, key=lambda d: (len(operands_first(d, ())), constant_of(d) or 0))


@ir_pass
def delinearise(function: Function) -> None:
    """For launches where the first divisor is the length of a row, and all others are positive multiples."""
    length, *_ = divisors = find_divisors(function)
    start, copies = Builder([]), dict[Value, Value]()
    row, column = (start.emit("global_id", "i64", attr=axis) for axis in (0, 1))
    first = start.binary("mul", row, start.recompute(length, copies, without=Flags.NO_WRAP))
    origins: dict[Value, Value] = {}  # what each dividend is in column 0

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op == "global_id":
            origins[instr] = first
        elif instr.op in _DIVISIONS and instr.args[0] in origins and instr.args[1] in divisors:
            origin, divisor = origins[instr.args[0]], instr.args[1]
            if instr.op == "udiv":
                is_row = divisor == length and defined_by(instr.args[0], "global_id")
                return row if is_row else builder.binary("udiv", origin, divisor)
            origins[instr] = i64(0) if divisor == length else builder.binary("urem", origin, divisor)
        return builder.binary("add", column, origins[instr]) if instr in origins else None

    rewrite(function, expand)
    function.blocks[0].instrs[:0] = start.instrs
    simplify(function)
