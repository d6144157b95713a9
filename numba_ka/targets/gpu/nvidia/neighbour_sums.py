"""Sums the float atomic adds that neighbouring items make to one element, as in a stencil's derivative.

A thread sums those of its own items, and gets by shuffles those of the lanes beside it.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial, reduce

from numba_ka.ir.analysis.addresses import Expansion, expand_address
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, merge_into_last
from numba_ka.ir.model import Function, Instr, Value, byte_size, defined_by, i64
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.nvidia.add_runs import Run, find_add_runs, unused_float_adds
from numba_ka.targets.gpu.nvidia.hardware import WARP
from numba_ka.targets.gpu.nvidia.ops import CONVERGED
from numba_ka.targets.gpu.thread_numbers import thread_number

_FURTHEST = 8  # lanes. Beyond that, too many would keep their own adds


@ir_pass
def sum_with_neighbours(function: Function, specialization: Specialization, threads: int) -> None:
    """A block has at most so many threads."""
    adds = unused_float_adds(function)
    if not adds or threads < WARP or function.uses("meeting_lanes"):
        return
    last = len(specialization.groupsize) - 1
    places = {add: expand_address(add.args[0]) for add in adds}
    keys = {add: at.key for add, at in places.items() if _follows_lanes(at, last, byte_size(add.type))}
    if runs := {run: run for run in find_add_runs(function, specialization, keys) if len(run) > 1}:
        merge_into_last(function, runs, partial(_add_together, places=places, threads=threads))
        simplify(function)


def _follows_lanes(address: Expansion, axis: int, size: int) -> bool:
    """Likely to. The code checks."""
    return any(
        scale == size and len(factors) == 1 and position is not None and position.axis == axis
        for factors, scale in address.terms
        for position in [defined_by(factors[0], "global_id", "local_id")]
    )


def _add_together(cursor: Cursor, run: Run, places: Mapping[Instr, Expansion], threads: int) -> None:
    size, sums = byte_size(run[0].type), dict[int, tuple[Value, Value]]()
    for offset in sorted({places[add].fixed for add in run}):
        alike = [add for add in run if places[add].fixed == offset]
        sums[offset] = alike[0].args[0], reduce(partial(cursor.binary, "fadd"), [a.args[1] for a in alike])
    middle = list(sums)[len(sums) // 2]
    reached = [at for at in sums if (at - middle) % size == 0 and 0 < abs(at - middle) <= _FURTHEST * size]
    passed = {(offset - middle) // size: sums.pop(offset) for offset in reached}
    if passed:
        _pass_to_neighbours(cursor, *sums.pop(middle), passed, threads)
    for address, value in sums.values():
        _add(cursor, address, value)


def _pass_to_neighbours(
    cursor: Cursor, address: Value, total: Value, passed: Mapping[int, tuple[Value, Value]], threads: int
) -> None:
    """`passed` has the other addresses and values, by their distance in elements."""
    together, apart, after = (cursor.new_block() for _ in range(3))
    cursor.branch(cursor.emit(CONVERGED, "i1"), together, apart)

    cursor.move_to(apart)
    for add in (address, total), *passed.values():
        _add(cursor, *add)
    cursor.jump(after)

    cursor.move_to(together)
    lane = cursor.resize(cursor.binary("and", thread_number(cursor, threads), WARP - 1), "i64", "zext")

    def from_lane(value: Value, distance: int) -> Value:
        source = cursor.binary("and", cursor.binary("add", lane, distance), WARP - 1)
        return cursor.emit("shuffle", value.type, value, source)

    mine = cursor.emit("ptrtoint", "i64", address)
    follows = cursor.compare("eq", cursor.binary("sub", mine, from_lane(mine, -1)), byte_size(total.type))
    links = cursor.binary("and", cursor.emit("ballot", "i64", follows), ~1)  # of each lane to the one before
    # With room for the links before lane 0, which are all missing. This lane's is bit _FURTHEST.
    nearby = cursor.binary("lshr", cursor.binary("shl", links, _FURTHEST), lane)

    def is_linked(distance: int) -> Value:
        """Whether the lane so far away has the element so far away."""
        needed = i64((1 << abs(distance)) - 1 << _FURTHEST + 1 + min(distance, 0))
        return cursor.compare("eq", cursor.binary("and", nearby, needed), needed)

    for distance, (_, value) in passed.items():
        larger = cursor.binary("fadd", total, from_lane(value, -distance))
        total = cursor.select(is_linked(-distance), larger, total)
    _add(cursor, address, total)
    for distance, add in passed.items():
        with cursor.only_if(cursor.binary("xor", is_linked(distance), 1)):
            _add(cursor, *add)
    cursor.emit("subgroup_barrier", "void")  # so that a later fence covers what others added for this lane
    cursor.jump(after)
    cursor.move_to(after)


def _add(cursor: Cursor, address: Value, value: Value) -> None:
    cursor.emit("atomic", value.type, address, value, attr="fadd")
