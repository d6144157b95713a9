"""Library functions in a kernel on one CPU thread, beside SciPy's ufuncs and beside loops written out."""

import itertools
import timeit

import numba
import numpy as np
import pytest
from scipy import special

import numba_ka as ka
from benchmarks.tables import FLOATS, SPECIAL_FUNCTIONS

ITEMS = 2**16
ROUNDS = 30


@pytest.fixture(autouse=True)
def one_thread():
    before = numba.get_num_threads()
    numba.set_num_threads(1)
    yield
    numba.set_num_threads(before)


@ka.kernel
def apply(function: ka.Static, x: ka.Const, out):
    out[ka.index()] = function(x[ka.index()])


@pytest.mark.parametrize("contestant", [f"{who}-{dtype}" for dtype in FLOATS for who in ("ka", "scipy")])
@pytest.mark.parametrize("row", SPECIAL_FUNCTIONS)
def test_special(stopwatch, row, contestant):
    who, dtype = contestant.split("-")
    function, end = getattr(special, row), 0.999 if row in ("erfinv", "logit") else 20
    x = np.random.default_rng(0).uniform(0.001, end, ITEMS).astype(dtype)
    out = np.full_like(x, np.nan)
    run = apply.bind(function, x, out, ndrange=ITEMS) if who == "ka" else lambda: function(x, out=out)
    run()
    np.testing.assert_allclose(out, function(x), rtol=1e-5, atol=1e-6)
    stopwatch.repeat(lambda: timeit.timeit(run, number=1), ROUNDS)


@ka.kernel
def with_product(x: ka.Const, weights: ka.Const, out):
    i, j = ka.indices()
    total = 0.0
    for a, b in itertools.product(range(weights.shape[0]), range(weights.shape[1])):
        total += weights[a, b] * x[i + a, j + b]
    out[i, j] = total


@ka.kernel
def with_loops(x: ka.Const, weights: ka.Const, out):
    i, j = ka.indices()
    total = 0.0
    for a in range(weights.shape[0]):
        for b in range(weights.shape[1]):
            total += weights[a, b] * x[i + a, j + b]
    out[i, j] = total


@pytest.mark.parametrize("contestant", ["product", "loops"])
@pytest.mark.parametrize("row", ["3 x 3", "21 x 21"])
def test_product(stopwatch, row, contestant):
    side = int(row.split()[0])
    x, weights = np.ones((255 + side, 255 + side), np.float32), np.ones((side, side), np.float32)
    out = np.zeros((256, 256), np.float32)
    run = (with_product if contestant == "product" else with_loops).bind(x, weights, out, ndrange=out.shape)
    run()
    np.testing.assert_array_equal(out, side * side)
    stopwatch.repeat(lambda: timeit.timeit(run, number=1), ROUNDS)
