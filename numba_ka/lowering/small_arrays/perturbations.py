"""The derivatives of `eigh` and `svd`, by perturbation theory: Jacobi's rotations need not carry them.

Each result keeps its value, and takes the derivative of an expression that is linear in the matrix.
The vectors of a repeated value have none, and get NaN.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from numba_ka import language as ka
from numba_ka.lowering.builtins.counted_loops import accumulate, tabulate
from numba_ka.lowering.builtins.derivatives import differential, underivable
from numba_ka.lowering.small_arrays.shapes import fixed
from numba_ka.typing.operations import implements
from numba_ka.typing.types import Array

_CLOSEST = 16  # rounding errors, within which two values count as one


@implements(ka.stop_gradient, on=[Array])
def _constant_copy(value: Any) -> Any:
    array = fixed(value)
    return tabulate(array.shape, lambda *index: ka.stop_gradient(array[index]))


def _following(values: Any, carrier: Any) -> Any:
    return tabulate(values.shape, lambda k: differential(values[k], carrier[k, k].real, 1.0))


def _gap(values: Any, i: int, j: int) -> Any:
    """NaN if it is none."""
    gap, size = values[j] - values[i], max(abs(values[0]), abs(values[-1]))
    return np.where(abs(gap) > _CLOSEST * float(np.finfo(values.dtype).eps) * size, gap, math.nan)


def _turning(vectors: Any, given: Any, rotation: Any, values: Any) -> Any:
    """`vectors` is constant. Complex ones still depend on the matrix `given`, so as to refuse it."""
    if vectors.dtype.kind == "c":
        return tabulate(
            vectors.shape, lambda i, j: underivable(differential(vectors[i, j], given.sum(), 1.0), "phase")
        )

    def one_or_nan(j: int) -> Any:
        # Without it, cotangents that cancel would hide the NaN of the rotation.
        if j >= len(values):
            return 1.0 if len(vectors) == len(values) + 1 else math.nan
        return accumulate(len(values), 1.0, lambda one, k: one if k == j else one + 0 * _gap(values, k, j))

    carrier, factors = vectors @ rotation, tabulate((len(vectors),), one_or_nan)
    return tabulate(vectors.shape, lambda i, j: differential(vectors[i, j], carrier[i, j], factors[j]))


def perturbed_eigh(matrix: Any, found: Any, directions: Any) -> Any:
    values, vectors = ka.stop_gradient((found, directions))
    change = np.conjugate(vectors.T) @ matrix @ vectors
    rotation = tabulate(change.shape, lambda i, j: 0.0 if i == j else change[i, j] / _gap(values, i, j))
    return _following(values, change), _turning(vectors, matrix, rotation, values)


def perturbed_svd(matrix: Any, found_left: Any, found: Any, found_right: Any) -> Any:
    """Of a matrix that is not wide, with square factors."""
    left, values, right = ka.stop_gradient((found_left, found, found_right))
    change, size = np.conjugate(left.T) @ matrix @ right, len(values)

    def within(i: int, j: int, sign: float) -> Any:
        symmetric, skew = change[i, j] + change[j, i], change[i, j] - change[j, i]
        return 0.0 if i == j else (symmetric / _gap(values, i, j) + sign * skew / (values[i] + values[j])) / 2

    def of_left(i: int, j: int) -> Any:
        if i < size and j < size:
            return within(i, j, 1.0)
        if j < size:
            return change[i, j] / values[j]
        return -change[j, i] / values[i] if i < size else 0.0

    return (
        _turning(left, matrix, tabulate(left.shape, of_left), values),
        _following(values, change),
        _turning(right, matrix, tabulate(right.shape, lambda i, j: within(i, j, -1.0)), values),
    )
