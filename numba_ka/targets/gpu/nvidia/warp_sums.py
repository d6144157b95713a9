"""Sums in the warp the float atomic adds that all its lanes make to one element, or to a few side by side.

The hardware would take them one after another, and in shared memory by compare-and-swap. The derivative of
a value that many items read is such an add.
"""

from __future__ import annotations

from functools import partial

from numba_ka.ir.analysis.addresses import split_constant
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, merge_into_last
from numba_ka.ir.model import Const, Function, Value, i64
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.nvidia.add_runs import Run, find_add_runs, uniformity_in_warps, unused_float_adds
from numba_ka.targets.gpu.nvidia.hardware import WARP
from numba_ka.targets.gpu.nvidia.ops import CONVERGED
from numba_ka.targets.gpu.thread_numbers import thread_number

_MOST_TOGETHER = 8


@ir_pass
def sum_in_warps(function: Function, specialization: Specialization, threads: int) -> None:
    """Only those whose result is not used. A block has at most so many threads."""
    adds = unused_float_adds(function)
    if not adds or threads < WARP or function.uses("meeting_lanes"):
        return
    uniformity = uniformity_in_warps(function, specialization)
    keys = {add: split_constant(add.args[0])[0] for add in adds if uniformity.is_uniform(add.args[0])}
    runs = [
        run[start : start + _MOST_TOGETHER]
        for run in find_add_runs(function, specialization, keys)
        for start in range(0, len(run), _MOST_TOGETHER)
    ]
    merge_into_last(function, {run: run for run in runs}, partial(_add_once, threads=threads))
    simplify(function)


def _add_once(cursor: Cursor, run: Run, threads: int) -> None:
    start, type = run[0].args[0], run[0].type
    together, summing, apart, after = (cursor.new_block() for _ in range(4))
    cursor.branch(cursor.emit(CONVERGED, "i1"), together, apart)

    cursor.move_to(together)  # though perhaps in different rounds of a loop
    mine = cursor.emit("ptrtoint", "i64", start)
    differs = cursor.compare("ne", mine, cursor.emit("shuffle", "i64", mine, i64(0)))
    cursor.branch(cursor.compare("eq", cursor.emit("ballot", "i64", differs), 0), summing, apart)

    cursor.move_to(summing)
    lane = cursor.binary("and", thread_number(cursor, threads), WARP - 1)
    total = _transposing_sum(cursor, [add.args[1] for add in run], lane)
    offset: Value = i64(0)
    for number, add in enumerate(run[1:], 1):
        distance = split_constant(add.args[0])[1] - split_constant(start)[1]
        offset = cursor.select(cursor.compare("eq", lane, number), i64(distance), offset)
    with cursor.only_if(cursor.compare("ult", lane, len(run))):
        cursor.emit("atomic", type, cursor.emit("ptradd", "ptr", start, offset), total, attr="fadd")
    cursor.emit("subgroup_barrier", "void")  # so that the lanes are together for the next
    cursor.jump(after)

    cursor.move_to(apart)
    cursor.instrs += [add.copy() for add in run]
    cursor.jump(after)
    cursor.move_to(after)


def _transposing_sum(cursor: Cursor, values: list[Value], lane: Value) -> Value:
    """In lane n, the warp's sum of value n. While several are left, each lane passes half of them on."""
    for distance in (1 << step for step in range(WARP.bit_length() - 1)):
        is_upper, sums = cursor.compare("ne", cursor.binary("and", lane, distance), 0), list[Value]()
        for pair in (values[n : n + 2] for n in range(0, len(values), 2)):
            kept = sent = pair[0]
            if len(pair) == 2:
                kept, sent = cursor.select(is_upper, pair[1], pair[0]), cursor.select(is_upper, *pair)
            sums.append(
                cursor.binary(
                    "fadd", kept, cursor.emit("shuffle_xor", sent.type, sent, Const("i32", distance))
                )
            )
        values = sums
    return values[0]
