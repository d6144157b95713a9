"""Converts float16 and bfloat16 with integer code, for devices that have no such types."""

from __future__ import annotations

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import BITS, Const, Instr, Value
from numba_ka.specialization import Specialization

# The integer of the same width, the bits of the mantissa, and the exponent's bias.
_FORMATS = {"float": ("i32", 23, 127), "double": ("i64", 52, 1023)}
_SIGN, _HALF_INFINITY, _LEAST_NORMAL_HALF = 0x8000, 0x7C00, 0x0400


def expand_from_half(instr: Instr, builder: Builder, specialization: Specialization) -> Value:
    bits = builder.resize(instr.args[0], "i32", "zext")
    magnitude = builder.binary("and", bits, _SIGN - 1)
    moved = builder.binary("shl", magnitude, 13)
    result = builder.select(
        builder.compare("uge", magnitude, _HALF_INFINITY),
        builder.binary("or", moved, 0xFF << 23),
        builder.binary("add", moved, (127 - 15) << 23),
    )
    tiny = builder.binary("fmul", builder.emit("sitofp", "float", magnitude), Const("float", 2.0**-24))
    is_tiny = builder.compare("ult", magnitude, _LEAST_NORMAL_HALF)
    result = builder.select(is_tiny, builder.emit("bitcast", "i32", tiny), result)
    sign = builder.binary("shl", builder.binary("and", bits, _SIGN), 16)
    return builder.emit("bitcast", "float", builder.binary("or", result, sign))


def expand_from_bfloat(instr: Instr, builder: Builder, specialization: Specialization) -> Value:
    bits = builder.resize(instr.args[0], "i32", "zext")
    return builder.emit("bitcast", "float", builder.binary("shl", bits, 16))


def expand_to_half(instr: Instr, builder: Builder, specialization: Specialization) -> Value:
    return _narrowed(builder, instr.args[0], kept=10, short_bias=15)


def expand_to_bfloat(instr: Instr, builder: Builder, specialization: Specialization) -> Value:
    (number,) = instr.args
    if number.type == "double":
        return _narrowed(builder, number, kept=7, short_bias=127)
    # The exponents agree, so subnormals and overflow need no care. A NaN's payload could carry away.
    rounded = _rounded(builder, builder.emit("bitcast", "i32", number), 16)
    is_nan = builder.emit("fcmp", "i1", number, number, attr="uno")
    result = builder.select(is_nan, Const("i32", 0x7FC0 << 16), rounded)
    return builder.resize(builder.binary("lshr", result, 16), "i16")


def _rounded(builder: Builder, bits: Value, dropped: int) -> Value:
    """What rounds to nearest even when its lowest bits are dropped."""
    odd = builder.binary("and", builder.binary("lshr", bits, dropped), 1)
    return builder.binary("add", builder.binary("add", bits, (1 << dropped - 1) - 1), odd)


def _narrowed(builder: Builder, number: Value, kept: int, short_bias: int) -> Value:
    """The bits of the nearest 16-bit float that has a mantissa of `kept` bits."""
    word, mantissa, bias = _FORMATS[number.type]
    dropped, infinity = mantissa - kept, (2 * short_bias + 1) << kept
    bits = builder.emit("bitcast", word, number)
    magnitude = builder.binary("and", bits, (1 << BITS[word] - 1) - 1)

    rounded = _rounded(builder, builder.binary("sub", magnitude, (bias - short_bias) << mantissa), dropped)
    result = builder.math("umin", builder.binary("lshr", rounded, dropped), infinity)

    # Adding a number whose last place is the least subnormal rounds one, and leaves it in the low bits.
    power = dropped + 1 - short_bias
    anchor = Const(number.type, 2.0**power)
    total = builder.binary("fadd", builder.emit("bitcast", number.type, magnitude), anchor)
    tiny = builder.binary("sub", builder.emit("bitcast", word, total), (bias + power) << mantissa)
    is_tiny = builder.compare("ult", magnitude, (bias + 1 - short_bias) << mantissa)
    result = builder.select(is_tiny, tiny, result)

    is_nan = builder.compare("ugt", magnitude, (2 * bias + 1) << mantissa)
    result = builder.select(is_nan, Const(word, infinity | 1 << kept - 1), result)
    sign = builder.binary("and", builder.binary("lshr", bits, BITS[word] - 16), _SIGN)
    return builder.resize(builder.binary("or", result, sign), "i16")
