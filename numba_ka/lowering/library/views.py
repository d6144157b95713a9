"""Loops over a whole view: assignment, updates in place and reductions. One item does all of the loop."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka.language._stub import intrinsic
from numba_ka.lowering.builtins.indexing import ASSIGN
from numba_ka.lowering.emit import access
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.rule_warnings import watched
from numba_ka.lowering.emit.values import I64, TypedValue
from numba_ka.typing.operations import MethodName, Operation, implements, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Array, Known, Tuple, Type, is_number

ARRAY = [Array]
_IN_PLACE = (
    *(operator.iadd, operator.isub, operator.imul, operator.itruediv, operator.ifloordiv, operator.imod),
    *(operator.ipow, operator.iand, operator.ior, operator.ixor, operator.ilshift, operator.irshift),
)


@intrinsic
def _may_overlap(target: Any, source: Any) -> bool:
    raise NotImplementedError


@intrinsic
def _is_below(a: Any, a_offset: int, b: Any, b_offset: int) -> bool:
    """Whether one address is below another. Each is some bytes from the start of an array."""
    raise NotImplementedError


@rule(_may_overlap)
def _compare_origins(typer: Typer, target: Array, source: Array) -> Operation:
    are_arguments = all(any(not origin.startswith("ka.") for origin in a.origins) for a in (target, source))
    unchecked = are_arguments and not typer.specialization.disjoint
    return Operation(Known(bool(target.origins & source.origins) or unchecked))


@rule(_is_below)
def _compare_addresses(typer: Typer, a: Array, a_offset: Type, b: Array, b_offset: Type) -> Operation:
    def emit(code: Emitter, *values: TypedValue) -> Any:
        pairs = (values[:2], values[2:])
        return code.builder.icmp_unsigned(
            "<", *(access.moved(code, x.ll, [offset.ll]) for x, offset in pairs)
        )

    return Operation(nb.boolean, emit, (a, nb.int64, b, nb.int64))


@intrinsic
def _stretched(source: Any, target: Any) -> Any:
    """`source` broadcast to the shape of `target`."""
    raise NotImplementedError


@rule(_stretched)
def _broadcast(typer: Typer, source: Array, target: Array) -> Operation:
    def emit(code: Emitter, small: TypedValue, large: TypedValue) -> Any:
        builder, missing = code.builder, target.ndim - source.ndim
        strides = [I64(0)] * missing
        wanted = [I64(1)] * -missing + list(large.shape[max(missing, 0) :])
        for extent, stride, needed in zip(small.shape, small.strides, wanted, strict=True):
            differs = builder.icmp_signed("!=", extent, needed)
            is_wrong = builder.and_(differs, builder.icmp_signed("!=", extent, I64(1)))
            code.raise_if(is_wrong, ValueError, "could not broadcast the value to the shape of the view")
            strides.append(builder.select(differs, I64(0), stride))
        return small.ll, large.shape, strides[len(strides) - target.ndim :]

    result = Array(source.dtype, source.alignment, source.origins, source.read_only, target.ndim, "A")
    return Operation(result, emit)


@watched
def _put(target: Any, place: int, value: Any, op: Any) -> None:
    """With no `op` it is an assignment, which must not read the target: nothing may have written it yet."""
    target.flat[place] = value if op is None else op(target.flat[place], value)


def _span(array: Any) -> Any:
    """The byte offsets of the first and one past the last byte in memory."""
    low, high = 0, array.itemsize
    for extent, stride in zip(array.shape, array.strides):  # noqa: B905
        low += min((extent - 1) * stride, 0)
        high += max((extent - 1) * stride, 0)
    return low, high


def _meet(a: Any, b: Any) -> bool:
    (a_low, a_high), (b_low, b_high) = _span(a), _span(b)
    return _is_below(a, a_low, b, b_high) and _is_below(b, b_low, a, a_high)


def _offset(array: Any, place: int) -> int:
    offset = 0
    for extent, stride in reversed(zip(array.shape, array.strides)):  # type: ignore[call-overload]  # noqa: B905
        offset += place % extent * stride
        place //= extent
    return offset


def _must_run_backward(target: Any, source: Any) -> bool:
    """NumPy copies a source that overlaps its target. With no heap, the order of the writes has to do."""
    if target.strides == source.strides and target.itemsize == source.itemsize:
        is_ahead, is_behind = _is_below(source, 0, target, 0), _is_below(target, 0, source, 0)
        if not is_ahead and not is_behind:
            return False
        if target.ndim == 1 and target.strides[0] != 0:
            return is_ahead == (target.strides[0] > 0)
    spoils_later = spoils_earlier = False
    for written in range(target.size):
        start = _offset(target, written)
        for read in range(target.size):
            other = _offset(source, read)
            ends_after = _is_below(source, other, target, start + target.itemsize)
            if ends_after and _is_below(target, start, source, other + source.itemsize):
                spoils_later |= read > written
                spoils_earlier |= read < written
    if spoils_later and spoils_earlier:
        raise ValueError("these views overlap so that the value needs a copy; pass it through ka.private()")
    return spoils_later


def _update(target: Any, value: Any, op: Any) -> None:
    if isinstance(value, tuple):
        if len(value) != target.shape[-1]:
            raise ValueError("the tuple's length differs from the view's last axis")
        for place in range(target.size):
            _put(target, place, value[place % len(value)], op)
    elif isinstance(value, np.ndarray):
        source = _stretched(value, target)
        backward = (
            _may_overlap(target, value) and _meet(target, source) and _must_run_backward(target, source)
        )
        for count in range(target.size):
            place = target.size - 1 - count if backward else count
            _put(target, place, source.flat[place], op)
    else:
        for place in range(target.size):
            _put(target, place, value, op)


def _assign(target: Any, value: Any) -> None:
    _update(target, value, None)


@rule(ASSIGN, MethodName("fill"), np.copyto, on=ARRAY)
def _assignment(typer: Typer, target: Array, value: Type) -> Any:
    access.check_writable(target)
    return _assign


def _declare_in_place(function: Any) -> None:
    def update(target: Any, value: Any) -> Any:
        _update(target, value, function)
        return target

    implements(function, on=[Array, lambda value: is_number(value) or isinstance(value, Array | Tuple)])(
        update
    )


for _function in _IN_PLACE:
    _declare_in_place(_function)


def _total(array: Any, start: int) -> Any:
    """`start` in the type that NumPy sums `array` in, except that a storage type is read widened."""
    if array.dtype.kind in "bi":
        return np.int64(start)
    return np.uint64(start) if array.dtype.kind == "u" else array.dtype.type(start)


@implements(MethodName("sum"), np.sum, on=ARRAY)
def _sum(array: Any) -> Any:
    total = _total(array, 0)
    for value in array.flat:
        total += value
    return total


@implements(MethodName("prod"), np.prod, on=ARRAY)
def _product(array: Any) -> Any:
    total = _total(array, 1)
    for value in array.flat:
        total *= value
    return total


@implements(MethodName("mean"), np.mean, on=ARRAY)
def _mean(array: Any) -> Any:
    return array.sum() / array.size


@implements(MethodName("var"), np.var, on=ARRAY)
def _variance(array: Any) -> Any:
    mean, total = array.mean(), 0.0
    for value in array.flat:
        total += abs(value - mean) ** 2
    return total / array.size


@implements(MethodName("std"), np.std, on=ARRAY)
def _deviation(array: Any) -> Any:
    return np.sqrt(array.var())


def _extreme(array: Any, beats: Any) -> Any:
    """The place and value of the first extreme element, or of the first nan."""
    if array.size == 0:
        raise ValueError("an empty array has no minimum or maximum")
    where, best = 0, array.flat[0]
    for place in range(1, array.size):
        value = array.flat[place]
        if beats(value, best) or (value != value and best == best):
            where, best = place, value
    return where, best


def _declare_extreme(name: str, beats: Any) -> None:
    def value(array: Any) -> Any:
        return _extreme(array, beats)[1]

    def place(array: Any) -> Any:
        return _extreme(array, beats)[0]

    implements(MethodName(name), getattr(np, name), getattr(np, f"a{name}"), on=ARRAY)(value)
    implements(MethodName(f"arg{name}"), getattr(np, f"arg{name}"), on=ARRAY)(place)


_declare_extreme("min", operator.lt)
_declare_extreme("max", operator.gt)


@implements(np.count_nonzero, on=ARRAY)
def _count_nonzero(array: Any) -> Any:
    count = 0
    for value in array.flat:
        count += bool(value)
    return count


@implements(MethodName("any"), np.any, any, on=ARRAY)
def _any(array: Any) -> Any:
    return np.count_nonzero(array) > 0


@implements(MethodName("all"), np.all, all, on=ARRAY)
def _all(array: Any) -> Any:
    return np.count_nonzero(array) == array.size


def _is_vector(type_: Type) -> bool:
    return isinstance(type_, Array) and type_.ndim == 1


@implements(sum, on=[_is_vector])
def _python_sum(vector: Any, start: Any = 0) -> Any:
    return start + vector.sum()


def _declare_python_extreme(function: Any) -> None:
    @implements(function, on=[_is_vector])
    def extreme(vector: Any, /) -> Any:
        if len(vector) == 0:
            raise ValueError("an empty array has no minimum or maximum")
        best = vector[0]
        for value in vector:
            best = function(best, value)
        return best


_declare_python_extreme(min)
_declare_python_extreme(max)


@implements(MethodName("dot"), np.dot, operator.matmul, on=[_is_vector, _is_vector])
def _dot(a: Any, b: Any) -> Any:
    if len(a) != len(b):
        raise ValueError("the vectors of a dot product differ in length")
    total = _total(a, 0) * _total(b, 0)
    for place in range(len(a)):
        total += a[place] * b[place]
    return total


@implements(operator.contains, on=[Array, is_number])
def _contains(array: Any, wanted: Any) -> Any:
    found = False
    for value in array.flat:
        found |= value == wanted
    return found


@implements(MethodName("item"), on=ARRAY)
def _only_item(array: Any) -> Any:
    if array.size != 1:
        raise ValueError("item() needs an array of one element")
    return array.flat[0].item()
