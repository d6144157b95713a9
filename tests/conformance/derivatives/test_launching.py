"""The arguments of a derivative, and its tape."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.derivatives import batches
from tests.conformance.derivatives.support import dual, normal


@ka.kernel
def scale(x: ka.Const, y: ka.Const, out):
    i, j = ka.indices()
    out[i, j] *= x[i, j] * y[i, j]


@pytest.mark.parametrize("on_device", [False, True])
def test_a_value_and_its_derivative_may_have_different_strides(backend, on_device):
    move = ka.backend(backend).asarray if on_device else np.asarray
    x, y, before = np.broadcast_to(normal(4), (3, 4)), normal(4, 3).T, normal(3, 4)
    for mode in (ka.vjp, ka.jvp):
        of_x, of_y = move(np.ones((3, 4), order="F")), np.ones((6, 4))[::-2]
        out = ka.Dual(move(before.copy(order="F")), move(np.ones((3, 4))))
        mode(scale)(ka.Dual(x, of_x), ka.Dual(y, of_y), out, ndrange=(3, 4))
        found = map(ka.to_numpy, (of_x, of_y, out.derivative, out.value))
        expected = (1, 1, x * y + before * (x + y), before * x * y)
        if mode is ka.vjp:
            expected = (1 + y * before, 1 + x * before, x * y, before)
        for pair in zip(found, expected, strict=True):
            np.testing.assert_allclose(*pair)


def test_the_derivative_of_an_array_that_is_copied_follows_its_layout(backend):
    @ka.kernel
    def square_twice(x):
        i, j = ka.indices()
        for _ in range(x.shape[0] - 1):
            x[i, j] *= x[i, j]

    x = ka.Dual(normal(4, 3).T, np.ones((4, 3)).T)
    ka.vjp(square_twice)(x, ndrange=(3, 4))
    np.testing.assert_allclose(x.derivative, 4 * normal(4, 3).T ** 3)


def test_one_dual_may_be_read_as_two_arguments_and_columns_may_interleave(backend):
    x, table = dual(normal(3, 4)), dual(np.ones((3, 4, 2)), 1)
    ka.vjp(scale)(x, x, dual(np.ones((3, 4)), 1), ndrange=(3, 4))
    np.testing.assert_allclose(x.derivative, 2 * x.value)
    strided = ka.Dual(x.value, np.zeros((3, 8))[:, ::2])
    ka.vjp(scale)(strided, strided, dual(np.ones((3, 4)), 1), ndrange=(3, 4))
    np.testing.assert_allclose(strided.derivative, 2 * x.value)
    first, second = (ka.Dual(table.value[..., n], table.derivative[..., n]) for n in (0, 1))
    ka.vjp(scale)(first, x.value, second, ndrange=(3, 4))
    np.testing.assert_allclose(table.derivative, np.stack([1 + x.value, x.value], -1))


@ka.kernel
def multiply_up(x, state):
    for _ in range(state["rounds"]):
        state["factor"] += 1
        x[()] *= state["factor"] * x[()]


def states():
    return np.array([(2, 1.0)], [("rounds", np.int64), ("factor", np.float64)])


def test_a_0_d_array_and_a_record_can_be_copied_and_a_dual_may_be_a_subclass(backend):
    class Named(ka.Dual):
        pass

    x, state = Named(np.array(2.0), np.ones(())), states()[0]
    ka.vjp(multiply_up)(x, state, ndrange=1)
    assert (x.derivative, x.value, state["factor"]) == (48 * 2**3, 2, 1)


@pytest.mark.only_on("cpu")
def test_a_bound_launch_keeps_its_back_end_and_watches_the_arrays_that_it_copies(backend):
    class Moving:
        def __init__(self, array):
            self.array = array

        __array_interface__ = property(lambda self: self.array.__array_interface__)

    x = ka.Dual(Moving(first := np.array(2.0)), np.ones(()))
    launch = ka.vjp(multiply_up).bind(x, states()[0], ndrange=1)
    x.value.array = np.array(first / 2)
    with ka.use("python"):
        launch()
    assert x.derivative == 48
    x.value.array = np.ones(3)
    with pytest.raises(ka.LaunchError, match=r"'x' has been deleted, or has changed its shape"):
        launch()


FACTOR = np.array([2.0])


def test_duals_in_tuples_objects_and_keywords_and_a_bound_launch(backend):
    @dataclass(frozen=True)
    class Spring:
        stiffness: Any

        @ka.kernel
        def pull(self, state, *, rounds):
            for _ in range(rounds):
                state[1][0] = self.stiffness * state[0] * FACTOR[0] * state[1][0]

        pull_back = ka.vjp(pull)

    spring, x = Spring(dual(3.0)), dual(np.array([5.0]), 1)
    launch = spring.pull_back.bind((0.5, x), rounds=2, ndrange=1)
    assert spring.pull_back == ka.vjp(spring.pull)
    FACTOR[0] = 100
    try:
        launch()
        assert (spring.stiffness.derivative, x.derivative[0], x.value[0]) == (30, 9, 5)
        x.value[0] = 1
        launch()
        assert (spring.stiffness.derivative, x.derivative[0]) == (30 + 9 * 6, 81)
    finally:
        FACTOR[0] = 2


@ka.kernel(groupsize=(2, 4))
def iterate(x, rounds: ka.Const, shift: ka.Const):
    i, j = ka.indices()
    for _ in range(rounds[i, j]):
        x[i, j] = x[i, j] + 0.01 * math.sin(x[i, j]) + shift[0]


@pytest.mark.parametrize("tape_bytes", [2**20, 3000])
def test_the_tape_grows_where_it_must_and_no_group_counts_twice(backend, monkeypatch, tape_bytes):
    monkeypatch.setattr(batches, "TAPE_BYTES", tape_bytes)
    rounds = np.arange(5 * 14).reshape(5, 14) % 7
    rounds[1, 2], rounds[4, 13] = 40 + tape_bytes % 7, 300
    value, of_x, of_shift = normal(5, 14), np.ones((5, 14)), np.zeros((5, 14))
    for k in range(rounds.max()):
        slope = 1 + 0.01 * np.cos(value) * (k < rounds)
        value, of_x, of_shift = value + 0.01 * np.sin(value), of_x * slope, of_shift * slope + (k < rounds)
    for _ in range(2):
        x, shift = dual(normal(5, 14), 1), dual(np.zeros(1))
        ka.vjp(iterate)(x, rounds, shift, ndrange=(5, 14))
        np.testing.assert_allclose(x.derivative, of_x)
        np.testing.assert_allclose(shift.derivative, of_shift.sum())


def test_a_tape_that_was_long_enough_for_earlier_launches(backend):
    @ka.kernel(groupsize=4)
    def powers(x: ka.Const, exponents: ka.Const, out):
        i = ka.index()
        power = 1.0
        for _ in range(exponents[i]):
            power *= x[i]
        out[i] = power

    move = ka.backend(backend).asarray
    for count, last in ((9, 3), (9, 3), (9, 50), (30, 2), (9, 3)):
        exponents = np.array([2] * (count - 1) + [last])
        x, out = (ka.Dual(move(np.full(count, 2.0)), move(np.ones(count))) for _ in range(2))
        ka.vjp(powers)(x, move(exponents), out, ndrange=count)
        np.testing.assert_array_equal(ka.to_numpy(x.derivative), 1 + exponents * 2.0 ** (exponents - 1))


def test_a_group_whose_tape_would_pass_the_limit_is_refused(backend, monkeypatch):
    monkeypatch.setattr(batches, "MOST_GROUP_BYTES", 50_000)
    with pytest.raises(ka.LaunchError, match=r"must remember at least 64,000 bytes.*smaller groups"):
        ka.vjp(iterate)(dual(normal(2, 4), 1), np.full((2, 4), 1000), dual(np.zeros(1)), ndrange=(2, 4))


def test_inspect_tells_what_the_reverse_sweep_remembers(backend):
    found = ka.vjp(iterate).inspect(dual(normal(5, 14)), np.ones((5, 14), int), np.zeros(1), ndrange=(5, 14))
    assert found.asm and "math[cos]" in found.ir
    assert "on the launch's tape" in found.report and "for _ in range(rounds[i, j])" in found.report
    assert "a copy of x" in found.report


@pytest.mark.only_on("opencl")
def test_copies_and_the_tape_are_in_the_context_of_the_arrays(backend):
    import pyopencl as cl
    from pyopencl.array import to_device

    own = ka.backend(backend).queue
    context = cl.Context([own.device])
    for queue in (cl.CommandQueue(context), own):
        for most in (1, 60):
            value, rounds = normal(2, 4), np.full((2, 4), most)
            x, shift = (
                ka.Dual(to_device(queue, v), to_device(queue, v * 0 + 1)) for v in (value, np.zeros(1))
            )
            ka.vjp(iterate)(x, to_device(queue, rounds), shift, ndrange=(2, 4))
            ka.vjp(iterate)(expected := dual(value, 1), rounds, dual(np.zeros(1)), ndrange=(2, 4))
            np.testing.assert_array_equal(x.derivative.get(), expected.derivative)
