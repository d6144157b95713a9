"""Keeps a loop's arithmetic in float32 where its float64 operand is such a value. Results keep their bits."""

from __future__ import annotations

from numba_ka.ir.analysis.loop_invariants import changing_values
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, defined_by
from numba_ka.ir.ops import FLOAT_BINARY
from numba_ka.targets.gpu.nvidia.rare_paths import pinned


@ir_pass
def use_invariant_operands(function: Function) -> None:
    """What depends on such an operand alone is written in place, for LLVM to hoist or merge."""
    changing = changing_values(function)

    def is_invariant(value: Value) -> bool:
        return not isinstance(value, Const) and value not in changing

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        wide = (
            defined_by(instr.args[0], *FLOAT_BINARY) if instr in changing and instr.op == "fptrunc" else None
        )
        if wide and all(is_invariant(arg) or defined_by(arg, "fpext") for arg in wide.args):
            return _in_float32(cursor, wide)
        return None

    if changing:
        rewrite(function, expand)


def _in_float32(cursor: Cursor, wide: Instr) -> Value:
    """On float32 values, as many Python floats are, rounding through float64 changes nothing."""
    operands = [cursor.emit("fptrunc", "float", arg) for arg in wide.args]
    tests = [
        cursor.emit("fcmp", "i1", cursor.emit("fpext", "double", narrow), arg, attr="oeq")
        for narrow, arg in zip(operands, wide.args, strict=True)
        if not defined_by(arg, "fpext")
    ]
    quick = cursor.binary(wide.op, *operands)
    if not tests:
        return quick
    before = cursor.block
    with cursor.only_if(cursor.binary("xor", tests[0], 1)):
        exact = cursor.binary(wide.op, *(pinned(cursor, arg) for arg in wide.args))
        exact, rare = cursor.emit("fptrunc", "float", exact), cursor.block
    return cursor.phi({before: quick, rare: exact})
