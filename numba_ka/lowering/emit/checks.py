"""What a `checked` target gets in addition: marks on accesses and arrays, and tests for arithmetic faults."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba import types as nb

from numba_ka.ir.reports.check_sites import AccessSite, ArithmeticSite, ArraySite, Fault
from numba_ka.lowering.emit.values import FLOAT, I64, VOID, TypedValue, make
from numba_ka.typing.steps import Syntax

if TYPE_CHECKING:
    from numba_ka.lowering.emit.emitter import Emitter


def mark_access(code: Emitter, address: Any, dtype: np.dtype[Any], *, writes: bool) -> None:
    """The mark stays even where the load's result is never used."""
    if code.specialization.traits.checked:
        site = AccessSite((), writes, dtype.itemsize)
        code.primitive("check_access", VOID, I64(code.unit.site_id(site)), address)


def mark_array(code: Emitter, address: Any, dtype: np.dtype[Any], maker: str) -> None:
    if code.specialization.traits.checked:
        site = ArraySite((), _assigned_name(code) or f"{maker}(...)", dtype, maker == "np.empty")
        code.primitive("check_array", VOID, I64(code.unit.site_id(site)), address)


def _assigned_name(code: Emitter) -> str | None:
    """The variable that gets the current step's result."""
    body = code.typed.body
    target = code.step.target if code.step else None
    for block in body.blocks.values():
        for step in block.steps:
            if (
                target
                and target.startswith("$")
                and step.function is Syntax.COPY
                and target in step.variables
            ):
                target = step.target
    return body.spelling(target) if target and not target.startswith("$") else None


def check_divisor(code: Emitter, dividend: TypedValue, divisor: TypedValue) -> None:
    if code.specialization.traits.checked:
        is_zero = code.builder.icmp_signed("==", divisor.ll, divisor.ll.type(0))
        _fail_if(code, is_zero, "division", dividend, dividend.type)


def check_shift(code: Emitter, count: TypedValue) -> None:
    """`count` already has the result's type."""
    if code.specialization.traits.checked:
        is_too_far = code.builder.icmp_unsigned(">=", count.ll, count.ll.type(count.ll.type.width))
        _fail_if(code, is_too_far, "shift", count, count.type)


def check_cast(code: Emitter, item: Any, target: nb.Integer) -> None:
    """Both limits are powers of two or 0, and so exact in any float."""
    if not code.specialization.traits.checked:
        return
    builder, real = code.builder, item.type
    whole = code.external(f"llvm.trunc.{real.intrinsic_name}", real, [item])
    is_low = builder.fcmp_unordered("<", whole, ir.Constant(real, float(target.minval)))
    is_high = builder.fcmp_unordered(">=", whole, ir.Constant(real, float(target.maxval + 1)))
    value = make(nb.float32 if real == FLOAT else nb.float64, item)
    _fail_if(code, builder.or_(is_low, is_high), "cast", value, target)


def _fail_if(code: Emitter, condition: Any, fault: Fault, value: TypedValue, result: Any) -> None:
    from numba_ka.lowering.emit.reports import report_error  # which needs the emitter, and that this

    with code.failing_if(condition):
        report_error(code, ArithmeticSite, [value], fault, result.name)
