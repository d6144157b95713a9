"""An atomic's result may announce data of which a GPU's L1 cache holds an older copy."""

from __future__ import annotations

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Function, Instr, Value
from numba_ka.ir.ops import ATOMICS, FENCES


@ir_pass
def acquire_after_atomics(function: Function, acquire: str) -> None:
    """In a kernel with fences, puts the op `acquire` after each atomic whose result is used."""
    if not function.uses(*FENCES):
        return
    used = {arg for instr in function.instructions() for arg in instr.args}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op not in ATOMICS or instr not in used:
            return None
        result = builder.emit(instr.op, instr.type, *instr.args, attr=instr.attr)
        builder.emit(acquire, "void")
        return result

    rewrite(function, expand)
