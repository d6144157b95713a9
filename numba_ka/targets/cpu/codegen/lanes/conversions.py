"""Between floats and vectors of 64-bit integers, which x86 before AVX-512 converts one lane at a time."""

from __future__ import annotations

from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg

# From 2**52 to 2**53 the low bits of a double are an integer.
_MIDDLE, _MIDDLE_BITS = 1.5 * 2.0**52, 0x4338 << 48


def converts_longs(machine: Machine) -> bool:
    return machine.arm or machine.has("avx512dq")


def fit_bits(code: Code, bits: int, signed: bool, mask: Reg | None, *operands: Reg) -> Reg | None:
    """Whether so many bits hold the operands in all active lanes."""
    union, *others = (code.binary("add", operand, 2 ** (bits - 1) * signed) for operand in operands)
    for other in others:
        union = code.binary("or", union, other)
    if mask is not None:
        union = code.select(mask, union, 0)
    return code.all(code.compare("eq", code.binary("and", union, -(2**bits)), 0))


def short_to_double(code: Code, whole: Reg) -> Reg:
    """For magnitudes below 2**51."""
    return code.binary(
        "fsub", code.cast("bitcast", code.binary("add", whole, _MIDDLE_BITS), "double"), _MIDDLE
    )


def short_from_double(code: Code, real: Reg) -> Reg:
    """The nearest integer."""
    return code.binary("sub", code.cast("bitcast", code.binary("fadd", real, _MIDDLE), "i64"), _MIDDLE_BITS)


def to_float(code: Code, op: str, vector: Reg, element: str, mask: Reg | None) -> Reg:
    if element == "double":
        return to_double(code, op == "sitofp", vector)
    return code.either(  # by way of a double, it would round twice
        fit_bits(code, 31, op == "sitofp", mask, vector),
        lambda: code.cast("sitofp", code.resize(vector, "i32"), element),
        lambda: code.cast(op, vector, element),
    )


def to_double(code: Code, signed: bool, vector: Reg) -> Reg:
    """Each half becomes the low bits of a large double. Only their sum rounds."""
    low = code.binary("or", code.binary("and", vector, 2**32 - 1), 0x433 << 52)
    high = code.binary("xor", code.binary("lshr", vector, 32), 0x453 << 52 | signed << 31)
    upper = code.binary("fsub", code.cast("bitcast", high, "double"), 2.0**84 + 2.0**63 * signed + 2.0**52)
    return code.binary("fadd", upper, code.cast("bitcast", low, "double"))


def to_long(code: Code, op: str, vector: Reg, mask: Reg | None) -> Reg:
    """Most fit 32 bits."""
    large = code.compare("oge", code.intrinsic("fabs", vector), 2.0**31)
    large = code.let(*large[:2], f"freeze {large}")
    return code.either(
        code.negate(code.any(large, mask)),
        lambda: code.resize(code.cast("fptosi", vector, "i32"), "i64"),
        lambda: code.cast(op, vector, "i64"),
    )
