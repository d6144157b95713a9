"""The derivatives of the library, and those that a user declares."""

import cmath
import math

import numba
import numpy as np
import pytest

import numba_ka as ka
from numba_ka.testing import check_gradients
from tests.conformance.derivatives.support import dual, normal, slopes
from tests.conformance.support import define

# Long to compile, and only arithmetic that other tests put on every back end.
INTERPRETED = pytest.mark.only_on("python", "cuda")


def calls(form, names):
    return [form.format(name) for name in names.split()]


# Of `x` and `y`. The points include those that the functions' own code treats apart.
REAL = (
    *calls(
        "math.{}(x)", "exp expm1 exp2 log1p sin cos tan asin acos atan sinh cosh tanh asinh atanh erf erfc"
    ),
    *calls("math.{}(y)", "sqrt cbrt log log2 log10 gamma lgamma"),
    *calls("math.{}(x, y)", "atan2 hypot fmod remainder"),
    *("math.acosh(1 + y)", "y**x", "x**2", "x**7", "x**0", "1 / y", "np.sinc(x)", "math.ldexp(x, 3)"),
    *("math.frexp(y + 0.1)[0]", "(x + 2.2) % y", "math.modf(y + 0.1)[0]", "np.fmax(x, y - 0.9)"),
    *("np.logaddexp(x, y - 1)", "np.logaddexp2(x, y - 1)", "np.clip(x, -0.3, 0.3)", "np.nextafter(x, y)"),
    *("math.copysign(y, x - 0.1)", "np.interp(x, (-1.0, 0.0, 1.0), (-y, 0.0, y))", "math.floor(x + 0.1) * y"),
)
SPECIAL = (
    *calls("special.{}(x)", "erfinv ndtr expit i0 i1 j0 j1"),
    *calls("special.{}(y)", "gamma gammaln psi"),
    *("special.logit(0.5 + 0.4 * x)", "special.xlogy(x, y)", "special.j1(9 * y)", "special.psi(-y - 0.4)"),
)
COMPLEX = (
    *calls("cmath.{}(x)", "exp sin cos tan sinh cosh tanh asin acos atan asinh atanh"),
    *calls("cmath.{}(y + 1)", "log log10 sqrt acosh phase"),
    *("np.expm1(x)", "np.log1p(x)", "x / y", "x**3", "y**x", "abs(y) * x.conjugate()"),
    "cmath.rect(y.real, x.real)",
)


def check_formulas(formulas, dtype=np.float64, **names):
    lines = "".join(f"    out[i, {n}] = {formula}\n" for n, formula in enumerate(formulas))
    source = f"def each(xs, ys, out):\n    i = ka.index()\n    x, y = xs[i], ys[i]\n{lines}"
    x, y = np.array([0.0, -0.6, 0.45], dtype), np.array([1.0, 0.7, 2.0], dtype)
    if x.dtype.kind == "c":
        x[1], y[2] = -0.6 + 0.3j, 2 - 1j
    check_gradients(
        ka.kernel(define(source, **names)["each"]), x, y, np.zeros((3, len(formulas)), dtype), ndrange=3
    )


@INTERPRETED
def test_real_functions(backend):
    check_formulas(REAL)


@INTERPRETED
def test_special_functions(backend):
    check_formulas(SPECIAL, special=pytest.importorskip("scipy.special"))


@INTERPRETED
def test_complex_functions(backend):
    check_formulas(COMPLEX, np.complex128, cmath=cmath)


def test_kinks_and_jumps(backend):
    def kinked(v):
        pair = np.array([v, 2 * v])
        lengths = np.linalg.norm(pair) + np.linalg.norm(pair, 3) + pair.std() + pair.std(ddof=1)
        return abs(v) + math.hypot(v, 0) + lengths + 10 * (v % 1.0) + 100 * np.float16(v)

    assert slopes(kinked, np.float32([0])).tolist() == [110]


def test_tails_keep_their_digits(backend):
    np.testing.assert_allclose(slopes(math.tanh, np.float32([-20, 9])), np.cosh([-20, 9]) ** -2.0, 1e-5)


@INTERPRETED
def test_differences_that_would_cancel_keep_their_digits(backend):
    x = np.array([1e-5, -0.15, 0.17])
    expected = (np.cos(np.pi * x) - np.sinc(x)) / x
    np.testing.assert_allclose(slopes(np.sinc, np.float32(x)), expected, 1e-5)
    np.testing.assert_allclose(slopes(np.sinc, x)[1:], expected[1:], 1e-13)
    found = slopes(lambda v: cmath.tanh(v + 0j).real, [-30.0, 20.0])
    np.testing.assert_allclose(found, np.cosh([-30, 20]) ** -2.0)


def check_on_matrices(function, matrices):
    @ka.kernel
    def each(a: ka.Const, out):
        out[ka.index()] = function(a[ka.index()])

    out = np.zeros((len(matrices), *np.shape(function(matrices[0]))))
    check_gradients(each, matrices, out, ndrange=len(matrices))


@INTERPRETED
def test_elimination(backend):
    def solved(a):
        lower = np.linalg.cholesky(a @ a.T + np.eye(3))
        return np.linalg.solve(a, lower[2]) + np.linalg.inv(a)[0] * np.linalg.det(a)

    check_on_matrices(solved, normal(2, 3, 3))


@INTERPRETED
def test_the_determinant_of_a_singular_matrix(backend):
    matrices = normal(2, 4, 4)
    matrices[1, :, 0] = 0
    check_on_matrices(lambda a: np.linalg.det(a), matrices)


@INTERPRETED
def test_eigh_also_where_nothing_is_rotated(backend):
    def exponential(a):
        values, vectors = np.linalg.eigh(a)
        return vectors * np.exp(values) @ vectors.T

    check_on_matrices(exponential, np.array([normal(2, 2), np.diag([2.0, -1.0])]))


@INTERPRETED
@pytest.mark.parametrize("shape", [(2, 2), (2, 3)])
def test_svd_also_where_nothing_is_rotated(backend, shape):
    def polar(a):
        left, values, right = np.linalg.svd(a, full_matrices=False)
        return left * np.log(1 + values) @ right

    check_on_matrices(polar, np.array([normal(*shape), np.eye(*shape) * [[2.0], [-1.0]]]))


@INTERPRETED
def test_the_vectors_of_a_repeated_eigenvalue_get_nan_and_the_values_do_not(backend):
    def of_values(v):
        return (np.linalg.eigvalsh(np.array([[v, v - 1], [v - 1, 1.0]])) ** 2).sum()

    def of_vectors(v):
        values, vectors = np.linalg.eigh(np.array([[1.0, v], [v, 1.0]]))
        return (vectors * np.exp(values) @ vectors.T)[0, 1]

    assert slopes(of_values, [1.0]).tolist() == [2]
    assert np.isnan(slopes(of_vectors, [0.0])).all()


def test_stop_gradient(backend):
    def partly(v):
        (first, second, _), row = ka.stop_gradient((v, 2 * v, None)), ka.stop_gradient(np.array([v, 1]))
        return v * (first + second + row.sum()) + ka.stop_gradient(v).view(np.int64) % 2

    assert slopes(partly, [2.0]).tolist() == [9]
    assert ka.stop_gradient(3.0) == numba.njit(lambda v: ka.stop_gradient(v))(3.0) == 3


def test_declared_derivatives(backend):
    @ka.function
    def rough_root(v):
        return np.int64((v.view(np.int64) >> 1) + (1023 << 51)).view(np.float64)

    @rough_root.derivative
    def _(v):
        return 0.5 / rough_root(v)

    @ka.function
    def polar(radius, turns, angle=0.0):
        return radius * math.cos(angle), radius * math.sin(angle)

    @polar.derivative
    def _(radius, turns, angle=0.0):
        return (1, 10), None, (100, 1000)

    @ka.function
    def length(vector, pair):
        return np.linalg.norm(vector) + pair[0] + pair[1]

    @length.derivative
    def _(vector, pair):
        return 10 * vector, (1, 2)

    assert slopes(rough_root, [4.0, 16.0]).tolist() == [0.25, 0.125]
    assert slopes(lambda v: sum(polar(angle=2 * v, turns=3, radius=v)), [1.0]).tolist() == [2211]
    assert slopes(lambda v: length(np.array([v, 2 * v]), (v, 100 * v)), [1.0]).tolist() == [251]


@INTERPRETED
def test_declared_derivatives_of_arrays_lists_and_constants(backend):
    def declared(function, partials):
        helper = ka.function(function)
        helper.derivative(partials)
        return ka.function(helper)

    turned = declared(
        lambda a, v: a[::-1] * v, lambda a, v: (np.array([[1.0, 2], [3, 4]]), np.array([5.0, 6]))
    )
    listed = declared(lambda v: [0.0, round(v)], lambda v: [7, 0])
    assert slopes(lambda v: turned(np.array([v, 10 * v]), 100 * v)[1], [1.0]).tolist() == [643]
    assert slopes(lambda v: listed(v)[0], [1.0]).tolist() == [7]


def test_a_derivative_that_is_declared_later_is_used(backend):
    @ka.function
    def square(v):
        return v * v

    @ka.kernel
    def squares(x):
        x[0] = square(x[0])

    for expected in (6, 1):
        ka.vjp(squares)(x := dual(np.array([3.0]), 1), ndrange=1)
        assert x.derivative[0] == expected
        square.derivative(lambda v: (1,))
