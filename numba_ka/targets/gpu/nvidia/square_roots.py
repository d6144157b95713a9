"""The rounded square root of an ordinary operand, without a branch."""

from __future__ import annotations

from functools import partial

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Const, Value
from numba_ka.targets.gpu.nvidia.ops import ARITHMETIC
from numba_ka.targets.gpu.nvidia.rare_paths import Quick, exceeds, high_word, with_words

_LEAST_HIGH_WORD, _INFINITE_HIGH_WORD = 0x03500000, 0x7FF00000
_EXPONENT_STEP = 2**20  # in a high word


def square_root(builder: Builder, x: Value) -> Quick:
    """Newton's steps from the hardware's estimate, as the assembler's own root takes them."""
    type, fma, times = x.type, partial(builder.math, "fma"), partial(builder.binary, "fmul")

    def corrected(root: Value, half_inverse: Value) -> Value:
        return fma(fma(builder.emit("fneg", type, root), root, x), half_inverse, root)

    if type == "float":  # 0, inf, and subnormal and negative operands all give NaN
        inverse = builder.emit(ARITHMETIC, type, x, attr="rsqrt.approx.ftz.f32")
        root = corrected(times(x, inverse), times(builder.math("fabs", inverse), Const(type, 0.5)))
        return Quick(root, exceeds(builder, root, Const(type, 2.0**-50)))
    shifted = builder.binary("add", high_word(builder, x), -_LEAST_HIGH_WORD)
    rough = builder.emit(ARITHMETIC, type, x, attr="rsqrt.approx.ftz.f64")
    estimate = with_words(builder, high_word(builder, rough), shifted)
    error = fma(x, builder.emit("fneg", type, times(estimate, estimate)), Const(type, 1.0))
    inverse = fma(fma(error, Const(type, 0.375), Const(type, 0.5)), times(estimate, error), estimate)
    low = builder.resize(builder.reinterpret(inverse, "i64"), "i32")
    half = with_words(builder, builder.binary("add", high_word(builder, inverse), -_EXPONENT_STEP), low)
    is_ordinary = builder.compare("ult", shifted, _INFINITE_HIGH_WORD - _LEAST_HIGH_WORD)
    return Quick(corrected(times(x, inverse), half), is_ordinary)
