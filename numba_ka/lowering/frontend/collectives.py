"""`ka.group`, written in the kernel language.

The running items number themselves by rank, so that partial groups and returned items leave no holes. Each
collective starts with a barrier, which also keeps its buffer safe from the previous trip round a loop.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types as nb

from numba_ka import language as ka
from numba_ka.language._stub import intrinsic
from numba_ka.lowering.frontend.emitter import Emitter
from numba_ka.lowering.frontend.intrinsics import allocation
from numba_ka.lowering.frontend.values import I64, Value, make, scalar_type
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
    """A value for each item, as one shared array for each number in it. The tag is the value's type."""


@intrinsic
def _buffer_for(value: Any) -> Any:
    raise NotImplementedError


@intrinsic
def _rank_and_count() -> tuple[int, int]:
    raise NotImplementedError


def _numbers(item: Any) -> list[Any]:
    """The numbers in a number or a nested tuple, as types or as values."""
    type_ = item.type if isinstance(item, Value) else item
    if isinstance(type_, Tuple) and type_.members:
        return [number for member in item.members for number in _numbers(member)]
    if not is_number(type_):
        raise Refusal(f"a collective works on numbers and tuples of them, not {describe(type_)}.")
    return [item]


@rule(_buffer_for)
def _allocate(typer: Typer, value: Type) -> Operation:
    """One allocation, since a call site has only one. The widest arrays come first, to stay aligned."""
    size = math.prod(typer.specialization.groupsize)
    dtypes = [dtype_of(number) for number in _numbers(value)]
    order = sorted(range(len(dtypes)), key=lambda index: -dtypes[index].itemsize)
    widest = max(dtype.itemsize for dtype in dtypes)
    words = Known(-(-size * sum(dtype.itemsize for dtype in dtypes) // widest))
    memory = allocation("shared", words, np.dtype(f"V{widest}"))
    arrays = tuple(allocation("shared", words, dtype).result for dtype in dtypes)

    def emit(code: Emitter, _: Value) -> Any:
        base, parts, offset = code.run(memory, [Value(words)]).ll, {}, 0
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
    def emit(code: Emitter, arrays: Value, place: Value) -> Value:
        return make(buffer.tag, [code.apply(operator.getitem, array, place) for array in arrays.members])

    typer.resolve(operator.getitem, (buffer.members[0], index))
    return Operation(buffer.tag, emit)


@rule(operator.setitem, on=[Buffer])
def _write(typer: Typer, buffer: Buffer, index: Type, value: Type) -> Operation:
    def emit(code: Emitter, arrays: Value, place: Value, item: Value) -> None:
        for array, number in zip(arrays.members, _numbers(item), strict=True):
            code.apply(operator.setitem, array, place, number)

    return Operation(NONE, emit, (buffer, index, buffer.tag))


@rule(_rank_and_count)
def _running(typer: Typer) -> Operation:
    names = ("running_rank", "running_count")
    return Operation(Tuple((nb.int64, nb.int64)), lambda code: [code.primitive(name, I64) for name in names])


def _gather(value: Any) -> Any:
    buffer = _buffer_for(value)
    ka.synchronize()
    rank, count = _rank_and_count()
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


def _combined_type(typer: Typer, value: Type, op: Type) -> Type:
    """The type that holds both `value` and whatever `op` makes of two such."""
    _numbers(value)
    current, previous = widened(value), None
    while current != previous:
        result = typer.result(Syntax.CALL, op, current, current)
        previous, current = current, widened(typer.rules.merge([current, result]))
        if isinstance(current, Conflict):
            raise conflict_refusal("what the collective combines", current)
    _numbers(current)
    return current


def _combining(typer: Typer, value: Type, op: Type, serial: Any, parallel: Any) -> Operation:
    combined = _combined_type(typer, value, op)
    function = serial if typer.specialization.traits.serial_collectives else parallel
    operation = typer.helper(function, (combined, op))
    return operation.taking(lambda code, item, combine: [code.convert(item, combined), combine])


@rule(ka.group.reduce)
def _reduce(typer: Typer, value: Type, op: Type) -> Operation:
    return _combining(typer, value, op, _reduce_serially, _reduce_by_tree)


@rule(ka.group.scan)
def _scan(typer: Typer, value: Type, op: Type) -> Operation:
    return _combining(typer, value, op, _scan_serially, _scan_by_doubling)


def _reduce_with(typer: Typer, value: Type, op: Callable[..., Any]) -> Operation:
    number = _combined_type(typer, value, Known(op))
    if not (typer.specialization.traits.native_reductions and is_real(number)):
        return _reduce(typer, value, Known(op)).taking(lambda code, item: [item, Value(Known(op))])
    word = nb.int32 if number == nb.boolean else number
    variant = _NATIVE[op]["iuf".index(dtype_of(word).kind)]

    def emit(code: Emitter, item: Value) -> Value:
        operand = code.scalar(item, word)
        return make(word, code.primitive(f"group_reduce.{variant}.{operand.type}", operand.type, operand))

    return Operation(number, emit)


def _declare_reduction(function: Any, op: Any) -> None:
    @rule(function)
    def reduction(typer: Typer, value: Type) -> Operation:
        if op is operator.add and not is_number(value):
            raise Refusal(f"ka.group.sum() takes a number, not {describe(value)}. Use ka.group.reduce().")
        if op not in (operator.or_, operator.and_):
            return _reduce_with(typer, value, op)
        truth = typer.resolve(bool, [value])
        operation = _reduce_with(typer, nb.boolean, op)
        return operation.taking(lambda code, item: [code.convert(code.run(truth, [item]), nb.boolean)])


_declare_reduction(ka.group.sum, operator.add)
_declare_reduction(ka.group.min, min)
_declare_reduction(ka.group.max, max)
_declare_reduction(ka.group.any, operator.or_)
_declare_reduction(ka.group.all, operator.and_)


@rule(ka.group.broadcast)
def _checked_broadcast(typer: Typer, value: Type, local_index: Type) -> Any:
    size = math.prod(typer.specialization.groupsize)
    if isinstance(local_index, Known) and is_integer(local_index) and not -size <= local_index.value < size:
        raise Refusal(f"ka.group.broadcast() asks for item {local_index}, but a group has {size} items.")
    return _broadcast


def _broadcast(value: Any, local_index: Any) -> Any:
    group = _buffer_for(value)
    ka.synchronize()
    group[ka.index(ka.Local)] = value
    ka.synchronize()
    return group[local_index]
