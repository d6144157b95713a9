"""Integer division, on scalars or on vectors. Nothing here traps, whatever inactive lanes hold."""

from __future__ import annotations

from functools import partial

from numba_ka.ir.analysis.intervals import WHOLE
from numba_ka.ir.model import BITS
from numba_ka.targets.cpu.codegen.emit.scalarise import each_lane
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant
from numba_ka.targets.cpu.codegen.lanes.conversions import fit_bits, short_from_double, short_to_double
from numba_ka.targets.cpu.codegen.lanes.long_remainders import remainder

_EXACT_BITS = 50  # of the operands that doubles can divide
_LEAST_MODULUS = 2**16  # by which every quotient is short enough for `remainder`


def divide_by_constant(code: Code, op: str, left: Reg, number: int, mask: Reg | None, avx2: bool) -> Reg:
    """LLVM multiplies, but 64-bit lanes one at a time."""
    plain = "srem" if op == "floor_rem" else op
    by_llvm = partial(code.binary, plain, left, number)
    if left.lanes > 1 and left.element == "i64" and 0 < number < 2**_EXACT_BITS and avx2:
        fits = fit_bits(code, _EXACT_BITS, plain[0] == "s", mask, left)
        divisor, huge = constant("i64", number), by_llvm
        if op in ("urem", "floor_rem") and number >= _LEAST_MODULUS:
            huge = partial(remainder, code, op == "floor_rem", left, divisor, mask, by_llvm)
        result = code.either(fits, partial(_in_doubles, code, plain, left, divisor), huge)
    else:
        result = by_llvm()
    return _raised(code, result, code.like(left, number)) if op == "floor_rem" else result


def divide(code: Code, op: str, left: Reg, right: Reg, mask: Reg | None = None, avx2: bool = False) -> Reg:
    """`right` may be one scalar for all of `left`."""
    if op == "floor_rem":
        return _floor_rem(code, left, right, mask, avx2)
    signed = op[0] == "s"
    if left.lanes and left.element == "i64":

        def in_halves() -> Reg:
            halves = code.resize(left, "i32"), code.resize(right, "i32")
            return code.resize(divide(code, op, *halves), "i64")

        def in_doubles() -> Reg:
            return _in_doubles(
                code, op, left, code.select(code.compare("eq", right, 0), code.like(right, 1), right)
            )

        bits, quick = (_EXACT_BITS, in_doubles) if avx2 else (31, in_halves)
        one_by_one = partial(
            each_lane, code, left.lanes, mask, [left, right], "i64", partial(divide, code, op)
        )
        if avx2 and op == "urem":
            return remainder(code, False, left, right, mask, one_by_one)
        return code.either(fit_bits(code, bits, signed, mask, left, right), quick, one_by_one)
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
    whole = code.cast("fptosi" if signed else "fptoui", _ratio(code, signed, dividend, divisor), left.element)
    return code.let(*whole[:2], f"freeze {whole}")  # the least number has no quotient by -1


def _in_doubles(code: Code, op: str, left: Reg, right: Reg) -> Reg:
    dividend, divisor = short_to_double(code, left), short_to_double(code, right)
    result = code.intrinsic("trunc", _ratio(code, op[0] == "s", dividend, divisor))
    if op.endswith("rem"):
        result = code.binary("fsub contract", dividend, code.binary("fmul contract", result, divisor))
    return short_from_double(code, result)


def _ratio(code: Code, signed: bool, dividend: Reg, divisor: Reg) -> Reg:
    """Its whole part is exact."""
    if divisor.lanes:
        return code.binary("fdiv", dividend, divisor)
    # The half keeps each ratio further from a whole number than the reciprocal's error can take it.
    half = code.intrinsic("copysign", code.like(dividend, 0.5), dividend) if signed else 0.5
    reciprocal = code.binary("fdiv", code.like(divisor, 1.0), divisor)
    return code.binary("fmul", code.binary("fadd", dividend, half), reciprocal)


def _raised(code: Code, value: Reg, period: Reg) -> Reg:
    """Adds the period to what is negative."""
    sign = code.binary("ashr", value, BITS[value.element] - 1)
    return code.binary("add", value, code.binary("and", sign, period))


def _floor_rem(code: Code, value: Reg, period: Reg, mask: Reg | None, avx2: bool) -> Reg:
    above = _raised(code, value, period)
    near = code.intrinsic("umin", above, code.binary("sub", above, period))
    far = code.compare("uge", near, period)
    if value.lanes:
        far = code.any(far, mask)

    def by_division() -> Reg:
        return _raised(code, divide(code, "srem", value, period, mask), period)

    is_long = avx2 and value.lanes and value.element == "i64"
    divided = partial(remainder, code, True, value, period, mask, by_division) if is_long else by_division
    return code.either(code.negate(far), lambda: near, divided)
