"""Privatisation: each block updates its own copy of a short histogram, and adds that to the array at its end.

The L2 cache takes the atomics on one line one after another, whichever processor they come from.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.privatisation import privatisable_arrays
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, Cursor, rewrite
from numba_ka.ir.expansions.combine import combine
from numba_ka.ir.model import (
    BITS,
    FLOATS,
    Block,
    Buffer,
    Const,
    Function,
    Instr,
    Param,
    Value,
    byte_size,
    i64,
)
from numba_ka.ir.ops import ACQUIRING
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.nvidia.hardware import HARDWARE, WARP
from numba_ka.targets.gpu.thread_numbers import thread_count, thread_number

_MOST_BYTES, _MOST_FOR_ONE = 36 * 1024, 16 * 1024  # of shared memory
_FEWEST_THREADS, _FEW_UPDATES = 256, 2
_IDENTITIES = {
    **dict.fromkeys(("add", "or", "xor", "umax"), 0),
    **{"and": -1, "umin": -1, "smin": 2**31 - 1, "smax": -(2**31)},
    **{"fadd": -0.0, "fmin": math.inf, "fmax": -math.inf},
}
_BY_RANK = {"fmin": "smin", "fmax": "smax"}


class Tally(NamedTuple):
    array: Param
    operation: str
    type: str
    size: int  # at least the array's bytes
    copies: int  # floats take compare-and-swap loops, so threads had better not meet

    @property
    def is_contended(self) -> bool:
        """Whether a warp's lanes may meet in such a loop."""
        return _needs_loops(self.operation, self.type) and self.copies < WARP

    @property
    def holds_ranks(self) -> bool:
        """Extremes of float32 are those of integers in the same order."""
        return self.type == "float" and self.operation in _BY_RANK

    @property
    def pitch(self) -> int:
        """It puts an element's copies in different banks."""
        return self.size + byte_size(self.type) * (self.copies > 1)


def _needs_loops(operation: str, type: str) -> bool:
    return type == "double" or operation == "fadd"


def find_tallies(
    function: Function, specialization: Specialization, short_arrays: Iterable[tuple[tuple[int, ...], int]]
) -> list[Tally]:
    """Among contiguous arrays, which are given by their paths and the most bytes that they have."""
    sizes, room, found = dict(short_arrays), _MOST_BYTES, list[Tally]()
    if not sizes or not specialization.disjoint or function.uses(*ACQUIRING):
        return found
    for array, atomic in privatisable_arrays(function).items():
        operations = _IDENTITIES if atomic.type in ("i32", *FLOATS) else ("add",) * (atomic.type == "i64")
        if (
            isinstance(array, Param)
            and atomic.variant in operations
            and (size := sizes.get(array.parameter.path))
        ):
            copies = min(_MOST_FOR_ONE // size, WARP) if _needs_loops(atomic.variant, atomic.type) else 1
            tally = Tally(array, atomic.variant, atomic.type, size, copies)
            if tally.pitch * copies <= room:
                found.append(tally)
                room -= tally.pitch * copies
    return found


def threads_for(function: Function, tallies: list[Tally]) -> int:
    """Enough to pay for a block's copies. More would only compete for the same floats."""
    flow = ControlFlow(function)
    updates = sum(flow.assumed_runs(block) for block in flow.order for i in block.instrs if i.op == "atomic")
    is_crowded = any(tally.copies == WARP for tally in tallies)
    return _FEWEST_THREADS if is_crowded or updates > _FEW_UPDATES else HARDWARE.most_threads


@ir_pass
def tally_in_blocks(function: Function, tallies: list[Tally], threads: int) -> None:
    """For a kernel without groups, whose blocks have at most so many threads."""
    points_to, tally_of = PointsTo(function), {frozenset[Value]({tally.array}): tally for tally in tallies}

    def in_words(instr: Instr, cursor: Cursor) -> Value | None:
        tally = tally_of.get(points_to.of(instr.args[0])) if instr.op == "atomic" else None
        if tally and tally.holds_ranks:
            return _update_rank(cursor, instr)
        return _add_by_halves(cursor, instr) if tally and tally.type == "i64" else None

    rewrite(function, in_words)
    start, end = Cursor(function, Block()), Cursor(function, Block())
    for cursor in start, end:
        cursor.move_to(cursor.new_block())
    for block in function.blocks:
        if block.terminator.op == "ret":
            Builder(block.instrs, block.instrs.pop().location).jump(end.block)
    end.emit("barrier", "void")
    for tally in tallies:
        buffer = Buffer("shared", tally.pitch * tally.copies, byte_size(tally.type))
        function.replace({tally.array: _clear(start, tally, buffer, threads)})
        _flush(end, tally, buffer, threads)
    start.emit("barrier", "void", attr="aligned")
    start.jump(function.blocks[0])
    end.emit("ret", "void")
    function.blocks = [*start.added, *function.blocks, *end.added]


def _clear(cursor: Cursor, tally: Tally, buffer: Buffer, threads: int) -> Value:
    """Gives the thread's copy. It differs within a warp, and among the warps' first lanes."""
    identity: Value = Const(tally.type, _IDENTITIES[tally.operation])
    if tally.holds_ranks:
        identity = _swap_rank(cursor, identity)
    with _own_offsets(cursor, buffer.size, buffer.alignment, threads) as offset:
        cursor.emit(
            "store", "void", cursor.emit("ptradd", "ptr", buffer, offset), identity, attr=buffer.alignment
        )
    thread = cursor.resize(thread_number(cursor, threads), "i64", "zext")
    copy = cursor.binary(
        "urem", cursor.binary("add", thread, cursor.binary("udiv", thread, WARP)), tally.copies
    )
    return cursor.emit("ptradd", "ptr", buffer, cursor.binary("mul", copy, tally.pitch))


def _flush(cursor: Cursor, tally: Tally, buffer: Buffer, threads: int) -> None:
    """An element that nothing has changed may lie beyond the array, and is left out."""
    type, bits = tally.type, f"i{BITS[tally.type]}"
    with _own_offsets(cursor, tally.size, buffer.alignment, threads) as offset:
        first = cursor.emit("ptradd", "ptr", buffer, offset)
        places = [cursor.emit("ptradd", "ptr", first, i64(n * tally.pitch)) for n in range(tally.copies)]
        loads: list[Value] = [cursor.emit("load", type, place, attr=buffer.alignment) for place in places]
        total, *others = loads
        if tally.holds_ranks:
            total = cursor.reinterpret(_swap_rank(cursor, total), type)
        for other in others:
            total = combine(cursor, tally.operation, total, other)
        identity = cursor.reinterpret(Const(type, _IDENTITIES[tally.operation]), bits)
        with cursor.only_if(cursor.compare("ne", cursor.reinterpret(total, bits), identity)):
            element = cursor.emit("ptradd", "ptr", tally.array, offset)
            cursor.emit("atomic", type, element, total, attr=tally.operation)


def _swap_rank(builder: Builder, value: Value) -> Value:
    """From a float's bits to an integer that orders as it does, and back."""
    bits = builder.reinterpret(value, "i32")
    return builder.binary("xor", bits, builder.binary("lshr", builder.binary("ashr", bits, 31), 1))


def _update_rank(cursor: Cursor, atomic: Instr) -> Value:
    pointer, value = atomic.args
    number = cursor.math(atomic.variant, value, Const("float", _IDENTITIES[atomic.variant]))  # never NaN
    cursor.emit("atomic", "i32", pointer, _swap_rank(cursor, number), attr=_BY_RANK[atomic.variant])
    return value


def _add_by_halves(cursor: Cursor, atomic: Instr) -> Value:
    """Shared memory has no 64-bit add, and nothing reads an element between the two."""
    pointer, value = atomic.args
    low = cursor.resize(value, "i32")
    old = cursor.emit("atomic", "i32", pointer, low, attr="add")
    carry = cursor.resize(cursor.compare("ult", cursor.binary("add", old, low), old), "i32", "zext")
    high = cursor.binary("add", cursor.resize(cursor.binary("lshr", value, 32), "i32"), carry)
    with cursor.only_if(cursor.compare("ne", high, 0)):
        cursor.emit("atomic", "i32", cursor.emit("ptradd", "ptr", pointer, i64(4)), high, attr="add")
    return value


@contextmanager
def _own_offsets(cursor: Cursor, size: int, itemsize: int, threads: int) -> Iterator[Value]:
    """A loop in which the block's threads share out the elements of so many bytes."""
    first, step = (
        cursor.binary("mul", count(cursor, threads), itemsize) for count in (thread_number, thread_count)
    )
    with cursor.counting(first, Const("i32", size), step) as offset:
        yield cursor.resize(offset, "i64", "zext")
        latch = cursor.block
    latch.terminator.attr = 1  # rounds at a time: see `unroll_hints`
