"""Decides which multiply-adds fuse, so that all versions of a kernel round alike."""

from __future__ import annotations

from numba_ka.ir.analysis.kinship import find_kinds
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Flags, Function, Instr, Value, defined_by
from numba_ka.ir.passes.simplify import remove_dead_code


@ir_pass
def settle_multiply_adds(function: Function, fuse: bool, by_kind: bool = False) -> None:
    """With `fuse`, a product that only one sum in its block uses becomes `fma`. LLVM may fuse no other.

    `by_kind` leaves a product alone if any like it must be, so that a helper rounds alike at each call.
    """
    users, home = function.users(), {instr: block for block in function.blocks for instr in block.instrs}
    kinds = find_kinds(function) if by_kind else {}
    kept = {
        kinds.get(instr, instr)
        for instr, block in home.items()
        if instr.op == "fmul" and [home[user] for user in users[instr]] != [block]
    }

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op not in ("fadd", "fsub") or Flags.CONTRACT not in instr.flags:
            return None
        for side in (0, 1):
            product = defined_by(instr.args[side], "fmul")
            if product and Flags.CONTRACT in product.flags and kinds.get(product, product) not in kept:
                operands = [*product.args, instr.args[1 - side]]
                if instr.op == "fsub":
                    negated = 0 if side else 2
                    operands[negated] = builder.emit("fneg", instr.type, operands[negated])
                return builder.math("fma", *operands)
        return None

    if fuse:
        rewrite(function, expand)
        remove_dead_code(function)
    for instr in function.instructions():
        instr.flags &= ~Flags.CONTRACT
