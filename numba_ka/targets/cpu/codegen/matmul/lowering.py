"""Chooses the products that the packed code takes. One item computes each, between two barriers."""

from __future__ import annotations

from functools import partial

from numba_ka.ir.edit import Cursor
from numba_ka.ir.matmul import Matmul, MatmulTypes
from numba_ka.ir.model import Function
from numba_ka.ir.passes.lower_matmul import Define, Lower
from numba_ka.specialization import Specialization
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.ops import PACKED_MATMUL
from numba_ka.targets.cpu.codegen.matmul.blocking import Blocking


def lowering(function: Function, specialization: Specialization) -> Lower:
    return partial(_lower, specialization)


def _lower(specialization: Specialization, product: Matmul, cursor: Cursor, define: Define) -> str:
    if reason := _obstacle(product.types, specialization):
        define(product, cursor)
        return f"the portable definition, since {reason}"
    cursor.emit("barrier", "void")
    with cursor.only_if(cursor.compare("eq", cursor.emit("running_rank", "i64"), 0)):
        cursor.emit(PACKED_MATMUL, "void", *product.operands, attr=str(product.types))
    cursor.emit("barrier", "void")
    blocking = Blocking.choose(Machine.host(), product.types.total.stored)
    return f"packed, with tiles of {blocking.tile_rows} x {blocking.tile_columns} sums in registers"


def _obstacle(types: MatmulTypes, specialization: Specialization) -> str:
    if {types.a.kind, types.b.kind, types.out.kind} & {"b", "c"}:
        return "the packed code takes only integers and real floats"
    if (types.total.kind == "f") != (types.out.kind == "f"):
        return "it stores integers as floats"
    if types.total.kind == "f" and not specialization.options.fma:
        return "fma=False asks for the same bits as on other back ends"
    return "its sums are added atomically" if types.atomic else ""
