"""Keeps LLVM's NVPTX back end from stalling, and its optimiser from lengthening loops."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Function, Instr, Value
from numba_ka.ir.ops import PURE
from numba_ka.targets.gpu.nvidia.ops import OPAQUE

_CLAMPS = ("smin", "smax", "umin", "umax")
_DEEPEST = 8


@ir_pass
def hide_deep_clamps(function: Function) -> None:
    """Its strength reduction compares whole expressions in pairs, which takes minutes on nested clamps."""
    depths: dict[Value, int] = {}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op not in PURE or instr.type not in ("i32", "i64"):
            return None
        clamps = instr.operation in _CLAMPS
        depths[instr] = clamps + max((depths.get(arg, 0) for arg in instr.args), default=0)
        if not clamps or depths[instr] <= _DEEPEST:
            return None
        return builder.emit(OPAQUE, instr.type, builder.math(instr.variant, *instr.args))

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
