"""The same elements in another shape or order: a view where NumPy gives one, and otherwise a copy."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import limits
from numba_ka.language._stub import intrinsic
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, TypedValue
from numba_ka.lowering.library.views import flat_offset
from numba_ka.lowering.small_arrays.reductions import constant_axes
from numba_ka.lowering.small_arrays.shapes import fixed, is_array_like, require
from numba_ka.typing.extents import constants
from numba_ka.typing.operations import MethodName, Operation, implements, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import FRESH, Array, Known, Tuple, Type, constant_of, is_constant

_MAY_BE_A_COPY = "this may be a copy, since the array that it came from is not C-contiguous"


@intrinsic
def _restrided(array: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    raise NotImplementedError


@rule(_restrided)
def _restride(typer: Typer, array: Array, shape: Tuple, strides: Tuple) -> Operation:
    lengths = tuple(map(int, constant_of(shape)))

    def emit(code: Emitter, value: TypedValue, _: TypedValue, steps: TypedValue) -> Any:
        return value.ll, list(map(I64, lengths)), [code.scalar(step, nb.int64) for step in steps.members]

    return Operation(replace(array, ndim=len(lengths), layout="A", shape=lengths), emit)


def _joins_evenly(array: Any, axis: int, shape: Any) -> Any:
    """Whether the new shape parts `axis` from the next longer one, or one stride serves both."""
    inner = math.prod(array.shape[axis + 1 :])
    if array.shape[axis] == 1 or inner == 1 or inner in _inner_sizes(shape):
        return True
    following = min(tuple(k for k in range(axis + 1, array.ndim) if array.shape[k] > 1))
    return array.strides[axis] == array.strides[following] * array.shape[following]


def _inner_sizes(shape: Any) -> Any:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _reshape(given: Any, *wanted: Any) -> Any:
    array = fixed(given)
    copy = array.copy().reshape(*wanted)
    if array.size > 1 and all(tuple(_joins_evenly(array, axis, copy.shape) for axis in range(array.ndim))):
        return _restrided(array, copy.shape, tuple(flat_offset(array, n) for n in _inner_sizes(copy.shape)))
    return copy


def _ravel(given: Any) -> Any:
    array = fixed(given)
    step = array.itemsize
    pairs = zip(array.shape, array.strides, _inner_sizes(array.shape))  # noqa: B905
    if all(tuple((extent == 1) | (stride == inner * step) for extent, stride, inner in pairs)):
        return _restrided(array, (array.size,), (step,))
    return array.flatten()


def _view_or_copy(typer: Typer, helper: Any, array: Array, *others: Type) -> Operation | None:
    """Only the strides can tell which it is. All else is left to the rules for views, or to their refusal."""
    if array.layout == "C" or not all(map(is_constant, others)):
        return None
    typer.demands.ask(array.shape)
    if (shape := constants(array.shape)) is None or math.prod(shape) > limits.ELEMENTS.most:
        return None
    call = typer.helper(helper, (array, *others))
    assert isinstance(call.result, Array)
    if array.origins == {FRESH} or call.result.read_only:
        return call
    return replace(call, result=replace(call.result, read_only=_MAY_BE_A_COPY))


@rule(MethodName("reshape"), np.reshape, on=[Array], first=True)
def _reshape_any(typer: Typer, array: Array, *shape: Type) -> Operation | None:
    return _view_or_copy(typer, _reshape, array, *shape) if array.ndim > 1 else None


@rule(MethodName("ravel"), np.ravel, on=[Array], first=True)
def _ravel_any(typer: Typer, array: Array, /) -> Operation | None:
    """A strided vector among the arguments stays a view, whatever its length."""
    return _view_or_copy(typer, _ravel, array) if array.ndim > 1 or array.origins == {FRESH} else None


def _flat_then_shaped(array: Any) -> Any:
    return _ravel(array).reshape(array.shape)


@rule(np.ascontiguousarray, on=[Array])
def _contiguous(typer: Typer, a: Array, /) -> Operation | None:
    if a.layout == "C":
        return typer.resolve(np.atleast_1d, [a])
    return _view_or_copy(typer, _flat_then_shaped, a)


@intrinsic
def _axes(axis: Any, ndim: int) -> tuple[int, ...]:
    raise NotImplementedError


@rule(_axes)
def _checked_axes(typer: Typer, axis: Type, ndim: Known) -> Operation:
    return Operation(Tuple(tuple(map(Known, constant_axes(axis, ndim.value)))))


@implements(np.flip, on=[is_array_like])
def _flip(m: Any, axis: Any = None) -> Any:
    array = np.asarray(m)
    axes = _axes(axis, array.ndim)
    return array[tuple(slice(None, None, -1 if k in axes else None) for k in range(array.ndim))]


@implements(np.swapaxes, MethodName("swapaxes"), on=[Array])
def _swap_axes(a: Any, axis1: Any, axis2: Any) -> Any:
    (one,), (other,) = _axes(axis1, a.ndim), _axes(axis2, a.ndim)
    return a.transpose(tuple(other if k == one else one if k == other else k for k in range(a.ndim)))


@implements(np.expand_dims, on=[is_array_like, is_constant])
def _expand(a: Any, axis: Any) -> Any:
    array = np.asarray(a)
    ndim = array.ndim + (len(axis) if isinstance(axis, tuple) else 1)
    return array[tuple(None if k in _axes(axis, ndim) else slice(None) for k in range(ndim))]


@implements(np.squeeze, MethodName("squeeze"), on=[is_array_like])
def _squeeze(a: Any, axis: Any = None) -> Any:
    array = fixed(a)
    axes = (
        tuple(k for k in range(array.ndim) if array.shape[k] == 1)
        if axis is None
        else _axes(axis, array.ndim)
    )
    require(all(tuple(array.shape[k] == 1 for k in axes)), "squeeze() can drop only axes of length 1.")
    return array[(*(0 if k in axes else slice(None) for k in range(array.ndim)), ...)]


@implements(np.atleast_1d, on=[is_array_like])
def _at_least_1d(a: Any, /) -> Any:
    return np.asarray(a)[(None,) * max(1 - np.asarray(a).ndim, 0) + (...,)]


@implements(np.atleast_2d, on=[is_array_like])
def _at_least_2d(a: Any, /) -> Any:
    return np.asarray(a)[(None,) * max(2 - np.asarray(a).ndim, 0) + (...,)]
