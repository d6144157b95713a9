"""Finds `total + abs(a - b)`, which is one instruction. LLVM would make five of it where both are bytes."""

from __future__ import annotations

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Flags, Function, Instr, Value, defined_by
from numba_ka.ir.passes.simplify import remove_dead_code
from numba_ka.targets.gpu.nvidia.ops import ADD_DISTANCE


@ir_pass
def add_distances(function: Function) -> None:
    """After `narrow_integers`, which says where a difference cannot wrap."""
    if not any(map(_difference, function.instructions())):
        return
    uses = function.use_counts()

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if difference := _difference(instr):
            return builder.emit(ADD_DISTANCE, "i32", *difference.args, Const("i32", 0))
        for total, term in (instr.args, instr.args[::-1]) if instr.op == "add" else ():
            if (difference := _difference(term)) and uses[term] == 1:
                return builder.emit(ADD_DISTANCE, "i32", *difference.args, total)
        return None

    rewrite(function, expand)
    remove_dead_code(function)


def _difference(value: Value) -> Instr | None:
    """That of which the value is the magnitude."""
    magnitude = defined_by(value, "math")
    if magnitude is None or (magnitude.variant, magnitude.type) != ("abs", "i32"):
        return None
    difference = defined_by(magnitude.args[0], "sub")
    return difference if difference and Flags.NSW in difference.flags else None
