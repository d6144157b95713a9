"""Plans a kernel's products while their extents still show, and expands them after the other passes."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, rewrite
from numba_ka.ir.matmul import Matmul
from numba_ka.ir.model import FALSE, Buffer, Function, Instr, Value
from numba_ka.specialization import Specialization
from numba_ka.targets.cuda.matmul.extents import usual_extent
from numba_ka.targets.cuda.matmul.layouts import ALIGNMENT
from numba_ka.targets.cuda.matmul.pipeline import write_product
from numba_ka.targets.cuda.matmul.plan import Plan, free_shared_bytes, make_plan, runs_down
from numba_ka.targets.cuda.ops import PLANNED_MATMUL


@ir_pass
def plan_products(
    function: Function, specialization: Specialization, capability: int, shared_limit: int
) -> tuple[list[Plan], list[str]]:
    """Gives the plans, by the numbers that the ops now have, and a remark on each."""
    instrs = [instr for instr in function.instructions() if instr.op == "group_matmul"]
    if not instrs:
        return [], []
    room = free_shared_bytes(function, specialization, shared_limit)
    ranges = Ranges(function, specialization, ControlFlow(function))
    plans, remarks = list[Plan](), []
    for instr in instrs:
        product = given = Matmul.of(instr)
        if runs_down(given.out, given.types.out):  # a thread's sums are neighbours in a row
            types = given.types._replace(a=given.types.b, b=given.types.a)
            product = Matmul(
                types, given.b.T, given.a.T, given.out.T, given.n, given.m, given.k, given.accumulate
            )
        extents = tuple(usual_extent(extent, ranges) for extent in (product.m, product.n, product.k))
        instr.op, instr.args, instr.attr = PLANNED_MATMUL, list(product.operands), len(plans)
        plans.append(make_plan(product, extents, specialization, capability, room))
        remarks.append(given.remark(str(plans[-1]), instr.location))
    return plans, list(dict.fromkeys(remarks))


@ir_pass
def expand_products(function: Function, specialization: Specialization, plans: list[Plan]) -> None:
    """They take turns with one buffer."""
    if not plans:
        return
    size = max(plan.shared_bytes for plan in plans)
    staging, points_to = Buffer("shared", size, ALIGNMENT), PointsTo(function)

    def space(pointer: Value) -> str:
        spaces = points_to.spaces(pointer)
        return spaces.pop() if spaces in ({"global"}, {"shared"}) else "generic"

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        if instr.op != PLANNED_MATMUL:
            return None
        plan = plans[instr.number]
        product = Matmul.of(Instr("group_matmul", "void", instr.args, str(plan.types)))
        spaces = [space(view.data) for view in (product.a, product.b, product.out)]
        write_product(cursor, product, spaces, plan, staging, specialization)
        return FALSE  # only drops the instruction

    rewrite(function, expand)
