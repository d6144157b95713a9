"""Keeps long sums that are computed side by side in their order, where a branch follows them.

LLVM would move each past the branch in turn, whole. All that they share then stays live between them,
which may be more than the registers hold.
"""

from __future__ import annotations

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Block, Function, Instr, Value
from numba_ka.targets.gpu.nvidia.rare_paths import pinned

_FEWEST_TERMS = 24


@ir_pass
def pin_long_sums(function: Function) -> None:
    """No multiply-add spans the end of a sum, so the same ones fuse."""
    for block in function.blocks:
        if len(block.successors) == 2 and len(totals := _long_sums(block)) > 1:
            builder = Builder([], block.terminator.location)
            for total in totals:
                pinned(builder, total)
            block.instrs[-1:-1] = builder.instrs


def _long_sums(block: Block) -> list[Instr]:
    terms, continued = dict[Value, int](), set[Value]()
    sums = [instr for instr in block.instrs if instr.op in ("fadd", "fsub")]
    for instr in sums:
        terms[instr] = 1 + max(terms.get(arg, 1) for arg in instr.args)
        continued.update(instr.args)
    return [instr for instr in sums if terms[instr] >= _FEWEST_TERMS and instr not in continued]
