"""Keeps LLVM for NVPTX, llvmlite's or the driver's, from stalling and from lengthening loops."""

from __future__ import annotations

from collections.abc import Container

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Function, Instr, Value, operands_first
from numba_ka.ir.ops import DIVISIONS, PURE
from numba_ka.targets.gpu.nvidia.ops import OPAQUE

_CLAMPS = ("smin", "smax", "umin", "umax")
_WORDS = ("i32", "i64")
_DEEPEST = 8


@ir_pass
def hide_deep_clamps(function: Function) -> None:
    """Its strength reduction compares whole expressions in pairs, which takes minutes on nested clamps."""
    _hide_nested(function, _CLAMPS)


@ir_pass
def hide_division_chains(function: Function) -> None:
    """To the driver's LLVM a remainder names its operand twice, so each in a chain doubles the work.

    It also makes such chains itself, when it unrolls a loop.
    """
    carried: set[Instr] = set()
    for header, loop in ControlFlow(function).loops.items():
        inside = {instr for block in loop.blocks for instr in block.instrs}.difference(header.phis)
        steps = {instr for instr in inside if instr.op in PURE or instr.op == "phi"}
        for value in (arg for phi in header.phis if phi.type in _WORDS for arg in phi.args):
            feeding = operands_first(value, (), steps.__contains__)
            carried.update(step for step in feeding if step in steps and step.op in DIVISIONS)
    rewrite(function, lambda instr, builder: _hidden(instr, builder) if instr in carried else None)
    _hide_nested(function, DIVISIONS)


def _hidden(instr: Instr, builder: Builder) -> Value | None:
    if instr.type not in _WORDS:
        return None
    return builder.emit(OPAQUE, instr.type, builder.emit(instr.op, instr.type, *instr.args, attr=instr.attr))


def _hide_nested(function: Function, operations: Container[str]) -> None:
    depths: dict[Value, int] = {}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op not in PURE or instr.type not in _WORDS:
            return None
        counts = instr.operation in operations
        depths[instr] = counts + max((depths.get(arg, 0) for arg in instr.args), default=0)
        return _hidden(instr, builder) if counts and depths[instr] > _DEEPEST else None

    rewrite(function, expand)


@ir_pass
def hide_search_results(function: Function) -> None:
    """LLVM would carry the byte offset of an index out of a loop, at two more steps in each round."""
    flow = ControlFlow(function)
    loop_of = {instr: loop for block, loop in flow.loop_of.items() for instr in block.instrs}
    found = {
        phi
        for block in flow.order
        for phi in block.phis
        for arg in phi.args
        if phi.type == "i32"
        and isinstance(arg, Instr)
        and arg in loop_of
        and block not in loop_of[arg].blocks
    }

    def expand(instr: Instr, builder: Builder) -> None:
        if instr.op == "sext" and instr.args[0] in found:
            instr.args[0] = builder.emit(OPAQUE, "i32", instr.args[0])

    if found:
        rewrite(function, expand)
