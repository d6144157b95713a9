"""Loops over a whole view: assignment, updates in place and reductions. One item does all of the loop."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka.language._stub import intrinsic
from numba_ka.lowering.builtins.counted_loops import accumulate
from numba_ka.lowering.builtins.indexing import ASSIGN
from numba_ka.lowering.emit import access
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.rule_warnings import watched
from numba_ka.lowering.emit.values import I64, TypedValue
from numba_ka.lowering.library.partials import root_of_squares
from numba_ka.typing.operations import MethodName, Operation, implements, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import FRESH, Array, Known, Tuple, Type, is_number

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


def may_overlap(typer: Typer, target: Array, source: Array) -> bool:
    are_arguments = all(any(not origin.startswith("ka.") for origin in a.origins) for a in (target, source))
    unchecked = are_arguments and not typer.specialization.disjoint
    return bool(target.origins & source.origins) or unchecked


@rule(_may_overlap)
def _compare_origins(typer: Typer, target: Array, source: Array) -> Operation:
    return Operation(Known(may_overlap(typer, target, source)))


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

    return Operation(replace(source, ndim=target.ndim, layout="A", shape=target.shape), emit)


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


def flat_offset(array: Any, place: int) -> int:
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
        start = flat_offset(target, written)
        for read in range(target.size):
            other = flat_offset(source, read)
            ends_after = _is_below(source, other, target, start + target.itemsize)
            if ends_after and _is_below(target, start, source, other + source.itemsize):
                spoils_later |= read > written
                spoils_earlier |= read < written
    if spoils_later and spoils_earlier:
        raise ValueError("these views overlap so that the value needs a copy; pass it through ka.private()")
    return spoils_later


def _update_all(target: Any, number: Any, op: Any) -> None:
    for place in range(target.size):
        _put(target, place, number, op)


def _update(target: Any, value: Any, op: Any) -> None:
    if isinstance(value, tuple):
        if len(value) != target.shape[-1]:
            raise ValueError("the tuple's length differs from the view's last axis")
        for place in range(target.size):
            _put(target, place, value[place % len(value)], op)
    elif isinstance(value, np.ndarray) and _may_overlap(target, value) and value.size == 1:
        _update_all(target, value.flat[0], op)
    elif isinstance(value, np.ndarray):
        source = _stretched(value, target)
        backward = (
            _may_overlap(target, value) and _meet(target, source) and _must_run_backward(target, source)
        )
        for count in range(target.size):
            place = target.size - 1 - count if backward else count
            _put(target, place, source.flat[place], op)
    else:
        _update_all(target, value, op)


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


@intrinsic
def _has_gaps(array: Any) -> bool:
    """Whether its flat index would cost a division. That of a small array is a constant."""
    raise NotImplementedError


@rule(_has_gaps)
def _look_at_layout(typer: Typer, array: Array) -> Operation:
    is_small = all(isinstance(extent, int) for extent in array.shape)
    return Operation(Known(array.ndim > 1 and array.layout != "C" and not is_small))


def _fold(array: Any, start: Any, step: Any) -> Any:
    """`state = step(state, element)` for each element, in row-major order."""
    if _has_gaps(array):
        return accumulate(len(array), start, lambda state, k: _fold(array[k], state, step))
    return accumulate(array.size, start, lambda state, k: step(state, array.flat[k]))


def _total(array: Any, start: int) -> Any:
    """`start` in the type that NumPy sums integers in, or as a float that adapts to the elements."""
    if array.dtype.kind in "bi":
        return np.int64(start)
    return np.uint64(start) if array.dtype.kind == "u" else float(start)


@implements(MethodName("sum"), np.sum, on=ARRAY)
def _sum(array: Any) -> Any:
    return _fold(array, _total(array, 0), lambda total, x: total + x)


@implements(MethodName("prod"), np.prod, on=ARRAY)
def _product(array: Any) -> Any:
    return _fold(array, _total(array, 1), lambda total, x: total * x)


@implements(MethodName("mean"), np.mean, on=ARRAY)
def _mean(array: Any) -> Any:
    if array.dtype.kind in "iu" and array.itemsize == 8:  # their sum may wrap, so NumPy adds floats
        return _fold(array, 0.0, lambda total, x: total + float(x)) / array.size
    return array.sum() / array.size


@implements(MethodName("var"), np.var, on=ARRAY)
def _variance(array: Any) -> Any:
    mean = array.mean()
    return _fold(array, 0.0, lambda total, x: total + abs(x - mean) ** 2) / array.size


@implements(MethodName("std"), np.std, on=ARRAY)
def _deviation(array: Any) -> Any:
    return root_of_squares(array.var())


def _check_not_empty(array: Any) -> None:
    if array.size == 0:
        raise ValueError("an empty array has no minimum or maximum")


def _extreme_place(array: Any, beats: Any) -> Any:
    """That of the first extreme element, or of the first nan."""
    _check_not_empty(array)

    def keep(found: Any, before: int) -> Any:
        best, value = found[1], array.flat[before + 1]
        return (before + 1, value) if beats(value, best) | ((value != value) & (best == best)) else found

    return accumulate(array.size - 1, (0, array.flat[0]), keep)[0]


def _declare_extreme(name: str, beats: Any) -> None:
    def value(array: Any) -> Any:
        def keep(best: Any, value: Any) -> Any:
            return value if value != value else value if beats(value, best) else best

        _check_not_empty(array)
        if _has_gaps(array):
            return _fold(array, array.flat[0], keep)
        return accumulate(array.size - 1, array.flat[0], lambda best, k: keep(best, array.flat[k + 1]))

    def place(array: Any) -> Any:
        return _extreme_place(array, beats)

    implements(MethodName(name), getattr(np, name), getattr(np, f"a{name}"), on=ARRAY)(value)
    implements(MethodName(f"arg{name}"), getattr(np, f"arg{name}"), on=ARRAY)(place)


_declare_extreme("min", operator.lt)
_declare_extreme("max", operator.gt)


@implements(np.count_nonzero, on=ARRAY)
def _count_nonzero(array: Any) -> Any:
    return _fold(array, 0, lambda count, x: count + bool(x))


@implements(MethodName("any"), np.any, any, on=ARRAY)
def _any(array: Any) -> Any:
    return np.count_nonzero(array) > 0


@implements(MethodName("all"), np.all, all, on=ARRAY)
def _all(array: Any) -> Any:
    return np.count_nonzero(array) == array.size


def _is_vector(type_: Type) -> bool:
    return isinstance(type_, Array) and type_.ndim == 1


@implements(sum, on=[lambda type_: isinstance(type_, Array) and type_.ndim > 0])
def _python_sum(array: Any, start: Any = 0) -> Any:
    return start + (array.sum() if array.ndim == 1 else array.sum(0))


def _declare_python_extreme(function: Any) -> None:
    @implements(function, on=[_is_vector])
    def extreme(vector: Any, /) -> Any:
        _check_not_empty(vector)
        return accumulate(len(vector), vector[0], lambda best, k: function(best, vector[k]))


_declare_python_extreme(min)
_declare_python_extreme(max)


def _is_free_vector(type_: Type) -> bool:
    """Those that a kernel makes have a product in `small_arrays`, which checks lengths as it compiles."""
    return isinstance(type_, Array) and type_.ndim == 1 and FRESH not in type_.origins


@implements(MethodName("dot"), np.dot, operator.matmul, on=[_is_free_vector, _is_free_vector])
def _dot(a: Any, b: Any) -> Any:
    if len(a) != len(b):
        raise ValueError("the vectors of a dot product differ in length")
    return accumulate(len(a), _total(a, 0) * _total(b, 0), lambda total, k: total + a[k] * b[k])


@implements(operator.contains, on=[Array, is_number])
def _contains(array: Any, wanted: Any) -> Any:
    return _fold(array, False, lambda found, x: found | (x == wanted))


@implements(MethodName("item"), on=ARRAY)
def _only_item(array: Any) -> Any:
    if array.size != 1:
        raise ValueError("item() needs an array of one element")
    return array.flat[0].item()
