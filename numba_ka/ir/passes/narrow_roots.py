"""Takes the root of a small integer, such as `gx * gx + gy * gy`, in float32 where no use can tell."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.intervals import within
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, defined_by
from numba_ka.ir.passes.narrow_floats import narrow_floats
from numba_ka.specialization import Specialization

_RADICANDS = (0, 2**22)  # float32 rounds none of their roots to a whole number


@ir_pass
def narrow_roots(function: Function, specialization: Specialization) -> None:
    """Only where float32 roots round correctly: otherwise `int(math.sqrt(49))` could be 6."""
    if specialization.traits.rough_division:
        return
    radicands = {
        instr: cast.args[0]
        for instr in function.instructions()
        if instr.operation == "sqrt" and instr.type == "double"
        if (cast := defined_by(instr.args[0], "sitofp", "uitofp")) and cast.args[0].type != "i1"
    }
    if not radicands:
        return
    ranges, users = Ranges(function, specialization, ControlFlow(function)), function.users()

    def is_blind(user: Instr, depth: int = 3) -> bool:
        if user.op == "select":
            return depth > 0 and all(is_blind(further, depth - 1) for further in users[user])
        if user.op == "fcmp":
            return any(isinstance(arg, Const) and arg.value % 1 == 0 for arg in user.args)
        return user.operation in ("fptrunc", "fptosi", "fptoui", "floor", "ceil", "trunc")

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in radicands or not within(ranges.of(radicands[instr]), _RADICANDS):
            return None
        if not all(map(is_blind, users[instr])):
            return None
        root = builder.math("sqrt", builder.emit("sitofp", "float", radicands[instr]))
        return builder.emit("fpext", "double", root)

    rewrite(function, expand)
    narrow_floats(function, specialization)
