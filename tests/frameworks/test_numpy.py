"""What an operation takes and returns, and what it refuses, on NumPy arrays."""

import collections
import copy
import gc
import pickle
import weakref
from functools import partial

import numpy as np
import pytest

import numba_ka as ka
from numba_ka import reloading
from tests.frameworks.operations import (
    Line,
    binned,
    cube,
    elementwise,
    impure,
    largest,
    mixed,
    plain_wave,
    random,
    wave,
)


def test_outputs_start_as_zeros_and_come_in_the_order_given(backend):
    x, places = np.array([1, 2, 3], np.float32), np.array([0, 6, 2], np.int32)
    total, squares = binned(x, places, 4)
    assert (total.tolist(), squares.tolist()) == ([1, 0, 5, 0], [1, 4, 9])
    assert total.dtype == np.float32


def test_integer_outputs():
    value, place = largest(np.array([[1.0, 5, 2], [7, 0, 1]]))
    assert (place.dtype, place.tolist(), value.tolist()) == (np.int32, [1, 0], [5, 7])


def test_defaults_and_keywords():
    x, weight = random((3, 4), 4)
    np.testing.assert_allclose(wave(x, weight), plain_wave(np, x, weight), rtol=1e-5)
    expected = plain_wave(np, x, weight, 3.0)
    for got in wave(x, weight, 3.0), wave(factor=3.0, weight=weight, x=x), wave(x, weight, np.float32(3)):
        np.testing.assert_allclose(got, expected, rtol=1e-5)


@ka.kernel
def count(out, start, size=3, step=1):
    out[ka.index()] = start + step * ka.index()


@pytest.mark.parametrize(
    "outputs",
    [
        lambda a, n, d: {"out": (n, int)},
        lambda a, n=100, d=100: {"out": (n, int)},
        lambda a, n=100, *_: {"out": (n, int)},
        lambda a, *, size=3, step=1: {"out": (size, int)},
    ],
)
def test_outputs_and_ndrange_see_the_kernels_defaults(outputs):
    operation = ka.op(count, outputs=outputs, ndrange=lambda a, n, d: n)
    assert operation(5).tolist() == [5, 6, 7]
    assert operation(5, step=2).tolist() == [5, 7, 9]
    assert operation(5, step=2, size=2).tolist() == [5, 7]


def test_tuples_dataclasses_functions_and_static_arguments():
    x, a, slope = random(5, 5, 5)
    inputs = x, (a, 4), Line(slope, 0.5), cube
    np.testing.assert_allclose(mixed(*inputs), x**3 * a + 4 + slope / 2, rtol=1e-5)
    np.testing.assert_allclose(mixed(*inputs, mode="plain"), x**3 * a + 4, rtol=1e-5)


def test_any_number_of_inputs_a_range_and_a_group_size():
    @ka.kernel
    def add(out, *terms, scale=1j):
        (i,) = ka.indices()
        out[i] = (terms[0][i] + terms[-1][i]) * scale + ka.group.sum(1)

    operation = ka.op(
        add, outputs=lambda *_: {"out": (4, complex)}, ndrange=lambda *_: range(1, 4), groupsize=2
    )
    assert operation(np.ones(4), np.arange(4.0)).tolist() == [0, 2 + 2j, 2 + 3j, 1 + 4j]


Limits = collections.namedtuple("Limits", "low high")


def test_a_0d_input_is_a_number(backend):
    @elementwise
    @ka.kernel(groupsize=2)
    def clamp(x, out, total, limits, whole: ka.Const, *pair, line, mode: ka.Static = 1):
        i = ka.index()
        for _ in range(pair[0][1]):
            total += x[i]
        v = ka.group.sum(total) if total > limits.low else limits.low
        out[i] = (v if v < line.slope else line.slope) + whole.size + pair[1][()] + mode

    x, number = np.array([0, 1, 2, 9], np.float32), partial(np.array, dtype=np.float32)
    total, pair, line = number(1), ((None, np.array(2)), number(10)), Line(number(20), 0.0)
    assert clamp(x, total, Limits(number(0), 0), number(0), *pair, line=line).tolist() == [16, 16, 32, 32]
    assert total == 1


def test_an_error_beside_a_0d_input_has_only_the_users_lines():
    with pytest.raises(ka.BoundsError) as caught, ka.use("debug"):
        wave(np.ones((2, 2)), np.ones(1), np.array(2.0))
    assert (caught.value.kernel, [frame.function for frame in caught.value.location]) == ("wave", ["wave"])


def test_strided_and_empty_inputs():
    x, weight = random((4, 3), 8)
    np.testing.assert_allclose(wave(x.T, weight[::2]), plain_wave(np, x.T, weight[::2]), rtol=1e-5)
    assert wave(x[:0], weight).shape == (0, 3)


def test_a_write_to_an_input_is_refused_even_after_a_plain_launch():
    x = np.zeros(3)
    impure.kernel(x, x.copy(), ndrange=(3,))
    with pytest.raises(ka.LaunchError, match=r"(?s)writes to 'x', but an operation.*x\[ka.index\(\)\] \+= 1"):
        impure(x)
    assert x.tolist() == [1, 1, 1]


def test_pickling_and_copying():
    operation = ka.op(count, outputs=lambda a: {"out": (3, int)}, ndrange=lambda a: 3)
    assert pickle.loads(pickle.dumps(operation))(1).tolist() == [1, 2, 3]
    assert copy.deepcopy(operation) is operation


@pytest.mark.parametrize(
    ("outputs", "ndrange", "message"),
    [
        ([(3, int)], 3, "must return {parameter"),
        ({}, 3, "must return {parameter"),
        ({"result": (3, int)}, 3, "names 'result', which is not among"),
        ({"out": np.zeros(3)}, 3, "must give a pair"),
        ({"out": (3, 4)}, 3, "4 is no dtype for 'out'"),
        ({"out": (3, None)}, 3, "None is no dtype"),
        ({"out": (3, object)}, 3, "output 'out' holds Python objects"),
        ({"out": ((-1,), int)}, 3, "shape of output 'out' cannot be negative"),
        ({"out": (1.5, int)}, 3, "divide with //"),
        ({"out": (3, int)}, None, "ndrange takes integers"),
        ({"out": (3, int)}, range(0, 3, 2), "must have step 1"),
    ],
)
def test_bad_outputs_and_ndranges(outputs, ndrange, message):
    operation = ka.op(count, outputs=lambda *_: outputs, ndrange=lambda *_: ndrange)
    with pytest.raises(ka.LaunchError, match=message) as caught:
        operation(1)
    assert (caught.value.kernel, caught.value.location[0].filename) == ("count", __file__)


X = np.ones((2, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wave(X), r"takes \(x, weight, factor\), but 'weight' is missing"),
        (lambda: wave(X, X, 1, 2), "got 4 positional"),
        (lambda: wave(X, X, x=X), "got 'x' twice"),
        (lambda: wave(X, X, out=X), "'out' is an output"),
        (lambda: wave(X, X, ndrange=2), "ndrange and groupsize go to ka.op"),
        (lambda: wave(X, [1.0]), "input 'weight' is a list"),
        (lambda: wave([1.0], X), "input '#1' is a list"),
        (lambda: largest(X, X), r"outputs= takes \(x\), but the operation got 2"),
        (lambda: mixed(X, (X, 1), None, None, mode=X), "'mode' is ka.Static, but got an array"),
        (lambda: ka.op(cube, outputs=len, ndrange=len), "takes a @ka.kernel"),
        (lambda: ka.op(count, outputs=len, ndrange=3), "ndrange= takes a function of the inputs"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(ka.LaunchError, match=message):
        call()


def test_a_kernel_that_takes_a_0_d_input_stays_alive_so_that_no_other_gets_its_plan():
    @ka.kernel
    def first(number, out):
        out[0] = number

    with ka.use("python"):
        ka.op(first, outputs=lambda _: {"out": (1, float)}, ndrange=lambda _: 1)(np.array(1.0))
    alive = weakref.ref(first)
    del first
    gc.collect()
    assert alive()


def test_an_operation_and_a_derivative_follow_a_reload():
    @ka.kernel
    def old(x, out):
        out[0] = 2 * x[0]

    @ka.kernel
    def new(x, out):
        out[0] = 3 * x[0]

    operation, forward = elementwise(old), ka.jvp(old)
    for factor in (2, 3):
        x, out = (ka.Dual(np.ones(1), np.ones(1)) for _ in range(2))
        with ka.use("python"):
            forward(x, out, ndrange=1)
            assert operation(x.value) == out.derivative == factor
        reloading._update(old, new)
