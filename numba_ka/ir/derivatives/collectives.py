"""What both modes, or the reverse sweep alone, need in order to pass derivatives between items."""

from __future__ import annotations

import math

from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, Cursor, rewrite
from numba_ka.ir.expansions.subgroups import local_index
from numba_ka.ir.matmul import Matmul, View
from numba_ka.ir.model import (
    FLOATS,
    TRUE,
    Buffer,
    Const,
    Function,
    Instr,
    Value,
    byte_size,
    constant_of,
    zero,
)
from numba_ka.ir.ops import ATOMICS
from numba_ka.source import Frame
from numba_ka.specialization import Specialization

REDUCTIONS = ("group_reduce", "subgroup_reduce")
_CLEARING = Frame(__file__, 0, "clearing")


def is_first_extreme(
    builder: Builder, op: str, value: Value, extreme: Value, specialization: Specialization
) -> Value:
    """Whether this item's value is the one that a reduction by min or max gave. A NaN won by leading."""
    index = local_index(builder, specialization)
    is_equal = builder.emit("fcmp", "i1", value, extreme, attr="oeq")
    ties = builder.binary("or", is_equal, builder.emit("fcmp", "i1", extreme, extreme, attr="uno"))
    first = builder.emit(op, "i32", builder.select(ties, index, -1), attr="umin")
    return builder.compare("eq", index, first)


class ShuffleBoard:
    """Reverses shuffles. Several lanes may have read one, so their cotangents meet in shared memory."""

    def __init__(self, specialization: Specialization) -> None:
        self.specialization, self.size = specialization, specialization.traits.subgroup_size
        self.cells = -(-math.prod(specialization.groupsize) // self.size) * self.size
        self.buffers: dict[str, Buffer] = {}

    def send_back(self, cursor: Cursor, cotangent: Value, source: Value) -> Value:
        """The sum of the cotangents of the lanes whose `source` is this one."""
        type, width = cotangent.type, byte_size(cotangent.type)
        board = self.buffers.setdefault(type, Buffer("shared", self.cells * width, width))
        index = local_index(cursor, self.specialization, "i64")
        own = cursor.emit("ptradd", "ptr", board, cursor.binary("mul", index, width))
        cursor.emit("store", "void", own, zero(type), attr=width)
        cursor.emit("subgroup_barrier", "void")
        with cursor.only_if(cursor.compare("ult", source, self.size)):
            other = cursor.binary("add", cursor.binary("and", index, -self.size), source)
            place = cursor.emit("ptradd", "ptr", board, cursor.binary("mul", other, width))
            cursor.emit("atomic", type, place, cotangent, attr="fadd")
        cursor.emit("subgroup_barrier", "void")
        return cursor.emit("load", type, own, attr=width)


def products_suffice(function: Function, reverse: bool) -> bool:
    """Whether the derivative of each product is products. Its factors must be real.

    The reverse sweep must also be able to undo their writes, and to add to those in shared memory plainly.
    """
    products = [Matmul.of(instr) for instr in function.instructions() if instr.op == "group_matmul"]
    points_to = PointsTo(function)
    atomics = {root for i in function.instructions() if i.op in ATOMICS for root in points_to.of(i.args[0])}

    def may_repeat(factor: View, *shape: Value) -> bool:
        axes = zip(factor[1:], shape, strict=True)
        return "shared" in points_to.spaces(factor.data) and not all(
            constant_of(stride) or constant_of(extent) == 1 for stride, extent in axes
        )

    def reverses(p: Matmul) -> bool:
        can_undo = all(atomics.isdisjoint(points_to.of(view.data)) for view in (p.a, p.b, p.out))
        return can_undo and not (may_repeat(p.a, p.m, p.k) or may_repeat(p.b, p.k, p.n))

    are_real = all(row.kind != "c" for product in products for row in product.types[:3])
    return are_real and (not reverse or all(map(reverses, products)))


@ir_pass
def clear_before_products(function: Function) -> None:
    """Each product then only adds to its result, which plain stores have cleared or written again.

    The reverse of those stores takes the result's cotangent away, and restores what the product replaced.
    """

    def expand(instr: Instr, cursor: Cursor) -> None:
        if instr.op != "group_matmul":
            return
        product = Matmul.of(instr)
        out, type = product.out, product.types.out.stored
        alignment = 1 if product.types.unaligned else byte_size(type)
        cursor.emit("barrier", "void")
        cursor.location += (_CLEARING,)
        rank, count = (cursor.emit(op, "i64") for op in ("running_rank", "running_count"))
        with cursor.counting(rank, cursor.binary("mul", product.m, product.n), count) as element:
            row, column = (cursor.binary(op, element, product.n) for op in ("udiv", "urem"))
            place = cursor.emit("indexed", "ptr", out.data, row, out.row_stride)
            place = cursor.emit("indexed", "ptr", place, column, out.column_stride)
            before = cursor.block
            with cursor.only_if(product.accumulate):
                kept = {before: zero(type), cursor.block: cursor.emit("load", type, place, attr=alignment)}
            cursor.emit("store", "void", place, cursor.phi(kept), attr=alignment)
        instr.args[-1] = TRUE

    rewrite(function, expand)


def is_clearing(instr: Instr) -> bool:
    """Whether it is part of that code, in which each element belongs to one item."""
    return _CLEARING in instr.location


@ir_pass
def keep_derivatives_through_rounding(function: Function) -> None:
    """A cast to a storage type and back, such as `np.float16(x)`, has the derivative 1."""

    def expand(instr: Instr, builder: Builder) -> Value | None:
        narrowed = instr.args[0] if instr.op.startswith("from_") else None
        if not isinstance(narrowed, Instr) or narrowed.op != instr.op.replace("from_", "to_"):
            return None
        (exact,) = narrowed.args
        assert exact.type in FLOATS
        bits = builder.emit(narrowed.op, narrowed.type, builder.emit("stop_gradient", exact.type, exact))
        x = exact if exact.type == instr.type else builder.emit("fptrunc", instr.type, exact)
        return builder.emit(
            "differential", x.type, builder.emit(instr.op, x.type, bits), x, Const(x.type, 1.0)
        )

    rewrite(function, expand)
