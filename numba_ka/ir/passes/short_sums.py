"""Assumes that loops are short enough for their sums of small integers to fit 32 bits. See `optimism`."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Function, Instr, Param, Value, constant_of, operands_first
from numba_ka.ir.ops import HOST_CALLS
from numba_ka.specialization import Specialization

_BOUNDS = (2**22, 2**15, 2**10)


@ir_pass
def assume_short_sums(function: Function, specialization: Specialization) -> bool:
    """The arguments and extents that end loops get the highest bound that serves. Says whether any does."""
    if function.uses(*HOST_CALLS) or not any(
        instr.op == "load" and instr.type in ("i8", "i16") for instr in function.instructions()
    ):
        return False
    flow = ControlFlow(function)
    if not _sums(flow):
        return False
    ranges = Ranges(function, specialization, flow)
    limits = {
        arg: None
        for loop in flow.loops.values()
        for test in loop.header.terminator.args
        for step in operands_first(test, (), lambda step: step.op != "load")
        for arg in step.args
        if step.op != "load" and isinstance(arg, Param) and arg.type == "i64" and ranges.of(arg)[0] >= 0
    }
    fewest, chosen = sum(not ranges.fits(total, "i32") for total in _sums(flow)), 0
    for bound in _BOUNDS if limits else ():
        if fewest and (wide := _wide_sums(_bounded(function.copy(), limits, bound), specialization)) < fewest:
            fewest, chosen = wide, bound
    if chosen:
        _bounded(function, limits, chosen)
    return bool(chosen)


def _sums(flow: ControlFlow) -> list[Instr]:
    return [
        phi
        for loop in flow.loops.values()
        for phi in loop.header.phis
        if phi.type == "i64" and len(loop.latches) == 1 and constant_of(loop.increment(phi) or phi) is None
    ]


def _wide_sums(function: Function, specialization: Specialization) -> int:
    flow = ControlFlow(function)
    ranges = Ranges(function, specialization, flow)
    return sum(not ranges.fits(total, "i32") for total in _sums(flow))


def _bounded(function: Function, limits: dict[Param, None], bound: int) -> Function:
    builder, replacements = Builder([]), dict[Value, Value]()
    for limit in limits:
        builder.emit("expect", "void", builder.compare("sle", limit, bound))
        replacements[limit] = builder.math("smin", limit, bound)
    function.replace(replacements)
    function.blocks[0].instrs[:0] = builder.instrs
    return function
