"""Converts float16 with integer code, for devices that have no such type."""

from __future__ import annotations

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import BITS, Const, Instr, Value
from numba_ka.specialization import Specialization

# The integer of the same width, the bits of the mantissa, and the exponent's bias.
_FORMATS = {"float": ("i32", 23, 127), "double": ("i64", 52, 1023)}
_SIGN, _INFINITY, _NAN, _LEAST_NORMAL = 0x8000, 0x7C00, 0x7E00, 0x0400


def expand_from_half(instr: Instr, builder: Builder, specialization: Specialization) -> Value:
    bits = builder.resize(instr.args[0], "i32", "zext")
    magnitude = builder.binary("and", bits, _SIGN - 1)
    moved = builder.binary("shl", magnitude, 13)
    result = builder.select(
        builder.compare("uge", magnitude, _INFINITY),
        builder.binary("or", moved, 0xFF << 23),
        builder.binary("add", moved, (127 - 15) << 23),
    )
    tiny = builder.binary("fmul", builder.emit("sitofp", "float", magnitude), Const("float", 2.0**-24))
    is_tiny = builder.compare("ult", magnitude, _LEAST_NORMAL)
    result = builder.select(is_tiny, builder.emit("bitcast", "i32", tiny), result)
    sign = builder.binary("shl", builder.binary("and", bits, _SIGN), 16)
    return builder.emit("bitcast", "float", builder.binary("or", result, sign))


def expand_to_half(instr: Instr, builder: Builder, specialization: Specialization) -> Value:
    (number,) = instr.args
    word, mantissa, bias = _FORMATS[number.type]
    dropped = mantissa - 10
    bits = builder.emit("bitcast", word, number)
    magnitude = builder.binary("and", bits, (1 << BITS[word] - 1) - 1)

    rebased = builder.binary("sub", magnitude, (bias - 15) << mantissa)
    odd = builder.binary("and", builder.binary("lshr", rebased, dropped), 1)
    rounded = builder.binary("add", builder.binary("add", rebased, (1 << dropped - 1) - 1), odd)
    result = builder.math("umin", builder.binary("lshr", rounded, dropped), _INFINITY)

    # Adding a number whose last place is 2**-24 rounds a subnormal, and leaves it in the low bits.
    anchor = Const(number.type, 2.0 ** (mantissa - 24))
    total = builder.binary("fadd", builder.emit("bitcast", number.type, magnitude), anchor)
    tiny = builder.binary("sub", builder.emit("bitcast", word, total), (bias + mantissa - 24) << mantissa)
    result = builder.select(builder.compare("ult", magnitude, (bias - 14) << mantissa), tiny, result)

    is_nan = builder.compare("ugt", magnitude, (2 * bias + 1) << mantissa)
    result = builder.select(is_nan, Const(word, _NAN), result)
    sign = builder.binary("and", builder.binary("lshr", bits, BITS[word] - 16), _SIGN)
    return builder.resize(builder.binary("or", result, sign), "i16")
