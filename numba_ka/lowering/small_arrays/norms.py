"""`np.linalg.norm`. That of a whole vector needs no constant shape."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from numba_ka.lowering.builtins.counted_loops import accumulate
from numba_ka.lowering.builtins.derivatives import differentiating
from numba_ka.lowering.library.partials import root_of_squares
from numba_ka.lowering.small_arrays.elimination import squared
from numba_ka.lowering.small_arrays.products import total
from numba_ka.lowering.small_arrays.reductions import along
from numba_ka.lowering.small_arrays.shapes import is_array_like, require
from numba_ka.typing.operations import implements


def _euclidean(array: Any) -> Any:
    return root_of_squares(total(array.size, lambda k: squared(array.flat[k] * 1.0)))


def _of_vector(vector: Any, order: Any) -> Any:
    def magnitude(k: int) -> Any:
        return abs(vector[k] * 1.0)

    if order == 2:
        return _euclidean(vector)
    if order == math.inf:
        return accumulate(len(vector), 0.0, lambda most, k: np.maximum(most, magnitude(k)))
    if order == -math.inf:
        return accumulate(len(vector), math.inf, lambda least, k: np.minimum(least, magnitude(k)))
    if order == 0:
        return accumulate(len(vector), 0.0, lambda count, k: count + (magnitude(k) != 0))
    norm = accumulate(len(vector), 0.0, lambda sum, k: sum + magnitude(k) ** order) ** (1 / order)
    return np.where(norm == 0, 0, norm) if differentiating() else norm


def _of_matrix(matrix: Any, order: Any) -> Any:
    if isinstance(order, str):
        require(order in ("fro", "f", "nuc"), f"there is no matrix norm {order}.")
        return np.linalg.svdvals(matrix).sum() if order == "nuc" else _euclidean(matrix)
    require(abs(order) in (1, 2, math.inf), f"there is no matrix norm of order {order}.")
    if abs(order) == 2:
        values = np.linalg.svdvals(matrix)
        return values[0] if order > 0 else values[-1]
    rows = matrix.T if abs(order) == 1 else matrix
    if order > 0:
        return accumulate(len(rows), 0.0, lambda most, k: np.maximum(most, _of_vector(rows[k], 1)))
    return accumulate(len(rows), math.inf, lambda least, k: np.minimum(least, _of_vector(rows[k], 1)))


def _of_whole(array: Any, order: Any) -> Any:
    if order is None:
        return _euclidean(array)
    require(array.ndim in (1, 2), "a norm with `ord` is of a vector or a matrix. Give `axis` too.")
    require(array.ndim == 2 or not isinstance(order, str), "the order of a vector's norm is a number.")
    return _of_vector(array, order) if array.ndim == 1 else _of_matrix(array, order)


@implements(np.linalg.norm, on=[is_array_like])
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    if axis is None and not keepdims:
        return _of_whole(np.asarray(x), ord)
    return along(lambda view: _of_whole(view, ord), x, axis, keepdims)
