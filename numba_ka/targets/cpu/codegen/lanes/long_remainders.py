"""Remainders of 64-bit lanes, as of hashes and modular products, from a quotient that doubles estimate.

The estimate rounds four times at most. Below 2**49 it is thus within a quarter, and its nearest integer
leaves a remainder within one divisor of zero.
"""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.targets.cpu.codegen.emit.text import Code, Reg
from numba_ka.targets.cpu.codegen.lanes.conversions import short_from_double, to_double

_MOST_QUOTIENT, _MOST_DIVISOR = 2**49, 2**62


def remainder(
    code: Code, signed: bool, left: Reg, divisor: Reg, mask: Reg | None, otherwise: Callable[[], Reg]
) -> Reg:
    """It is never negative. `otherwise` serves huge quotients, and divisors that are huge or not positive."""
    dividend = to_double(code, signed, left)
    if divisor.lanes:
        estimate = code.binary("fdiv", dividend, to_double(code, True, divisor))
    else:
        real = code.cast("sitofp", divisor, "double")
        estimate = code.binary("fmul", dividend, code.binary("fdiv", code.like(real, 1.0), real))

    def from_estimate() -> Reg:
        rest = code.binary("sub", left, code.binary("mul", short_from_double(code, estimate), divisor))
        return code.select(code.compare("slt", rest, 0), code.binary("add", rest, divisor), rest)

    huge = code.compare("uge", code.intrinsic("fabs", estimate), float(_MOST_QUOTIENT))
    unusual = code.binary("or", huge, code.compare("uge", code.binary("sub", divisor, 1), _MOST_DIVISOR))
    unusual = code.let(*unusual[:2], f"freeze {unusual}")
    return code.either(code.negate(code.any(unusual, mask)), from_estimate, otherwise)
