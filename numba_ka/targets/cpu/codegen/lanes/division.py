"""Integer division, on scalars or on vectors. Nothing here traps, whatever inactive lanes hold."""

from __future__ import annotations

from functools import partial

from numba_ka.ir.analysis.intervals import WHOLE
from numba_ka.ir.model import BITS
from numba_ka.targets.cpu.codegen.emit.scalarise import each_lane
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg


def divide(code: Code, op: str, left: Reg, right: Reg, mask: Reg | None = None) -> Reg:
    """`right` may be one scalar for all of `left`."""
    if op == "floor_rem":
        return _floor_rem(code, left, right, mask)
    signed = op[0] == "s"
    if left.lanes and left.element == "i64":

        def in_halves() -> Reg:
            return code.resize(divide(code, op, code.resize(left, "i32"), code.resize(right, "i32")), "i64")

        one_by_one = partial(
            each_lane, code, left.lanes, mask, [left, right], "i64", partial(divide, code, op)
        )
        return code.either(fit_32_bits(code, signed, mask, left, right), in_halves, one_by_one)
    traps = code.compare("eq", right, 0)
    if signed and not left.lanes:
        lowest = code.compare("eq", left, WHOLE[left.element][0])
        traps = code.binary("or", traps, code.binary("and", lowest, code.compare("eq", right, -1)))
    right = code.select(traps, code.like(right, 1), right)
    if not left.lanes:
        return code.binary(op, left, right)
    quotient = _quotient(code, signed, left, right)
    return quotient if op.endswith("div") else code.binary("sub", left, code.binary("mul", quotient, right))


def _quotient(code: Code, signed: bool, left: Reg, right: Reg) -> Reg:
    """No processor divides integer vectors, but floats of twice the width give every quotient exactly."""
    real = "double" if left.element == "i32" else "float"
    dividend, divisor = (code.cast("sitofp" if signed else "uitofp", side, real) for side in (left, right))
    if divisor.lanes:
        ratio = code.binary("fdiv", dividend, divisor)
    else:  # the half keeps each ratio further from a whole number than the reciprocal's error can take it
        half = code.intrinsic("copysign", code.like(dividend, 0.5), dividend) if signed else 0.5
        reciprocal = code.binary("fdiv", code.like(divisor, 1.0), divisor)
        ratio = code.binary("fmul", code.binary("fadd", dividend, half), reciprocal)
    whole = code.cast("fptosi" if signed else "fptoui", ratio, left.element)
    return code.let(*whole[:2], f"freeze {whole}")  # the least number has no quotient by -1


def raised(code: Code, value: Reg, period: Reg) -> Reg:
    """Adds the period to what is negative."""
    sign = code.binary("ashr", value, BITS[value.element] - 1)
    return code.binary("add", value, code.binary("and", sign, period))


def _floor_rem(code: Code, value: Reg, period: Reg, mask: Reg | None) -> Reg:
    above = raised(code, value, period)
    near = code.intrinsic("umin", above, code.binary("sub", above, period))
    far = code.compare("uge", near, period)
    if value.lanes:
        far = code.any(code.both(far, mask) or far)
    return code.either(
        code.negate(far),
        lambda: near,
        lambda: raised(code, divide(code, "srem", value, period, mask), period),
    )


def fit_32_bits(code: Code, signed: bool, mask: Reg | None, *operands: Reg) -> Reg | None:
    """Whether all active lanes lie between -2**30 and 2**30, or if unsigned below 2**31."""
    bits, *others = (code.binary("add", operand, 2**30 * signed) for operand in operands)
    for other in others:
        bits = code.binary("or", bits, other)
    if mask is not None:
        bits = code.select(mask, bits, 0)
    return code.all(code.compare("eq", code.binary("and", bits, -(2**31)), 0))
