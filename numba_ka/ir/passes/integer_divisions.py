"""Divides by a launch's constant with its reciprocal in fixed point, which the host can compute."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.intervals import within
from numba_ka.ir.analysis.launch_constants import launch_constants
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, constant_of
from numba_ka.ir.ops import DIVISIONS
from numba_ka.ir.passes.remainders import corrected_remainder
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization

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


@ir_pass
def shorten_remainders(function: Function, specialization: Specialization) -> None:
    """Python's `%` of a long number by such a constant below 2**31, as in hashes, then ends in 32 bits."""
    if not function.uses("srem", "urem"):
        return
    constants, ranges = launch_constants(function), Ranges(function, specialization, ControlFlow(function))
    home = {instr: block for block in function.blocks for instr in block.instrs}
    divided = {tuple(instr.args) for instr in home if instr.op in ("sdiv", "udiv")}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        remainder = instr if instr.op == "urem" else corrected_remainder(instr)
        if remainder is None or instr.type != "i64" or instr in constants or tuple(remainder.args) in divided:
            return None
        (value, period), block = remainder.args, home[instr]
        is_known = isinstance(period, Const) or period in constants
        if not (is_known and within(ranges.of(period, block), (1, 2**31 - 1))) or ranges.fits(
            value, "i32", block
        ):
            return None
        if (number := constant_of(period)) and number & (number - 1) == 0:
            return builder.binary("and", value, number - 1)
        if within(ranges.of(value, block), (0, _LOW_HALF)):
            return None
        # A negative number leaves what its complement lacks to the period.
        sign = Const("i64", 0) if remainder is instr else builder.binary("ashr", value, 63)
        size, low_period, low_sign = (
            builder.binary("xor", value, sign),
            builder.resize(period, "i32"),
            builder.resize(sign, "i32"),
        )
        guess = _high_product(builder, size, builder.binary("udiv", Const("i64", -1), period))
        rest = builder.resize(builder.binary("sub", size, builder.binary("mul", guess, period)), "i32")
        rest = builder.math("umin", rest, builder.binary("sub", rest, low_period))
        rest = builder.binary(
            "add", builder.binary("xor", rest, low_sign), builder.binary("and", low_period, low_sign)
        )
        return builder.resize(
            builder.emit("freeze", "i32", rest, attr=ranges.of(period, block)[1].bit_length()), "i64", "zext"
        )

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
