"""Assumes that a filter's weights, and other factors of bytes that all items share, fit 16 bits.

Their products and sums then fit 32. The tests are scalar. See `optimism`.
"""

from __future__ import annotations

from numba_ka.ir.analysis.demanded_bits import demanded_bits
from numba_ka.ir.analysis.intervals import within
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, operands_first
from numba_ka.ir.ops import HOST_CALLS
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.optimism import before_any_effect
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.specialization import Specialization

_BITS = 15
_SMALL = (-(2**12), 2**12)  # bytes, and a few sums or differences of them


@ir_pass
def assume_small_factors(function: Function, specialization: Specialization) -> bool:
    """Says whether it found anything to assume."""
    if function.uses(*HOST_CALLS) or not any(
        i.op == "load" and i.type == "i8" for i in function.instructions()
    ):
        return False
    flow = normalize(function)
    ranges, uniformity = Ranges(function, specialization, flow), Uniformity(function, flow)
    early, demanded = (
        before_any_effect(function, flow, specialization),
        demanded_bits(function.instructions()),
    )
    in_addresses: set[Value] = set()
    for offset in (instr.args[1] for instr in function.instructions() if instr.op == "ptradd"):
        in_addresses.update(operands_first(offset, in_addresses, lambda step: step.op != "load"))
    products = {
        instr
        for instr in early - in_addresses
        if instr.op == "mul" and demanded.get(instr, 0) > 32 and not ranges.fits(instr, "i32")
    }

    def expand(instr: Instr, builder: Builder) -> Value | None:
        for small, factor in (instr.args, instr.args[::-1]) if instr in products else ():
            shared = uniformity.is_uniform(factor) and not isinstance(factor, Const)
            if shared and not uniformity.is_uniform(small) and within(ranges.of(small), _SMALL):
                biased = builder.binary("add", factor, 2**_BITS)
                builder.emit("expect", "void", builder.compare("ult", biased, 2 ** (_BITS + 1)))
                assumed.append(instr)
                return builder.binary("mul", small, builder.emit("freeze", "i64", factor, attr=-_BITS))
        return None

    assumed: list[Instr] = []
    rewrite(function, expand)
    if assumed:
        simplify_with_ranges(function, specialization)
    return bool(assumed)
