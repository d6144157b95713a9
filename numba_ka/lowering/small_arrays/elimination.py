"""`np.linalg` by elimination. Rows are swapped by selects, so that every index can be a constant."""

from __future__ import annotations

from typing import Any

import numpy as np

from numba_ka import language as ka
from numba_ka.language._stub import intrinsic
from numba_ka.lowering.builtins.counted_loops import tabulate
from numba_ka.lowering.builtins.derivatives import differential, differentiating
from numba_ka.lowering.emit import elements
from numba_ka.lowering.small_arrays.products import total
from numba_ka.lowering.small_arrays.shapes import fixed, is_array_like, require
from numba_ka.typing.operations import Operation, implements, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Array, Refusal, Type, element_number

MATRIX = [is_array_like]
# Cofactors lose at most this many times the rounding error, or else they are not used.
_MOST_AMPLIFIED = 256


@intrinsic
def inexact_copy(array: Any, *others: Any) -> Any:
    """A copy whose elements have the float or complex type in which all these arrays are computed."""
    raise NotImplementedError


@rule(inexact_copy)
def _inexact_copy(typer: Typer, array: Array, *others: Array) -> Operation:
    number = typer.rules.inexact(*map(element_number, (array, *others)))
    result = elements.fresh_type(typer, number, elements.lengths(array))
    return Operation(result, lambda code, value, *_: elements.copy(code, result, value))


def square(a: Any, name: str) -> Any:
    matrix = fixed(a)
    require(
        matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1],
        f"in a kernel, np.linalg.{name}() takes one square matrix, not the shape {matrix.shape}.",
    )
    return matrix


def squared(number: Any) -> Any:
    """Its magnitude's square."""
    return number.real**2 + number.imag**2 if number.dtype.kind == "c" else number * number


def _magnitude(number: Any) -> Any:
    return abs(number.real) + abs(number.imag) if number.dtype.kind == "c" else abs(number)


def _swap_if(swaps: Any, matrix: Any, top: int, row: int, start: int) -> None:
    for column in range(start, matrix.shape[1]):
        upper, lower = matrix[top, column], matrix[row, column]
        matrix[top, column], matrix[row, column] = (lower, upper) if swaps else (upper, lower)


def _eliminate(a: Any, b: Any, least: float = 0.0) -> Any:
    """Makes `a` upper triangular, with partial pivoting, and treats the rows of `b` alike.

    Says whether the number of swaps was odd. `least` is added to a pivot of zero.
    """
    size, is_odd = len(a), False
    for top in range(size):
        for row in range(top + 1, size):
            swaps = _magnitude(a[row, top]) > _magnitude(a[top, top])
            _swap_if(swaps, a, top, row, top)
            _swap_if(swaps, b, top, row, 0)
            is_odd ^= swaps
        if least:
            a[top, top] += np.where(a[top, top] != 0, 0.0, least)
        pivot = np.where(a[top, top] != 0, a[top, top], 1.0)  # a column of zeros needs no more
        for row in range(top + 1, size):
            factor = a[row, top] / pivot
            for column in range(top + 1, size):
                a[row, column] -= factor * a[top, column]
            for column in range(b.shape[1]):
                b[row, column] -= factor * b[top, column]
    return is_odd


def _solved(a: Any, b: Any) -> Any:
    """It overwrites both, and gives `b`."""
    _eliminate(a, b)
    for row in range(len(a) - 1, -1, -1):
        for column in range(b.shape[1]):
            rest = b[row, column]
            for known in range(row + 1, len(a)):
                rest -= a[row, known] * b[known, column]
            b[row, column] = rest / a[row, row]
    return b


def _cofactor(a: Any, row: int, column: int) -> Any:
    """Of a matrix of two or three rows."""
    if len(a) == 2:
        return a[1 - row, 1 - column] if row == column else -a[1 - row, 1 - column]
    i, j, m, n = (row + 1) % 3, (row + 2) % 3, (column + 1) % 3, (column + 2) % 3
    return a[i, m] * a[j, n] - a[i, n] * a[j, m]


@implements(np.linalg.det, on=MATRIX)
def _det(a: Any) -> Any:
    matrix = inexact_copy(square(a, "det"))
    if len(matrix) in (2, 3):
        return total(len(matrix), lambda k: matrix[0, k] * _cofactor(matrix, 0, k))
    if differentiating():  # a zero pivot would hide how the result depends on the zeros below it
        nearly = _by_pivots(matrix.copy(), float(np.finfo(matrix.dtype).eps) ** 2)
        return differential(ka.stop_gradient(_by_pivots(matrix, 0.0)), nearly, 1.0)
    return _by_pivots(matrix, 0.0)


def _by_pivots(matrix: Any, least: float) -> Any:
    product = -1.0 if _eliminate(matrix, np.zeros_like(matrix[:, :0]), least) else 1.0
    return product * np.diagonal(matrix).prod()


@implements(np.linalg.inv, on=MATRIX)
def _inv(a: Any) -> Any:
    matrix = inexact_copy(square(a, "inv"))
    size = len(matrix)
    if size in (2, 3):
        determinant = np.linalg.det(matrix)
        # This also fails where a product has left the range of the floats.
        bound = total(matrix.size, lambda k: squared(matrix.flat[k])) ** size / _MOST_AMPLIFIED**2
        if squared(determinant) > bound > 0:
            scale = 1 / determinant
            return tabulate(matrix.shape, lambda i, j: _cofactor(matrix, j, i) * scale)
    return _solved(matrix, inexact_copy(np.eye(size), matrix))


@implements(np.linalg.solve, on=[is_array_like, is_array_like])
def _solve(a: Any, b: Any) -> Any:
    matrix, sides = square(a, "solve"), fixed(b)
    require(
        sides.ndim in (1, 2) and len(sides) == len(matrix),
        f"np.linalg.solve() needs a vector or matrix with {len(matrix)} rows, not the shape {sides.shape}.",
    )
    solution = inexact_copy(sides, matrix)
    _solved(inexact_copy(matrix, sides), solution[:, None] if sides.ndim == 1 else solution)
    return solution


@implements(np.linalg.cholesky, on=MATRIX)
def _cholesky(a: Any, /, *, upper: Any = False) -> Any:
    matrix = square(a, "cholesky")
    factor = inexact_copy(matrix.T if upper else matrix)
    for column in range(len(factor)):
        for row in range(column, len(factor)):
            rest = factor[row, column]
            for k in range(column):
                rest -= factor[row, k] * np.conjugate(factor[column, k])
            factor[column, row] = 0 if row > column else rest
            factor[row, column] = np.sqrt(rest.real) if row == column else rest / factor[column, column].real
    return factor.T.copy() if upper else factor


@rule(
    *(
        getattr(np.linalg, n)
        for n in ("cond", "eig", "eigvals", "lstsq", "matrix_rank", "pinv", "qr", "slogdet")
    )
)
def _needs_lapack(typer: Typer, *arguments: Type, **keywords: Type) -> None:
    raise Refusal(
        "a kernel does not have this function of np.linalg. Write it in terms of those that it has: "
        "norm, det, inv, solve, cholesky, eigh, eigvalsh, svd and svdvals."
    )
