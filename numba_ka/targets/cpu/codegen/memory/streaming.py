"""Stores that bypass the caches, for tiles of a large output that lie far from the last group's.

A plain store first reads its cache line, and nothing predicts or merges those reads.
"""

from __future__ import annotations

import math

from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.model import Function, Param, Value
from numba_ka.ir.ops import Scope, ops_where, pointers_accessed
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant
from numba_ka.targets.cpu.codegen.memory.runs import Run

_PUBLISHING = ops_where(lambda op: op.orders is Scope.DEVICE or op.host or (op.atomic and not op.reads))
_LARGE = 2**23  # bytes; a smaller output is better left in the caches
_SPARSE = 16  # times what a group writes


def streamable_arrays(context: Context, function: Function) -> set[Value]:
    """Those that are only written. Such stores pass earlier ones, which a fence or a report might see."""
    if (
        context.machine.arm
        or context.machine.register_bits < 256
        or len(context.specialization.groupsize) < 2
    ):
        return set()
    if not context.specialization.disjoint or function.uses(*_PUBLISHING):
        return set()
    points_to, written, others = PointsTo(function), set[Value](), set[Value]()
    for instr in function.instructions():
        for pointer in pointers_accessed(instr):
            (written if instr.op == "store" else others).update(points_to.of(pointer))
    return {root for root in written - others if isinstance(root, Param)}


def fill_lines(runs: list[Run], size: int) -> bool:
    return all(run.contiguous and run.width * size % CACHE_LINE == 0 for run in runs)


def is_worthwhile(context: Context, step: Reg, runs: list[Run], scalars: list[Reg], size: int) -> Reg:
    """`step` is the distance from the last group's tile. Only whole, aligned lines can be streamed."""
    code, groupsize = context.code, context.specialization.groupsize
    bits = constant("i64", 0)
    for run in runs:
        address = code.offset(scalars[run.part], run.offset)
        bits = code.binary("or", bits, code.cast("ptrtoint", address, "i64"))
    test = code.both(
        code.compare("sge", step, _SPARSE * math.prod(groupsize) * size),
        code.compare("sge", code.binary("mul", step, context.groups_a_row), _LARGE),
        code.compare("eq", code.binary("and", bits, CACHE_LINE - 1), 0),
    )
    assert test is not None
    return test


def stream(context: Context, vector: Reg, runs: list[Run], scalars: list[Reg]) -> None:
    code, context.streamed = context.code, True
    for run in runs:
        window, address = code.shuffle(vector, run.lanes), code.offset(scalars[run.part], run.offset)
        code.do(f"store {window}, {address}, align {CACHE_LINE}, !nontemporal !6")


def finish(context: Context) -> None:
    if context.streamed:
        context.code.call("llvm.x86.sse.sfence", "void", 0)
