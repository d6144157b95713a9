"""Parameters, helpers and the globals that a kernel reads."""

import collections
import types

import numba
import numpy as np
import pytest

import numba_ka as ka

from .support import define, kernel_from

Box = collections.namedtuple("Box", "values scale")


def test_default_keyword_none_and_tuple_arguments(backend):
    @ka.kernel
    def combine(out, box, nested, extra=None, offset=5):
        i = ka.index()
        first, (second, flag) = nested
        out[i] = box.values[i] * box.scale + first[i] + (second if flag else 0) + offset
        if extra is not None:
            out[i] += extra[i]

    x, out = np.arange(9.0), np.zeros(9)
    combine(out, Box(x, 2.0), (x, (10, True)), ndrange=9)
    np.testing.assert_array_equal(out, 3 * x + 15)
    combine(offset=-(2**40), nested=(x, (10, False)), box=Box(x, 0.5), extra=x, out=out, ndrange=9)
    np.testing.assert_array_equal(out, 2.5 * x - 2**40)


def test_static_values_that_compare_equal_are_told_apart(backend):
    @ka.kernel
    def store(out, value: ka.Static):
        out[0] = value
        out[1] = (value + 2**53) - 2**53

    out = np.zeros(2)
    for value in (1, 1.0, 0.0, -0.0, 1):
        store(out, value, ndrange=1)
        assert out.tobytes() == np.array([value, (value + 2**53) - 2**53], float).tobytes()


def test_functions_as_arguments(backend):
    @ka.function
    def shifted(v, by=1):
        return v + by + ka.index()

    @ka.kernel
    def apply(function, x):
        x[ka.index()] = function(x[ka.index()])

    x = np.arange(5)
    apply(shifted, x, ndrange=5)
    apply(numba.njit(lambda v: v * v), x, ndrange=5)
    assert x.tolist() == [1, 9, 25, 49, 81]


def test_postponed_annotations_in_code_without_a_file(backend):
    source = (
        "from __future__ import annotations\n"
        "def fill(x: ka.Const[np.ndarray], shape: ka.Static[tuple], out):\n"
        "    out[ka.index()] = x[0] + ka.private(shape, np.int8).size\n"
        "def spoil(x: ka.Const[np.ndarray]):\n"
        "    x[0] = 1\n"
    )
    namespace, out = {"ka": ka, "np": np}, np.zeros(2)
    exec(source, namespace)
    ka.kernel(namespace["fill"])(np.ones(1), (2, 3), out, ndrange=2)
    assert out.tolist() == [7, 7]
    with pytest.raises(ka.CompileError):
        ka.kernel(namespace["spoil"])(out, ndrange=1)


def test_rebinding_reaches_the_next_launch_but_not_a_bound_one(backend):
    settings = types.ModuleType("settings")
    settings.level = 1
    namespace = define(
        """
        NUMBER, PAIR, DTYPE, INNER = 1, (0, 1), np.int8, 1

        @ka.function
        def read():
            return INNER

        @ka.function
        def other():
            return -INNER

        def build(captured):
            def rebind(value):
                nonlocal captured
                captured = value

            @ka.kernel
            def snapshot(out):
                out[0], out[1], out[2] = NUMBER, PAIR[1], DTYPE(out.size + 251)
                out[3], out[4], out[5] = settings.level, captured, read()

            return snapshot, rebind
        """,
        settings=settings,
    )
    snapshot, rebind = namespace["build"](1)
    out, expected = np.zeros(6), [1] * 6
    bound = snapshot.bind(out, ndrange=1)
    changes = [
        (0, 2.5, lambda: namespace.update(NUMBER=2.5)),
        (1, 3, lambda: namespace.update(PAIR=(0, 3))),
        (2, 257, lambda: namespace.update(DTYPE=np.int32)),
        (3, 4, lambda: setattr(settings, "level", 4)),
        (4, 5, lambda: rebind(5)),
        (5, 6, lambda: namespace.update(INNER=6)),
        (5, -6, lambda: namespace.update(read=namespace["other"])),
    ]
    snapshot(out, ndrange=1)
    for position, value, change in changes:
        change()
        expected[position] = value
        snapshot(out, ndrange=1)
        assert out.tolist() == expected
    bound()
    assert out.tolist() == [1] * 6


@pytest.mark.parametrize("value", [[1, 2], {0: 1}, (np.arange(3), [1])], ids=lambda v: type(v).__name__)
@pytest.mark.parametrize("expression", ["len(WEIGHTS)", "helper()"])
def test_mutable_global_is_refused_with_its_name_and_the_remedy(backend, value, expression):
    names = define("helper = ka.function(lambda: len(WEIGHTS))", WEIGHTS=value)
    with pytest.raises(ka.CompileError, match=r"(?s)WEIGHTS.*argument"):
        kernel_from("out", [f"out[i] = {expression}"], names)(np.zeros(1), ndrange=1)
