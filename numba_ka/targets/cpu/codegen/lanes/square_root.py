"""A correctly rounded float32 square root from multiply-adds, since AVX-512 has just one slow divider."""

from __future__ import annotations

from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant, zero

_LANES = 16
_LEAST_ROOT = 2.0**-50  # below it, the residual would be subnormal


def square_root(code: Code, vector: Reg, mask: Reg | None) -> Reg:
    """Of several registers, the divider takes half, so that both kinds of unit work at once."""
    if vector.lanes == _LANES:
        return _by_multiply_adds(code, vector, mask)
    low, high = range(vector.lanes // 2), range(vector.lanes // 2, vector.lanes)
    divided = code.intrinsic("sqrt", code.shuffle(vector, low))
    multiplied = _by_multiply_adds(code, code.shuffle(vector, high), mask and code.shuffle(mask, high))
    return code.join([divided, multiplied])


def _by_multiply_adds(code: Code, vector: Reg, mask: Reg | None) -> Reg:
    pieces = (code.shuffle(vector, range(at, at + _LANES)) for at in range(0, vector.lanes, _LANES))
    unmasked = zero("float", _LANES), constant("i16", -1)
    inverse = code.join(
        [code.call("llvm.x86.avx512.rsqrt14.ps.512", "float", _LANES, p, *unmasked) for p in pieces]
    )
    root = code.binary("fmul", vector, inverse)  # NaN for zero, infinity and negative numbers
    unusual = code.both(code.compare("ult", root, _LEAST_ROOT), mask)
    assert unusual is not None
    return code.either(
        code.negate(code.any(unusual)),
        lambda: _refine(code, vector, root, inverse),
        lambda: code.intrinsic("sqrt", vector),
    )


def _refine(code: Code, vector: Reg, root: Reg, inverse: Reg) -> Reg:
    def minus_product(total: Reg | float, left: Reg, right: Reg) -> Reg:
        return code.intrinsic("fma", code.let(*left[:2], f"fneg {left}"), right, total)

    half_inverse = code.binary("fmul", inverse, 0.5)
    error = minus_product(0.5, root, half_inverse)
    root = code.intrinsic("fma", root, error, root)
    half_inverse = code.intrinsic("fma", half_inverse, error, half_inverse)
    return code.intrinsic("fma", minus_product(vector, root, root), half_inverse, root)
