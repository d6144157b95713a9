import math

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.testing import check_gradients


@ka.function
def cube(v):
    return v**3


@cube.derivative
def _(v):
    return 3 * v**2 if v < 5 else 2.99 * v**2


@ka.kernel
def cubes(x: ka.Const, steps, out):
    i = ka.index()
    out[i] = cube(x[i]) + math.floor(steps[i])


def test_a_right_derivative_passes_in_float32_and_changes_nothing():
    x, out = np.float32([1, 2, 3]), np.float32([math.nan] * 4)
    check_gradients(cubes, x, np.full(3, 0.5), out=out, ndrange=3)
    assert x.tolist() == [1, 2, 3] and np.isnan(out).all()


def test_a_wrong_one_is_named():
    with pytest.raises(AssertionError, match=r"change of `x`, ka.jvp gives `out\[1\]`.* 1 of 3 elements"):
        check_gradients(cubes, np.array([1.0, 6, 3]), np.full(3, 0.5), np.zeros(3), ndrange=3)


def test_a_jump_is_told_from_a_wrong_derivative():
    with pytest.raises(AssertionError, match="by `steps` depend on the step"):
        check_gradients(cubes, np.ones(3), np.ones(3), np.zeros(3), ndrange=3)


def test_results_that_are_all_nan_prove_nothing():
    with pytest.raises(AssertionError, match="none of its results is finite"):
        check_gradients(cubes, np.full(3, math.inf), np.full(3, 0.5), np.zeros(3), ndrange=3)


def test_something_must_take_part():
    with pytest.raises(ValueError, match="needs a float32"):
        check_gradients(cubes, *[np.ones(3, int)] * 3, ndrange=3)
