"""Sorting a small vector, its median, and running sums."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from numba_ka.lowering.small_arrays.reductions import along
from numba_ka.lowering.small_arrays.shapes import fixed, is_array_like, require
from numba_ka.typing.operations import MethodName, implements
from numba_ka.typing.types import Array


def _vector(a: Any, name: str) -> Any:
    array = fixed(a)
    require(array.ndim == 1, f"in a kernel, {name}() takes a vector, not the shape {array.shape}.")
    return array


def _merge_exchange(values: Any) -> None:
    """Batcher's sorting network, as Knuth gives it for any length. Its indices are constants."""
    levels = max(len(values) - 1, 0).bit_length()
    for level in range(levels):
        bit = 1 << levels - 1 - level
        for step in range(level + 1):
            distance, side = ((1 << levels - step) - bit, bit) if step else (bit, 0)
            for k in range(len(values) - distance):
                if k & bit == side:
                    low, high = values[k], values[k + distance]
                    values[k], values[k + distance] = min(low, high), max(high, low)


@implements(np.sort, on=[is_array_like])
def _sort(a: Any) -> Any:
    values = _vector(a, "sort").copy()
    if values.dtype.kind in "biu":
        _merge_exchange(values)
        return values
    numbers = np.int32(0)
    for k in range(len(values)):  # a NaN goes through the network as infinity
        numbers += np.int32(values[k] == values[k])
        values[k] = np.where(values[k] == values[k], values[k], math.inf)
    _merge_exchange(values)
    for k in range(len(values)):
        values[k] = np.where(k < numbers, values[k], math.nan)
    return values


@implements(MethodName("sort"), on=[Array])
def _sort_in_place(array: Any) -> None:
    array[:] = np.sort(array)


@implements(np.argsort, MethodName("argsort"), on=[is_array_like])
def _argsort(a: Any) -> Any:
    """Only neighbours swap, so it is stable and its indices are constants."""
    values = _vector(a, "argsort").copy()
    places = np.arange(len(values))
    for last in range(1, len(values)):
        for k in range(last, 0, -1):
            low, high, early, late = values[k - 1], values[k], places[k - 1], places[k]
            swaps = (high < low) | ((low != low) & (high == high))
            values[k - 1], values[k] = (high, low) if swaps else (low, high)
            places[k - 1], places[k] = (late, early) if swaps else (early, late)
    return places


@implements(np.median, on=[is_array_like])
def _median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return along(_middle, a, axis, keepdims)


def _middle(view: Any) -> Any:
    values = np.sort(np.array(view).ravel())
    middle = values[(len(values) - 1) // 2 : len(values) // 2 + 1].mean()
    return np.where(np.isnan(values[-1:]).any(), math.nan, middle)


@implements(np.cumsum, MethodName("cumsum"), on=[is_array_like])
def _cumsum(a: Any, axis: Any = None) -> Any:
    values = np.array(a).ravel() if axis is None else np.array(a)
    sums = values.astype(values.sum().dtype) if values.dtype.kind in "biu" else values * 1
    rows = sums.swapaxes(0, 0 if axis is None else axis)
    for k in range(1, len(rows)):
        rows[k] += rows[k - 1]
    return sums
