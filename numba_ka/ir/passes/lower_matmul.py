"""Replaces each `group_matmul` by the target's own code, or by its definition in the kernel language."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name

from numba_ka.errors import format_location
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, rewrite
from numba_ka.ir.matmul import Matmul, MatmulTypes
from numba_ka.ir.model import FALSE, Function, Instr, Value
from numba_ka.specialization import Specialization

# Writes the portable definition of a product at the cursor.
Define = Callable[[Matmul, Cursor], None]


@ir_pass
def lower_matmul(
    function: Function, specialization: Specialization, definition: Callable[[MatmulTypes], Function]
) -> tuple[str, ...]:
    """Gives a remark for each product. A `definition` ends in `ret` with an operand where it has not failed.

    `Traits.matmul` names a function `(product, cursor, specialization, define, *details) -> remark`. It
    writes all that the op does, both barriers included, and calls `define` for the cases that it leaves.
    """
    definition = cache(definition)  # so that products of the same types share its buffers
    remarks: dict[str, None] = {}

    def define(product: Matmul, cursor: Cursor) -> None:
        _splice(definition(product.types), product, cursor)

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        if instr.op != "group_matmul":
            return None
        product, remark = Matmul.of(instr), "the portable definition"
        if specialization.traits.matmul:
            name, *details = specialization.traits.matmul
            remark = resolve_name(name)(product, cursor, specialization, define, *details)
        else:
            define(product, cursor)
        a, b, out = (row.name for row in product.types[:3])
        remarks[f"ka.group.matmul, {a} by {b} into {out}: {remark}.\n{format_location(instr.location)}"] = (
            None
        )
        return FALSE  # only drops the instruction

    rewrite(function, expand)
    return tuple(remarks)


def _splice(definition: Function, product: Matmul, cursor: Cursor) -> None:
    """The definition takes `(a, b, out, accumulate)` as a kernel would."""
    views = product.a, product.b, product.out
    shapes = (product.m, product.k), (product.k, product.n), (product.m, product.n)
    given: dict[Value, Value] = {}
    for param in definition.params:
        role, _, path, axis = param.parameter
        if not path:
            given[param] = cursor.function.param(param.parameter)
        elif role == "value":
            given[param] = cursor.resize(product.accumulate, param.type, "zext")
        else:
            view, shape = views[path[0]], shapes[path[0]]
            given[param] = {"data": view.data, "shape": shape[axis], "stride": view[1 + axis]}[role]
    body = definition.copy()
    cursor.jump(body.blocks[0])
    cursor.added += body.blocks
    cursor.move_to(cursor.new_block())
    for instr in body.instructions():
        instr.args = [given.get(arg, arg) for arg in instr.args]
        instr.location = cursor.location + instr.location
        if instr.op == "ret" and instr.args:
            instr.op, instr.args, instr.blocks = "br", [], [cursor.block]
