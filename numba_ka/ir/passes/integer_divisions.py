"""Divides by a launch's constant with its reciprocal in fixed point, which the host can compute."""

from __future__ import annotations

from numba_ka.ir.analysis.launch_constants import launch_constants
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value
from numba_ka.ir.ops import DIVISIONS
from numba_ka.ir.passes.simplify import simplify

_LOW_HALF = 2**32 - 1


@ir_pass
def multiply_by_reciprocals(function: Function) -> None:
    if not function.uses(*DIVISIONS):
        return
    constants = launch_constants(function)

    def expand(instr: Instr, builder: Builder) -> Value | None:
        divides = instr.op in ("udiv", "urem", "sdiv", "srem") and instr.type in ("i32", "i64")
        if not divides or instr.args[1] not in constants or instr in constants:
            return None
        is_quotient = instr.op.endswith("div")
        if instr.op.startswith("u"):
            return _divide(builder, *instr.args)[not is_quotient]
        size = _divide(builder, *(builder.math("abs", arg) for arg in instr.args))[not is_quotient]
        sign = builder.binary("xor", *instr.args) if is_quotient else instr.args[0]
        negated = builder.binary("sub", Const(instr.type, 0), size)
        return builder.select(builder.compare("slt", sign, 0), negated, size)

    rewrite(function, expand)
    simplify(function)


def _divide(builder: Builder, dividend: Value, divisor: Value) -> tuple[Value, Value]:
    """The quotient and remainder, unsigned. The reciprocal is less than 1 short, and so is the guess."""
    reciprocal = builder.binary("udiv", Const(divisor.type, -1), divisor)
    guess = _high_product(builder, dividend, reciprocal)
    rest = builder.binary("sub", dividend, builder.binary("mul", guess, divisor))
    short = builder.compare("uge", rest, divisor)
    return (
        builder.select(short, builder.binary("add", guess, 1), guess),
        builder.select(short, builder.binary("sub", rest, divisor), rest),
    )


def _high_product(builder: Builder, a: Value, b: Value) -> Value:
    binary = builder.binary
    if a.type == "i32":
        product = binary("mul", builder.resize(a, "i64", "zext"), builder.resize(b, "i64", "zext"))
        return builder.resize(binary("lshr", product, 32), "i32")
    (a0, a1), (b0, b1) = ((binary("and", x, _LOW_HALF), binary("lshr", x, 32)) for x in (a, b))
    first = binary("add", binary("mul", a1, b0), binary("lshr", binary("mul", a0, b0), 32))
    second = binary("add", binary("mul", a0, b1), binary("and", first, _LOW_HALF))
    carries = binary("add", binary("lshr", first, 32), binary("lshr", second, 32))
    return binary("add", binary("mul", a1, b1), carries)
