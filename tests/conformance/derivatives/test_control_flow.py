"""Derivatives through branches, loops and memory that is overwritten."""

import math

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.testing import check_gradients
from tests.conformance.derivatives.support import dual, elementwise, normal, slopes
from tests.conformance.support import define


def test_a_product_over_a_loop_of_run_time_length(backend):
    @ka.kernel
    def product(x: ka.Const, out):
        total = 1.0
        for k in range(x.size):
            total *= x[k]
        out[0] = total

    x, out = dual(np.array([2.0, 3.0, 0.0, 4.0])), dual(np.full(1, 7.0), 1)
    ka.vjp(product)(x, out, ndrange=1)
    assert (x.derivative.tolist(), out.derivative.tolist(), out.value.tolist()) == ([0, 0, 24, 0], [0], [7])
    ka.vjp(product)(x, dual(out.value, 2), ndrange=1)
    assert x.derivative.tolist() == [0, 0, 72, 0]


def test_what_was_not_chosen_adds_no_nan(backend):
    def guarded(v):
        root, logarithm = math.sqrt(v), math.log(v) * math.inf * (v < 0)
        kept = ka.private(2, np.float64)
        kept[0], kept[1] = 1 / v, v
        first = np.where(v > 0, root, 2 * v) + math.sqrt(max(0.0, v)) + kept[int(v == 0)]
        return first + logarithm if v > 100 else first

    assert slopes(guarded, [-1.0, 0.0, 4.0]).tolist() == [2 - 1, 2 + 1, 0.25 + 0.25 - 1 / 16]


def test_rules_with_constants_in_single_precision(backend):
    def mixed(v):
        return math.exp2(v) + math.log2(v) + math.log10(v) + math.erf(v)

    x = np.float32([0.3, 1.7])
    expected = (
        2**x * math.log(2)
        + 1 / (x * math.log(2))
        + 1 / (x * math.log(10))
        + 2 * np.exp(-x * x) / math.pi**0.5
    )
    np.testing.assert_allclose(slopes(mixed, x), expected, 1e-5)


def test_loops_that_end_in_several_ways(backend):
    @ka.kernel
    def search(x: ka.Const, limits: ka.Const, out):
        i = ka.index()
        v = x[i]
        for row in range(limits[i] % 4):
            for k in range(limits[i]):
                v = math.sin(v + x[k]) * 1.5
                if v > 1.3:
                    break
                if v < -1.4:
                    out[i] = v * row
                    return
            else:
                v *= x[row]
        out[i] = v

    check_gradients(search, normal(40), np.arange(40) % 11, normal(40), ndrange=40)


def test_a_running_maximum_passes_its_derivative_to_the_first_of_equals(backend):
    @ka.kernel
    def largest(x: ka.Const, out):
        i = ka.index()
        best, total = out[i], 0.0
        for k in range(x.shape[1]):
            best = max(best, x[i, k])
            total = 0.0 if x[i, k] < 0 else total + x[i, k]
        out[i] = best + 10 * total

    x, out = dual(np.array([[1.0, 3, -1, 3], [0, -2, 1, 1]])), dual(np.array([0.0, 5]), 1)
    ka.vjp(largest)(x, out, ndrange=2)
    assert (x.derivative.tolist(), out.derivative.tolist()) == ([[0, 1, 0, 10], [0, 0, 10, 10]], [0, 1])


def test_updates_in_place_leave_the_values_as_they_were(backend):
    @ka.kernel
    def smooth(rows, steps):
        i = ka.index()
        for _ in range(steps[i]):
            for k in range(1, rows.shape[1]):
                rows[i, k] = math.tanh(rows[i, k] + rows[i, k - 1])
        steps[i] = 0

    rows, steps = dual(normal(9, 5), 1), np.arange(9)
    rows.value.flags.writeable = steps.flags.writeable = False
    ka.vjp(smooth)(rows, steps, ndrange=9)
    np.testing.assert_array_equal(rows.value, normal(9, 5))
    assert steps.tolist() == list(range(9))
    check_gradients(smooth, rows.value, steps, ndrange=9)


def test_a_grid_stride_loop_of_one_item_may_read_what_it_wrote(backend):
    @ka.kernel
    def running_product(x):
        for i in range(ka.index(), x.size - 1, ka.ndrange()[0]):
            x[i + 1] *= x[i]

    x = ka.Dual(np.array([2.0, 3, 5, 7]), np.array([0.0, 0, 0, 1]))
    ka.vjp(running_product)(x, ndrange=1)
    assert x.derivative.tolist() == [105, 70, 42, 30]


def test_arrays_that_are_chosen_at_run_time(backend):
    @ka.kernel
    def alternate(first, second, constant: ka.Const, rounds):
        i = ka.index()
        source, target = first, second
        for k in range(rounds):
            target[i] = math.sin(source[i]) * (constant if k % 3 else source)[i]
            source, target = target, source

    check_gradients(alternate, dual(normal(6)), dual(normal(7)), normal(8), 5, ndrange=6)


@pytest.mark.not_on("debug", "oclgrind")  # they report it as a race
def test_a_value_that_many_items_store_counts_once(backend):
    @ka.kernel(groupsize=8)
    def symmetric(x: ka.Const, out):
        i, j = ka.indices()
        out[i, j] = out[j, i] = x[i] * x[j]

    x = dual(np.arange(20.0))
    ka.vjp(symmetric)(x, dual(np.zeros((20, 20)), 1), ndrange=(20, 20))
    assert x.derivative.tolist() == [2 * 190] * 20


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scalars_and_a_stencil_over_a_range(backend, dtype):
    @ka.kernel
    def diffuse(u: ka.Const, rate, out):
        i, j = ka.indices()
        out[i, j] += rate * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])

    u, out = (
        dual(normal(19, 37, dtype=dtype)),
        ka.Dual(np.zeros((19, 37), dtype), normal(19, 37, dtype=dtype)),
    )
    rate, weights = ka.Dual(0.5, np.array(1, dtype)), np.pad(out.derivative[1:-1, 1:-1], 1)
    ka.vjp(diffuse)(u, rate, out, ndrange=(range(1, 18), range(1, 36)))
    expected = sum(np.roll(weights, shift, axis) for shift in (-1, 1) for axis in (0, 1)) - 4 * weights
    np.testing.assert_allclose(u.derivative, 0.5 * expected, atol=1e-5)
    np.testing.assert_allclose(rate.derivative, 1 + np.vdot(expected, u.value), 1e-4)
    np.testing.assert_array_equal(out.derivative, normal(19, 37, dtype=dtype))


def test_an_error_in_the_kernel_is_raised_by_both_modes_and_only_jvp_prints(backend, capsys):
    @ka.kernel
    def checked(x):
        i = ka.index()
        print("item", i)
        for _ in range(3):
            assert x[i] < 100, "too large"
            x[i] *= x[i]

    for mode, printed in ((ka.jvp, "item 0\n"), (ka.vjp, "")):
        x = dual(np.array([2.0]), 1)
        mode(checked)(x, ndrange=1)
        assert (x.derivative[0], capsys.readouterr().out) == (8 * 2**7, printed)
        with pytest.raises(AssertionError, match="too large"):
            mode(checked)(dual(np.array([11.0]), 1), ndrange=1)
        capsys.readouterr()


@pytest.mark.only_on("cpu")
def test_many_elifs_in_a_loop(backend):
    arms = "".join(f"    elif v < {k}:\n        v = (v + {k}) * (v * {k} + 1)\n" for k in range(1, 9))
    step = define(f"def step(v):\n    if v < 0:\n        v = -v\n{arms}    return v\n")["step"]

    def repeated(v):
        for _ in range(int(v) % 3 + 1):
            v = step(v) / 64
        return v

    x = dual(np.arange(-0.93, 10, 0.7))
    ka.vjp(elementwise(repeated))(x, dual(np.zeros(16), 1), ndrange=16)
    expected = [(repeated(v + 1e-7) - repeated(v - 1e-7)) / 2e-7 for v in x.value]
    np.testing.assert_allclose(x.derivative, expected, 1e-5)
