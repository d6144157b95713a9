"""`np.linalg.eigh` and `svd`, by Jacobi's rotations. A matrix is scaled, so that no square overflows."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from numba_ka.lowering.builtins.counted_loops import tabulate
from numba_ka.lowering.builtins.derivatives import differentiating
from numba_ka.lowering.small_arrays.elimination import MATRIX, inexact_copy, square, squared
from numba_ka.lowering.small_arrays.perturbations import perturbed_eigh, perturbed_svd
from numba_ka.lowering.small_arrays.products import total
from numba_ka.lowering.small_arrays.shapes import fixed, require
from numba_ka.typing.operations import implements

_MOST_SWEEPS = 40  # convergence is quadratic, so only a NaN takes this many


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def _normalize(matrix: Any) -> Any:
    """Divides by the largest magnitude, which it gives."""
    largest = np.abs(matrix).max() if matrix.size else 0.0
    scale = largest if largest != 0 else 1.0
    matrix /= scale
    return scale


def _tangent(alpha: Any, beta: Any, gamma: Any) -> Any:
    """Of the smaller rotation that makes `[[alpha, gamma], [conj(gamma), beta]]` diagonal."""
    half = (beta - alpha) / 2
    return gamma / (half + math.copysign(math.sqrt(half * half + squared(gamma)), half))


def _rotate(matrix: Any, p: int, q: int, cosine: Any, sine: Any) -> None:
    """Two of its columns."""
    for row in range(len(matrix)):
        x, y = matrix[row, p], matrix[row, q]
        matrix[row, p] = np.conjugate(cosine) * x - np.conjugate(sine) * y
        matrix[row, q] = sine * x + cosine * y


def _sort(keys: Any, *matrices: Any) -> None:
    """In rising order, with the columns of the matrices."""
    for p in range(len(keys)):
        for q in range(p + 1, len(keys)):
            swaps = keys[q] < keys[p]
            for matrix in numba.literal_unroll((keys[None], *matrices)):
                for row in range(len(matrix)):
                    x, y = matrix[row, p], matrix[row, q]
                    matrix[row, p], matrix[row, q] = (y, x) if swaps else (x, y)


@implements(np.linalg.eigh, on=MATRIX)
def _eigh(a: Any, UPLO: Any = "L") -> Any:
    require(UPLO in ("L", "U"), 'UPLO must be "L" or "U".')
    given = inexact_copy(square(a, "eigh"))

    def hermitian(i: int, j: int) -> Any:
        if i == j:
            return given[i, i].real
        return given[i, j] if (i > j) == (UPLO == "L") else np.conjugate(given[j, i])

    matrix = tabulate(given.shape, hermitian)
    size, scale, epsilon = len(matrix), _normalize(matrix), float(np.finfo(matrix.dtype).eps)
    values = tabulate((size,), lambda k: matrix[k, k].real)
    vectors = inexact_copy(np.eye(size), matrix)
    for _ in range(_MOST_SWEEPS):
        is_diagonal = True
        for p in range(size):
            for q in range(p + 1, size):
                if not abs(matrix[p, q]) <= epsilon * ((abs(values[p]) + abs(values[q])) / 4 + epsilon):
                    is_diagonal = False
                    _annihilate(matrix, values, vectors, p, q)
        if is_diagonal:
            break
    _sort(values, vectors)
    if differentiating():
        return EighResult(*perturbed_eigh(tabulate(given.shape, hermitian), values * scale, vectors))
    return EighResult(values * scale, vectors)


def _annihilate(matrix: Any, values: Any, vectors: Any, p: int, q: int) -> None:
    """`values` stands for the diagonal of `matrix`, of which only the part above that is kept."""
    tangent = _tangent(values[p], values[q], matrix[p, q])
    cosine = 1 / math.sqrt(1 + squared(tangent))
    sine, shift = cosine * tangent, (tangent * np.conjugate(matrix[p, q])).real
    values[p], values[q], matrix[p, q] = values[p] - shift, values[q] + shift, 0
    for k in range(len(matrix)):
        if k != p and k != q:
            x, y = _above(matrix, k, p), _above(matrix, k, q)
            _set_above(matrix, k, p, cosine * x - np.conjugate(sine) * y)
            _set_above(matrix, k, q, sine * x + cosine * y)
    _rotate(vectors, p, q, cosine, sine)


def _above(matrix: Any, i: int, j: int) -> Any:
    return matrix[i, j] if i < j else np.conjugate(matrix[j, i])


def _set_above(matrix: Any, i: int, j: int, value: Any) -> None:
    matrix[min(i, j), max(i, j)] = value if i < j else np.conjugate(value)


@implements(np.linalg.eigvalsh, on=MATRIX)
def _eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    return np.linalg.eigh(a, UPLO).eigenvalues


def _column_product(matrix: Any, p: int, q: int) -> Any:
    return total(len(matrix), lambda row: np.conjugate(matrix[row, p]) * matrix[row, q])


def _orthogonalize(matrix: Any, epsilon: float) -> Any:
    """Rotates the columns until they are orthogonal, and gives the product of the rotations."""
    size = matrix.shape[1]
    rotations = inexact_copy(np.eye(size), matrix)
    for _ in range(_MOST_SWEEPS):
        is_orthogonal = True
        for p in range(size):
            for q in range(p + 1, size):
                alpha, beta = _column_product(matrix, p, p).real, _column_product(matrix, q, q).real
                gamma = _column_product(matrix, p, q)
                if not squared(gamma) <= epsilon**2 * (len(matrix) * alpha * beta + epsilon**2):
                    is_orthogonal = False
                    tangent = _tangent(alpha, beta, gamma)
                    cosine = 1 / math.sqrt(1 + squared(tangent))
                    _rotate(matrix, p, q, cosine, cosine * tangent)
                    _rotate(rotations, p, q, cosine, cosine * tangent)
        if is_orthogonal:
            break
    return rotations


def _directions(matrix: Any, epsilon: float) -> Any:
    """A square unitary matrix that starts with the directions of these orthogonal columns.

    It is the Q of a QR factorisation, so it is complete also where a column is zero.
    """
    rows, columns = matrix.shape
    unitary = inexact_copy(np.eye(rows), matrix)
    for p in range(columns):
        for q in range(p + 1, rows):
            x, y = matrix[p, p], matrix[q, p]
            length = math.sqrt(squared(x) + squared(y))
            cosine, sine = (1.0, 0.0) if length <= epsilon**2 else (x / length, -y / length)
            _rotate(matrix.T, p, q, cosine, sine)
            _rotate(unitary, p, q, np.conjugate(cosine), np.conjugate(sine))
        size = abs(matrix[p, p])
        phase = 1.0 if size <= epsilon**2 else matrix[p, p] / size
        for row in range(rows):
            unitary[row, p] *= phase
    return unitary


@implements(np.linalg.svd, on=MATRIX)
def _svd(a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    given = fixed(a)
    require(given.ndim == 2, f"in a kernel, np.linalg.svd() takes one matrix, not the shape {given.shape}.")
    is_wide = given.shape[0] < given.shape[1]
    matrix = inexact_copy(given.T if is_wide else given)
    size, scale, epsilon = matrix.shape[1], _normalize(matrix), float(np.finfo(matrix.dtype).eps)
    right = _orthogonalize(matrix, epsilon)
    keys = tabulate((size,), lambda k: -math.sqrt(_column_product(matrix, k, k).real))
    _sort(keys, matrix, right)
    values = keys * -scale
    if not (compute_uv or differentiating()):
        return values
    left = _directions(matrix, epsilon)
    if differentiating():
        left, values, right = perturbed_svd(inexact_copy(given.T if is_wide else given), left, values, right)
    if not compute_uv:
        return values
    kept = left if full_matrices else left[:, :size].copy()
    if is_wide:
        return SVDResult(np.conjugate(right), values, kept.T.copy())
    return SVDResult(kept, values, np.conjugate(right.T))


@implements(np.linalg.svdvals, on=MATRIX)
def _svdvals(x: Any, /) -> Any:
    return np.linalg.svd(x, compute_uv=False)
