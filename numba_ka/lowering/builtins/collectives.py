"""`ka.group` and the reductions of `ka.subgroup`, written in the kernel language.

The running items number themselves by rank, so that partial groups and returned items leave no holes. Each
collective starts with a barrier, which also keeps its buffer safe from the previous trip round a loop.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import language as ka
from numba_ka.language._stub import intrinsic
from numba_ka.lowering.builtins.extremes import is_upset_by_nan, needs_turns, settle_lanes, without_nan
from numba_ka.lowering.builtins.subgroups import last_lane, numbers_in, reduce_lanes, scan_lanes
from numba_ka.lowering.builtins.workgroup import allocation
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, TypedValue, make, scalar_type
from numba_ka.typing.inference import conflict_refusal
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    Composite,
    Conflict,
    Known,
    Refusal,
    Tuple,
    Type,
    as_number,
    describe,
    dtype_of,
    is_integer,
    is_number,
    is_real,
    widened,
)

# The native reduction's variant for signed, unsigned and float values.
_NATIVE: dict[Any, tuple[str, ...]] = {
    operator.add: ("add", "add", "fadd"),
    min: ("smin", "umin", "fmin"),
    max: ("smax", "umax", "fmax"),
    operator.or_: ("or", "or"),
    operator.and_: ("and", "and"),
}


class Buffer(Composite):
    """A run of values, as one shared array for each number in it. The tag is the value's type."""


@intrinsic
def _buffer_for(value: Any, length: int) -> Any:
    raise NotImplementedError


@intrinsic
def rank_and_count() -> tuple[int, int]:
    raise NotImplementedError


@rule(_buffer_for)
def _allocate(typer: Typer, value: Type, length: Known) -> Operation:
    """One allocation, since a call site has only one. The widest arrays come first, to stay aligned."""
    size = int(length.value)
    dtypes = [dtype_of(number) for number in numbers_in(widened(value))]
    if not dtypes:
        raise Refusal("a collective works on numbers and tuples of them, but this tuple is empty.")
    order = sorted(range(len(dtypes)), key=lambda index: -dtypes[index].itemsize)
    widest = max(dtype.itemsize for dtype in dtypes)
    words = Known(-(-size * sum(dtype.itemsize for dtype in dtypes) // widest))
    memory = allocation("shared", words, np.dtype(f"V{widest}"))
    arrays = tuple(allocation("shared", words, dtype).result for dtype in dtypes)

    def emit(code: Emitter, *_: TypedValue) -> Any:
        base, parts, offset = code.run(memory, [TypedValue(words)]).ll, {}, 0
        for index in order:
            start = (
                code.builder.gep(base, [I64(offset)], source_etype=scalar_type(nb.int8)) if offset else base
            )
            parts[index] = start, I64(size), I64(dtypes[index].itemsize)
            offset += size * dtypes[index].itemsize
        return [parts[index] for index in range(len(dtypes))]

    return Operation(Buffer(arrays, widened(value)), emit)


@rule(operator.getitem, on=[Buffer])
def _read(typer: Typer, buffer: Buffer, index: Type) -> Operation:
    def emit(code: Emitter, arrays: TypedValue, place: TypedValue) -> TypedValue:
        return make(buffer.tag, [code.apply(operator.getitem, array, place) for array in arrays.members])

    typer.resolve(operator.getitem, (buffer.members[0], index))
    return Operation(buffer.tag, emit)


@rule(operator.setitem, on=[Buffer])
def _write(typer: Typer, buffer: Buffer, index: Type, value: Type) -> Operation:
    def emit(code: Emitter, arrays: TypedValue, place: TypedValue, item: TypedValue) -> None:
        for array, number in zip(arrays.members, numbers_in(item), strict=True):
            code.apply(operator.setitem, array, place, number)

    return Operation(NONE, emit, (buffer, index, buffer.tag))


@rule(rank_and_count)
def _running(typer: Typer) -> Operation:
    names = ("running_rank", "running_count")
    return Operation(Tuple((nb.int64, nb.int64)), lambda code: [code.primitive(name, I64) for name in names])


def _gather(value: Any) -> Any:
    buffer = _buffer_for(value, math.prod(ka.groupsize()))
    ka.synchronize()
    rank, count = rank_and_count()
    buffer[rank] = value
    ka.synchronize()
    return buffer, rank, count


def _reduce_serially(value: Any, op: Any) -> Any:
    buffer, rank, count = _gather(value)
    if rank == 0:
        total = buffer[0]
        for other in range(1, count):
            total = op(total, buffer[other])
        buffer[0] = total
    ka.synchronize()
    return buffer[0]


def _reduce_by_tree(value: Any, op: Any) -> Any:
    buffer, rank, count = _gather(value)
    distance = 1
    while distance < math.prod(ka.groupsize()):
        if rank & (2 * distance - 1) == 0 and rank + distance < count:
            buffer[rank] = op(buffer[rank], buffer[rank + distance])
        ka.synchronize()
        distance *= 2
    return buffer[0]


def _scan_serially(value: Any, op: Any) -> Any:
    buffer, rank, count = _gather(value)
    if rank == 0:
        total = buffer[0]
        for other in range(1, count):
            total = op(total, buffer[other])
            buffer[other] = total
    ka.synchronize()
    return buffer[rank]


def _scan_by_doubling(value: Any, op: Any) -> Any:
    buffer, rank, _ = _gather(value)
    distance = 1
    while distance < math.prod(ka.groupsize()):
        if rank >= distance:
            value = op(buffer[rank - distance], value)
        ka.synchronize()
        buffer[rank] = value
        ka.synchronize()
        distance *= 2
    return value


def _post_subgroup_totals(scanned: Any) -> Any:
    """Gives the totals, and a bit for each subgroup that has a running item and so a total."""
    size = math.prod(ka.groupsize())
    subgroups = -(-size // ka.subgroup.size())
    totals, posted = _buffer_for(scanned, subgroups), ka.shared(1, np.uint32)
    is_last = ka.subgroup.lane() == last_lane(ka.subgroup.ballot(True))
    ka.synchronize()
    rank, count = rank_and_count()
    if is_last:
        totals[ka.subgroup.index()] = scanned
    if count < size and rank == 0:
        posted[0] = 0
    ka.synchronize()
    if count == size:
        return totals, np.uint32((1 << subgroups) - 1)
    if is_last:
        ka.atomic.or_(posted, 0, np.uint32(1 << ka.subgroup.index()))
    ka.synchronize()
    return totals, posted[0]


def _reduce_by_shuffles(value: Any, op: Any) -> Any:
    totals, present = _post_subgroup_totals(scan_lanes(value, op))
    last = last_lane(present)
    total = totals[last]
    for subgroup in range(last - 1, -1, -1):
        if present >> subgroup & 1:
            total = op(totals[subgroup], total)
    return total


def _scan_by_shuffles(value: Any, op: Any) -> Any:
    value = scan_lanes(value, op)
    totals, present = _post_subgroup_totals(value)
    for subgroup in range(ka.subgroup.index() - 1, -1, -1):
        if present >> subgroup & 1:
            value = op(totals[subgroup], value)
    return value


def _settle_group(value: Any, op: Any) -> Any:
    """As `settle_lanes`, for a group."""
    ka.synchronize()
    rank, _ = rank_and_count()
    value = without_nan(value, op, rank == 0)
    if needs_turns(value, ka.group.any):
        best = _buffer_for(value, 1)
        for turn in range(math.prod(ka.groupsize())):
            if rank == turn:
                best[0] = value = op(best[0], value) if turn else value
            ka.synchronize()
    return value


def _combined_type(typer: Typer, value: Type, op: Type) -> Type:
    """The type that holds both `value` and whatever `op` makes of two such."""
    numbers_in(value)
    current, previous = widened(value), None
    while current != previous:
        result = typer.result(Syntax.CALL, op, current, current)
        previous, current = current, widened(typer.rules.merge([current, result]))
        if isinstance(current, Conflict):
            raise conflict_refusal("what the collective combines", current)
    numbers_in(current)
    return current


def _group_method(typer: Typer, serial: Any, shuffling: Any, in_memory: Any) -> Any:
    """A target that reduces natively has real subgroups. Emulated shuffles would cost more than they save."""
    traits = typer.specialization.traits
    if traits.serial_collectives:
        return serial
    has_few_subgroups = math.prod(typer.specialization.groupsize) <= 32 * traits.subgroup_size
    return shuffling if traits.native_reductions and has_few_subgroups else in_memory


def _combining(typer: Typer, value: Type, op: Type, method: Any, settle: Any) -> Operation:
    combined = _combined_type(typer, value, op)
    operation = typer.helper(method, (combined, op))
    if method not in (_reduce_serially, _scan_serially) and is_upset_by_nan(combined, op):
        settling = typer.helper(settle, (combined, op))
        operation = operation.taking(lambda code, *values: [code.run(settling, values), values[1]])
    return operation.taking(lambda code, item, combine: [code.convert(item, combined), combine])


@rule(ka.group.reduce)
def _reduce(typer: Typer, value: Type, op: Type) -> Operation:
    method = _group_method(typer, _reduce_serially, _reduce_by_shuffles, _reduce_by_tree)
    return _combining(typer, value, op, method, _settle_group)


@rule(ka.group.scan)
def _scan(typer: Typer, value: Type, op: Type) -> Operation:
    method = _group_method(typer, _scan_serially, _scan_by_shuffles, _scan_by_doubling)
    return _combining(typer, value, op, method, _settle_group)


@rule(ka.subgroup.reduce)
def _reduce_subgroup(typer: Typer, value: Type, op: Type) -> Operation:
    return _combining(typer, value, op, reduce_lanes, settle_lanes)


@rule(ka.subgroup.scan)
def _scan_subgroup(typer: Typer, value: Type, op: Type) -> Operation:
    return _combining(typer, value, op, scan_lanes, settle_lanes)


def _reduce_with(typer: Typer, scope: str, value: Type, op: Callable[..., Any]) -> Operation:
    number = _combined_type(typer, value, Known(op))
    if not (typer.specialization.traits.native_reductions and is_real(number)):
        general = typer.resolve(getattr(ka, scope).reduce, (value, Known(op)))
        return general.taking(lambda code, item: [item, TypedValue(Known(op))])
    word = nb.int32 if number == nb.boolean else as_number(number)
    variant = _NATIVE[op]["iuf".index(dtype_of(word).kind)]

    def emit(code: Emitter, item: TypedValue) -> TypedValue:
        operand = code.scalar(item, word)
        return make(word, code.primitive(f"{scope}_reduce.{variant}.{operand.type}", operand.type, operand))

    return Operation(number, emit)


def _declare_reduction(scope: str, name: str, op: Any) -> None:
    @rule(getattr(getattr(ka, scope), name))
    def reduction(typer: Typer, value: Type) -> Operation:
        if op is operator.add and not is_number(value):
            remedy = f"Use ka.{scope}.reduce()" if isinstance(value, Tuple) else "Loop over its elements"
            raise Refusal(f"ka.{scope}.sum() takes a number, not {describe(value)}. {remedy}.")
        if op not in (operator.or_, operator.and_):
            return _reduce_with(typer, scope, value, op)
        truth = typer.resolve(bool, [value])
        operation = _reduce_with(typer, scope, nb.boolean, op)
        return operation.taking(lambda code, item: [code.convert(code.run(truth, [item]), nb.boolean)])


_REDUCTIONS = {"sum": operator.add, "min": min, "max": max, "any": operator.or_, "all": operator.and_}
for _name, _op in _REDUCTIONS.items():
    _declare_reduction("group", _name, _op)
    _declare_reduction("subgroup", _name, _op)


@rule(ka.group.broadcast)
def _checked_broadcast(typer: Typer, value: Type, local_index: Type) -> Any:
    size = math.prod(typer.specialization.groupsize)
    if isinstance(local_index, Known) and is_integer(local_index) and not -size <= local_index.value < size:
        raise Refusal(f"ka.group.broadcast() asks for item {local_index}, but a group has {size} items.")
    return _broadcast


def _broadcast(value: Any, local_index: Any) -> Any:
    group = _buffer_for(value, math.prod(ka.groupsize()))
    ka.synchronize()
    group[ka.index(ka.Local)] = value
    ka.synchronize()
    return group[local_index]
