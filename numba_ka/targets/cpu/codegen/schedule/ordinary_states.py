"""A state's version for ordinary data. A vector that fails one of its tests takes the general one."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.model import Function, Instr
from numba_ka.ir.ops import pointers_written
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.optimism import assume_ordinary, may_assume_ordinary, merge_expectations
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.passes.narrow_indices import narrow_indices
from numba_ka.targets.cpu.codegen.schedule.body import Body, Handler
from numba_ka.targets.cpu.codegen.schedule.width import LONG_BODY


def may_be_ordinary(context: Context, function: Function) -> bool:
    """A private array outlasts the state, so a store to it could not be made twice."""
    instrs = list(function.instructions())
    if not context.specialization.traits.registers or len(instrs) > LONG_BODY // 2:
        return False
    points_to = PointsTo(function)
    written = (pointer for instr in instrs for pointer in pointers_written(instr))
    return may_assume_ordinary(function) and all("private" not in points_to.spaces(p) for p in written)


def ordinary_body(context: Context, body: Body, probe: Gang) -> Body | None:
    function = body.function.copy()
    if not assume_ordinary(function, context.specialization):
        return None
    normalize(function)
    narrow_indices(function, context.specialization, probe)
    merge_expectations(function)
    normalize(function)
    return Body(function, context.specialization)


def write_or_retreat(
    context: Context, ordinary: Callable[[Mapping[str, Handler]], None], general: Callable[[], None]
) -> None:
    """`ordinary` gets the handler for its tests."""
    code = context.code
    failed, done = code.fresh("failed"), code.fresh("done")

    def expect(values: Values, instr: Instr, mask: Reg | None) -> None:
        code.branch(values.fails(instr.args[0], mask), failed, likely=False)

    ordinary({"expect": expect})
    code.jump(done, then=failed)
    with context.remarks.silence():
        general()
    code.jump(done, then=done)
