"""`np.linalg` on small matrices, also on those that are singular, badly scaled or nearly of rank one."""

import numpy as np
import pytest

import numba_ka as ka

from .support import ITEMS, check_expressions, sample

DTYPES = pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.complex128, marks=pytest.mark.slow)])


def adjoint(matrices):
    return matrices.conj().mT


def awkward(rows, columns, dtype):
    matrices = sample(rows, columns, dtype=dtype)
    matrices[0] = 0
    matrices[1] = np.eye(rows, columns)
    matrices[2] = np.outer(matrices[2, :, 0], matrices[2, 0])
    matrices[3, :, 0] = 0
    matrices[4] *= 1e30
    matrices[5] *= 1e-30
    matrices[6] = -np.eye(rows, columns)[::-1]
    matrices[7] *= np.logspace(0, -12, columns)
    return matrices


def assert_near(actual, expected, scale):
    """To a few rounding errors of each matrix's `scale`."""
    error = abs(actual - expected).reshape(len(actual), -1).max(1)
    assert (error <= 16 * np.finfo(actual.dtype).eps * scale).all(), error / scale


@pytest.mark.parametrize("size", [1, 2, 3, pytest.param(5, marks=pytest.mark.slow)])
def test_elimination(backend, size):
    expressions = [
        "np.linalg.det(a)",
        "np.linalg.inv(a)",
        "np.linalg.solve(a, b)",
        "np.linalg.solve(a, b[:, 0])",
    ]
    expressions += ["np.linalg.cholesky(p)"]
    a = sample(size, size)
    p = a @ a.mT + np.eye(size) + np.triu(a, 1)  # only the lower triangle counts
    a[::2, 0, 0] *= size == 1
    check_expressions(expressions, 1e-9, a=a, b=sample(size, 2), p=p)


@pytest.mark.slow
def test_complex_and_integer_matrices(backend):
    z = sample(3, 3, dtype=np.complex128)
    expressions = ["np.linalg.det(z)", "np.linalg.inv(z)", "np.linalg.solve(z, k[0])", "np.linalg.det(k)"]
    expressions += ["np.linalg.cholesky(p)", "np.linalg.cholesky(p, upper=True)", "np.linalg.norm(z)"]
    expressions += ["np.linalg.norm(k, 2)", "np.linalg.norm(k, 'nuc')", "np.linalg.eigvalsh(z, 'U')"]
    check_expressions(expressions, 1e-9, z=z, k=sample(3, 3, dtype=np.int32), p=z @ adjoint(z) + np.eye(3))


def test_an_inverse_is_as_accurate_as_its_matrix_allows(backend):
    """Cofactors would overflow on some of these, and lose all digits on those of nearly rank one."""

    @ka.kernel
    def invert(a, out):
        out[ka.index()] = np.linalg.inv(a[ka.index()])

    u = sample(3, 1, dtype=np.float32)
    a = u @ u.mT + np.float32(1e-3) * np.eye(3, dtype=np.float32)
    a[:8] = (sample(3, 3)[:8] + 3 * np.eye(3)) * np.logspace(-30, 30, 8)[:, None, None]
    out = np.zeros_like(a)
    invert(a, out, ndrange=ITEMS)
    expected = np.linalg.inv(a.astype(float))
    assert_near(out, expected, abs(expected).max((1, 2)) * np.linalg.cond(a.astype(float)))


def test_a_singular_matrix_gives_no_finite_answer(backend):
    @ka.kernel
    def solve(a, out, determinants):
        i = ka.index()
        out[i] = (
            np.linalg.inv(a[i]).sum(),
            np.linalg.solve(a[i], (1, 1, 1, 1)).sum(),
            np.linalg.cholesky(-a[i]).sum(),
        )
        determinants[i] = np.linalg.det(a[i])

    a = np.array([np.zeros((4, 4)), np.ones((4, 4)), np.diag([1.0, 0, 1, 1])])
    out, determinants = np.zeros((3, 3)), np.ones(3)
    solve(a, out, determinants, ndrange=3)
    assert not np.isfinite(out).any()
    assert not determinants.any()


@DTYPES
@pytest.mark.parametrize("size", [3, pytest.param(6, marks=pytest.mark.slow)])
def test_eigh(backend, size, dtype):
    @ka.kernel
    def decompose(a, values, vectors):
        i = ka.index()
        result = np.linalg.eigh(a[i])
        values[i], vectors[i] = result.eigenvalues, result.eigenvectors

    a = awkward(size, size, dtype)
    a[-1, 1, 0] = np.nan
    values, vectors = np.zeros((ITEMS, size), a.real.dtype), np.zeros_like(a)
    decompose(a, values, vectors, ndrange=ITEMS)
    assert np.isnan(values[-1]).all()
    a, values, vectors = a[:-1], values[:-1], vectors[:-1]
    expected = np.linalg.eigvalsh(a)
    lower = np.tril(a, -1)
    assert_near(values, expected, scale := abs(expected).max(1))
    assert_near(vectors @ adjoint(vectors), np.eye(size), 1)
    assert_near(
        vectors * values[:, None] @ adjoint(vectors), lower + adjoint(lower) + a.real * np.eye(size), scale
    )


@DTYPES
@pytest.mark.parametrize(
    ("rows", "columns", "full"),
    [(3, 3, True), *(pytest.param(*case, marks=pytest.mark.slow) for case in [(4, 2, True), (2, 5, False)])],
)
def test_svd(backend, rows, columns, full, dtype):
    @ka.kernel
    def decompose(a, u, s, vh):
        i = ka.index()
        u[i], s[i], vh[i] = np.linalg.svd(a[i], full_matrices=full)

    a = awkward(rows, columns, dtype)
    expected = np.linalg.svd(a, full_matrices=full)
    u, s, vh = map(np.zeros_like, expected)
    decompose(a, u, s, vh, ndrange=ITEMS)
    rank = s.shape[1]
    assert_near(s, expected.S, scale := expected.S[:, 0])
    assert (np.diff(s) <= 0).all()
    assert_near(adjoint(u) @ u, np.eye(u.shape[2]), 1)
    assert_near(vh @ adjoint(vh), np.eye(vh.shape[1]), 1)
    assert_near(u[:, :, :rank] * s[:, None] @ vh[:, :rank], a, scale)
