"""What the quick forms of slow instructions share: their tests, and the branch for where one fails."""

from __future__ import annotations

import struct
from typing import NamedTuple

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Const, Value, defined_by
from numba_ka.targets.gpu.nvidia.ops import ARITHMETIC, PINNED


class Quick(NamedTuple):
    value: Value
    holds: Value  # whether it is right


def pinned(builder: Builder, value: Value) -> Value:
    """The same float, whose users no compiler takes out of this branch."""
    if widened := defined_by(value, "fpext"):
        return builder.emit("fpext", "double", pinned(builder, widened.args[0]))
    return builder.emit(PINNED, value.type, value)


def exceeds(builder: Builder, one: Value, other: Value) -> Value:
    """True only if the first is larger in size, and neither is NaN.

    Of a float64 it reads the high word as a float32, which spares the slower unit. That is false for sizes
    from 2**1017 on, and for those that differ only in their low words.
    """
    sizes = (builder.math("fabs", _leading_float(builder, value)) for value in (one, other))
    return builder.emit("fcmp", "i1", *sizes, attr="ogt")


def _leading_float(builder: Builder, value: Value) -> Value:
    """LLVM would take the size of a `high_word` with an instruction of its own."""
    if value.type == "float":
        return value
    if isinstance(value, Const):
        return Const("float", struct.unpack("<2f", struct.pack("<d", value.value))[1])
    return builder.emit(ARITHMETIC, "float", value, attr="high_word")


def high_word(builder: Builder, number: Value) -> Value:
    return builder.resize(builder.binary("lshr", builder.reinterpret(number, "i64"), 32), "i32")


def with_words(builder: Builder, high: Value, low: Value) -> Value:
    return builder.emit(ARITHMETIC, "double", low, high, attr="mov.b64")
