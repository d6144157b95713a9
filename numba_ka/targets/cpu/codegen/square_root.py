"""A correctly rounded float32 square root from multiply-adds.

AVX-512's divider takes 19 cycles for a vector of roots. This takes about 6, and leaves it free to divide.
"""

from __future__ import annotations

import struct

from numba_ka.targets.cpu.codegen.text import Code, Reg, constant, zero

_LANES = 16


def _bits(number: float) -> int:
    return int(struct.unpack("i", struct.pack("f", number))[0])


# Beyond these, an intermediate result would be subnormal or infinite.
_LEAST, _MOST = _bits(2.0**-100), _bits(2.0**126)


def square_root(code: Code, vector: Reg, mask: Reg | None) -> Reg:
    distance = code.binary("sub", code.cast("bitcast", vector, "i32"), _LEAST)
    unusual = code.both(code.compare("ugt", distance, _MOST - _LEAST), mask)
    assert unusual is not None
    return code.either(
        code.negate(code.any(unusual)), lambda: _refine(code, vector), lambda: code.intrinsic("sqrt", vector)
    )


def _refine(code: Code, vector: Reg) -> Reg:
    def minus_product(total: Reg | float, left: Reg, right: Reg) -> Reg:
        return code.intrinsic("fma", code.let(*left[:2], f"fneg {left}"), right, total)

    pieces = (code.shuffle(vector, range(at, at + _LANES)) for at in range(0, vector.lanes, _LANES))
    unmasked = zero("float", _LANES), constant("i16", -1)
    estimate = code.join(
        [code.call("llvm.x86.avx512.rsqrt14.ps.512", "float", _LANES, p, *unmasked) for p in pieces]
    )
    root, half_inverse = code.binary("fmul", vector, estimate), code.binary("fmul", estimate, 0.5)
    error = minus_product(0.5, root, half_inverse)
    root = code.intrinsic("fma", root, error, root)
    half_inverse = code.intrinsic("fma", half_inverse, error, half_inverse)
    return code.intrinsic("fma", minus_product(vector, root, root), half_inverse, root)
