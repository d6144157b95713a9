"""Sorting a small vector, and running sums."""

from __future__ import annotations

from typing import Any

import numpy as np

from numba_ka.lowering.small_arrays.shapes import fixed, is_array_like, require
from numba_ka.typing.operations import MethodName, implements
from numba_ka.typing.types import Array


def _vector(a: Any, name: str) -> Any:
    array = fixed(a)
    require(array.ndim == 1, f"in a kernel, {name}() takes a vector, not the shape {array.shape}.")
    return array


def _sorted(a: Any, name: str) -> Any:
    """The values and their places. Only neighbours swap, so it is stable and its indices are constants."""
    values = _vector(a, name).copy()
    places = np.arange(len(values))
    for last in range(1, len(values)):
        for k in range(last, 0, -1):
            low, high, early, late = values[k - 1], values[k], places[k - 1], places[k]
            swaps = (high < low) | ((low != low) & (high == high))
            values[k - 1], values[k] = (high, low) if swaps else (low, high)
            places[k - 1], places[k] = (late, early) if swaps else (early, late)
    return values, places


@implements(np.sort, on=[is_array_like])
def _sort(a: Any) -> Any:
    return _sorted(a, "sort")[0]


@implements(MethodName("sort"), on=[Array])
def _sort_in_place(array: Any) -> None:
    array[:] = np.sort(array)


@implements(np.argsort, MethodName("argsort"), on=[is_array_like])
def _argsort(a: Any) -> Any:
    return _sorted(a, "argsort")[1]


@implements(np.cumsum, MethodName("cumsum"), on=[is_array_like])
def _cumsum(a: Any, axis: Any = None) -> Any:
    values = np.array(a).ravel() if axis is None else np.array(a)
    sums = values.astype(values.sum().dtype) if values.dtype.kind in "biu" else values * 1
    rows = sums.swapaxes(0, 0 if axis is None else axis)
    for k in range(1, len(rows)):
        rows[k] += rows[k - 1]
    return sums
