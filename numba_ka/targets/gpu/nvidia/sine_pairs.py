"""Gives the sine and cosine of one angle to one call, which reduces the angle once."""

from __future__ import annotations

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Function, Instr, Value
from numba_ka.targets.gpu.nvidia.ops import SINCOS

_NAMES = ("sin", "cos")


@ir_pass
def pair_sines(function: Function) -> None:
    pairs: dict[Instr, tuple[Instr, Instr]] = {}
    for block in function.blocks:
        calls = {(i.variant, i.args[0]): i for i in block.instrs if i.operation in _NAMES}
        for (name, angle), sine in calls.items():
            if name == "sin" and (cosine := calls.get(("cos", angle))):
                pairs[sine] = pairs[cosine] = sine, cosine
    results: dict[Instr, Value] = {}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr in pairs and instr not in results:
            both = builder.emit_several(SINCOS, [instr.type] * 2, instr.args[0])
            results.update(zip(pairs[instr], both, strict=True))
        return results.get(instr)

    if pairs:
        rewrite(function, expand)
