"""Replaces each `group_matmul` by the target's own code, or by its definition in the kernel language."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, rewrite
from numba_ka.ir.matmul import Matmul, MatmulTypes
from numba_ka.ir.model import FALSE, Function, Instr, Value
from numba_ka.specialization import Specialization

# Writes the portable definition of a product at the cursor.
Define = Callable[[Matmul, Cursor], None]
# Writes all that a product does, both barriers included, and says how, unless its target will say so later.
Lower = Callable[[Matmul, Cursor, Define], str | None]


@ir_pass
def lower_matmul(
    function: Function, specialization: Specialization, definition: Callable[[MatmulTypes], Function]
) -> tuple[str, ...]:
    """Gives a remark for each product. A `definition` ends in `ret` with an operand where it has not failed.

    `Traits.matmul` names a function `(function, specialization, *details) -> Lower`. That may write the op
    again, for the target to expand later, and calls `define` for the cases that it leaves.
    """
    definition = cache(definition)  # so that products of the same types share its buffers
    remarks: dict[str, None] = {}
    lower: Lower = _portably
    if specialization.traits.matmul:
        name, *details = specialization.traits.matmul
        lower = resolve_name(name)(function, specialization, *details)

    def define(product: Matmul, cursor: Cursor) -> None:
        _splice(definition(product.types), product, cursor)

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        if instr.op != "group_matmul":
            return None
        product = Matmul.of(instr)
        if how := lower(product, cursor, define):
            remarks[product.remark(how, instr.location)] = None
        return FALSE  # only drops the instruction

    rewrite(function, expand)
    return tuple(remarks)


def _portably(product: Matmul, cursor: Cursor, define: Define) -> str:
    define(product, cursor)
    return "the portable definition"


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
