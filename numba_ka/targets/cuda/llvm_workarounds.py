"""Keeps LLVM's NVPTX back end from stalling."""

from __future__ import annotations

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Function, Instr, Value
from numba_ka.ir.ops import PURE
from numba_ka.targets.cuda.ops import OPAQUE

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
