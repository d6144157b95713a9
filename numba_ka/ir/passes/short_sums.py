"""Assumes that loops are short enough for their sums of small integers to fit 32 bits. See `optimism`."""

from __future__ import annotations

from collections.abc import Container

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.data_flow import loads_small_integers
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Function, Instr, Param, Value, constant_of, operands_first
from numba_ka.ir.ops import HOST_CALLS
from numba_ka.specialization import Specialization

_BOUNDS = (2**22, 2**15, 2**10)
_LARGEST_STEP = 2**8
_ADDITIVE = ("phi", "select", "add", "sub", "smin", "smax", "sext", "trunc")


@ir_pass
def assume_short_sums(function: Function, specialization: Specialization, least_gain: int = 1) -> bool:
    """The arguments and extents that end loops get the highest bound that serves. Says whether any does.

    It must narrow so many sums and extremes. Arguments that are steps, as scores are, get a low one.
    """
    if function.uses(*HOST_CALLS) or not loads_small_integers(function):
        return False
    flow = ControlFlow(function)
    if len(_sums(flow)) < least_gain:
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
    wide = [total for total in _sums(flow) if not ranges.fits(total, "i32")]
    steps = dict.fromkeys(_steps(wide, limits), _LARGEST_STEP)
    fewest, chosen = len(wide) - least_gain + 1, dict[Param, int]()
    for bound in _BOUNDS if limits else _BOUNDS[: bool(steps)]:
        bounds = dict.fromkeys(limits, bound) | steps
        if fewest > 0 and (left := _wide_sums(_bounded(function.copy(), bounds), specialization)) < fewest:
            fewest, chosen = left, bounds
    if chosen:
        _bounded(function, chosen)
    return bool(chosen)


def _sums(flow: ControlFlow) -> list[Instr]:
    """Also the extremes that loops take, whose operands may be an array's 32-bit elements."""
    carried = [
        phi
        for loop in flow.loops.values()
        for phi in loop.header.phis
        if phi.type == "i64" and len(loop.latches) == 1 and constant_of(loop.increment(phi) or phi) is None
    ]
    instrs = (instr for block in flow.loop_of for instr in block.instrs if instr.type == "i64")
    return carried + [instr for instr in instrs if instr.operation in ("smin", "smax")]


def _steps(sums: list[Instr], limits: Container[Param]) -> list[Param]:
    """The integer arguments that go into the operands of extremes by adding."""
    seen: set[Value] = set()
    found: dict[Param, None] = {}
    for extreme in (total for total in sums if total.op == "math"):
        behind = operands_first(extreme, seen, lambda step: step.operation in _ADDITIVE)
        seen.update(behind)
        operands = (arg for step in behind if step.op in ("add", "sub", "select") for arg in step.args)
        found |= {arg: None for arg in operands if isinstance(arg, Param) and arg.type == "i64"}
    return [param for param in found if param.parameter.role == "value" and param not in limits]


def _wide_sums(function: Function, specialization: Specialization) -> int:
    flow = ControlFlow(function)
    ranges = Ranges(function, specialization, flow)
    return sum(not ranges.fits(total, "i32") for total in _sums(flow))


def _bounded(function: Function, bounds: dict[Param, int]) -> Function:
    builder, replacements = Builder([]), dict[Value, Value]()
    for param, bound in bounds.items():
        replacements[param] = builder.math("smax", builder.math("smin", param, bound), -bound)
        builder.emit("expect", "void", builder.compare("eq", replacements[param], param))
    function.replace(replacements)
    function.blocks[0].instrs[:0] = builder.instrs
    return function
