"""What a launch in @njit code takes, and that it does what the same line does in Python."""

import enum
import math
import sys
import types
from collections import namedtuple
from dataclasses import dataclass

import numba
import numpy as np
import pytest
from numba import literal_unroll
from numba.experimental import jitclass

import numba_ka as ka
from tests.njit.support import add, python_calls, repeat_add

Body = namedtuple("Body", "position mass")
GROUP = (2, 4)


class Mode(enum.Enum):
    HALVE = 1
    DOUBLE = 2


def error_of(function, kind, *args):
    with pytest.raises(kind) as caught:
        function(*args)
    return caught.type, str(caught.value)


def test_a_time_loop(backend):
    @ka.kernel(groupsize=64)
    def centre(x, offset):
        v = x[ka.index()]
        x[ka.index()] = v - ka.group.max(v) + offset

    @numba.njit
    def run(steps):
        x = np.arange(128.0)
        for step in range(steps):
            centre(x, step / 2, ndrange=x.size)
        return x

    assert run(4).tolist() == [k - 61.5 for k in range(64)] * 2


def test_every_kind_of_argument(backend):
    @ka.kernel
    def gather(out, body, numbers, nothing, *rest, scale=3, this=0.5, table=np.arange(4.0)):  # noqa: B008
        a, b, c, d, e, f, g = numbers
        out[0], out[1], out[2], out[3] = a, b, c, d
        out[4], out[5], out[6] = e.real + 2 * e.imag, f.real + 2 * f.imag, g
        out[7] = body.position[1, 2] * body.mass
        out[8] = rest[0] + rest[1][()] + (nothing is None)
        out[9] = scale * this + table[3]

    @numba.njit
    def run(out, position, n, point):
        numbers = (
            np.int8(-n),
            np.uint32(n << 29),
            n > 2,
            np.float32(n / 4),
            n * 1j,
            np.complex64(1 - n * 1j),
            -n,
        )
        gather(out, Body(position, n + 0.5), numbers, None, n, point, ndrange=1, this=n / 8)

    position = np.arange(12.0).reshape(4, 3).T
    for n in (2, 4, 7):
        run(out := np.zeros(10), position, n, np.array(10.0))
        expected = [-n, n << 29, n > 2, n / 4, 2 * n, 1 - 2 * n, -n, 7 * (n + 0.5), n + 11, 3 * n / 8 + 3]
        assert out.tolist() == expected
    if backend == "cpu":
        assert python_calls(run, out, position, 5, np.array(1.0)) == []


def test_a_float64_adapts_as_a_python_float_does():
    x = np.random.default_rng(0).random(64, np.float32)
    repeat_add(out := np.zeros_like(x), x, 0.1, 1)
    assert (out == np.float32(0.1) * x).all()


def test_ranges_tuples_and_group_sizes(backend):
    @ka.kernel
    def mark(out):
        i, j = ka.indices()
        out[i + 2, j] += 10 * ka.groupsize()[0] + ka.groupsize()[1]

    @numba.njit
    def run(out, low, high, width):
        mark(out, ndrange=(range(low, high), width), groupsize=GROUP)
        mark(out, ndrange=(range(1), 3), groupsize=8)

    for low, high, width in [(1, 5, 9), (2, 4, 8), (-2, 3, 9), (4, 1, 9), (1, 5, 0)]:
        run(out := np.zeros((8, 9)), low, high, width)
        expected = np.zeros((8, 9))
        expected[low + 2 : high + 2, :width] = 24
        expected[2, :3] += 18
        assert (out == expected).all()
    if backend == "cpu":
        assert python_calls(run, out, 3, 3, 9) == []


def test_constants(backend):
    @ka.function
    def square(v):
        return v * v

    @ka.kernel
    def fill(out, n: ka.Static, name: ka.Static, weight: ka.Static, mode, dtype, first, second):
        terms = ka.private(n, dtype)
        for k in range(n):
            terms[k] = second(first(k + 0.75))
        scale = 0.5 if mode is Mode.HALVE else 2
        out[0] = terms[n - 1] * weight * (scale if name == "scaled" else 1)

    @numba.njit
    def run(out, weight, mode):
        fill(out, 3, "scaled", weight, mode, np.int32, math.ceil, square, ndrange=1)

    for weight, mode, expected in [(1.0, Mode.HALVE, 4.5), (1.0, Mode.DOUBLE, 18), (2.0, Mode.HALVE, 9)] * 2:
        run(out := np.zeros(1), weight, mode)
        assert out[0] == expected


def test_what_must_be_constant_is_refused_with_its_line():
    @ka.kernel
    def fill(out, n: ka.Static):
        out[0] = n

    def variable_group(out, n):
        fill(out, 1, ndrange=(1, 1), groupsize=(1, n))

    with pytest.raises(
        numba.TypingError, match=r"(?s)'fill'.*groupsize must be a constant.*groupsize=\(1, n\)"
    ):
        numba.njit(variable_group)(np.zeros(1), 2)
    with pytest.raises(numba.TypingError, match="Static argument 'n' must be a constant"):
        numba.njit(lambda out, n: fill(out, n, ndrange=1))(np.zeros(1), 2)
    numba.njit(lambda out, n: fill(out, numba.literally(n), ndrange=1))(out := np.zeros(1), 2)
    assert out[0] == 2


def test_launches_that_need_other_code():
    """Each layout comes three times: new, warm, and after the others."""
    memory = np.zeros(8192 + 1, np.uint8)

    @numba.njit("void(float32[:], float32[:])")
    def run(out, x):
        add(out, x, ndrange=out.size)

    def cases(whole):
        yield whole[:100], whole[100:200]
        yield whole[:1500], whole[:1500]  # the same memory
        yield whole[:200:2], whole[400:300:-1]
        yield whole[:7], whole[100:107]

    for offset in (0, 0, 1, 0):
        whole, model = memory[offset : offset + 8192].view("f4"), np.arange(2048, dtype="f4")
        whole[:] = model
        for (out, x), (expected, same_x) in zip(cases(whole), cases(model), strict=True):
            run(out, x)
            expected += same_x
            assert (whole == model).all()
    assert all(python_calls(run, out, x) == [] for out, x in cases(whole))


def test_kernels_as_arguments_results_and_in_tuples():
    @ka.kernel
    def subtract(out, x):
        out[ka.index()] -= 3 * x[ka.index()]

    @numba.njit
    def run(kernels, last, out, x):
        for kernel in literal_unroll(kernels):
            kernel(out, x, ndrange=4)
        last(out, x, ndrange=2)
        return last

    assert run((add, subtract), add, out := np.zeros(4), np.ones(4)) is add
    assert out.tolist() == [-1, -1, -2, -2]


def test_bound_launches(backend):
    out, other, x = np.zeros(4), np.zeros(4), np.ones(4)
    step = add.bind(out, x, ndrange=4)

    @numba.njit(nogil=True)
    def run(launch):
        for _ in range(3):
            step()
            launch()
        return launch

    launches = add.bind(other, x, 2.0, ndrange=4), add.bind(other, x, ndrange=0), step
    assert all(run(launch) is launch for launch in launches)
    assert (out.tolist(), other.tolist(), len(run.signatures)) == ([12] * 4, [6] * 4, 1)
    if backend == "cpu":
        assert set(python_calls(run, launches[0])) <= {"_numba_type_", "site"}


def test_errors_and_prints_arrive_as_from_python(backend, capsys):
    @ka.kernel(boundscheck=True)
    def look(x, where):
        if where == 0:
            print("first", x[0])
        elif x[where] < 0:
            raise ValueError("negative")

    def plain(x, where):
        look(x, where, ndrange=1)

    compiled, x = numba.njit(plain, nogil=True), np.array([1.5, -1.0])
    for _ in range(2):
        compiled(x, 0)
        assert capsys.readouterr().out == "first 1.5\n"
        for where, kind in ((1, ValueError), (2, ka.BoundsError)):
            assert error_of(compiled, kind, x, where) == error_of(plain, kind, x, where)


@pytest.mark.slow
def test_refused_launches_have_pythons_errors():
    @ka.kernel
    def unsupported(x):
        x[0] = len({1: 2})

    def plain(x, case, n):
        if case == 0:
            add(x, x, ndrange=n)
        elif case == 1:
            add(x, x, ndrange=range(0, 2, n))
        elif case == 2:
            add(x, ndrange=1, scale=2)
        elif case == 3:
            add(x, [1.0], ndrange=1)
        elif case == 4:
            add(x, x)
        elif case == 5:
            add(x, x, ndrange=1, backend="abacus")
        else:
            unsupported(x, ndrange=1)

    compiled, x, frozen = numba.njit(plain), np.zeros(2), np.zeros(2)
    frozen.flags.writeable = False
    compiled(x, 0, 1), compiled(x, 1, 1)
    for args in [*((x, case, -1) for case in range(7)), (frozen, 0, 1)]:
        assert error_of(compiled, ka.KernelError, *args) == error_of(plain, ka.KernelError, *args)


@pytest.mark.slow
def test_an_error_can_be_caught_in_njit():
    @ka.kernel
    def check(x):
        if x[0] < 0:
            raise ValueError("negative")

    inner, bound = numba.njit(lambda x: check(x, ndrange=1)), check.bind(-np.ones(1), ndrange=1)

    # Under Python 3.12, Numba catches nothing in the second of two `try` blocks in a loop.
    @numba.njit
    def failures(x):
        count = 0
        for k in range(x.size):
            try:
                inner(x[k:])
                count += 10
                bound()
            except Exception:
                count += 1
        return count

    assert failures(np.array([-1.0, 1.0, -1.0])) == 13


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="Numba keeps the keywords")
def test_a_launch_whose_keywords_numba_drops_is_refused():
    """It would fail when it runs, and the `except` would hide that."""

    @numba.njit
    def attempt(x):
        try:
            add(x, x, ndrange=1)
        except Exception:
            return False
        return True

    with pytest.raises(numba.TypingError, match="function of its own"):
        attempt(np.ones(1))


def test_globals_are_those_of_the_callers_compile(backend, monkeypatch):
    settings, offset = types.ModuleType("settings"), 1.0
    settings.scale = 10.0

    @ka.function
    def shifted(v):
        return v + offset

    @ka.kernel
    def fill(out):
        out[ka.index()] = shifted(settings.scale * GROUP[0])

    run = numba.njit("void(float64[:])")(lambda out: fill(out, ndrange=out.size))
    offset, settings.scale = 2.0, 100.0
    monkeypatch.setattr(sys.modules[__name__], "GROUP", (3, 4))
    for out in (np.zeros(2), np.zeros(4)[::2]):  # each has to be compiled now
        fill(out, ndrange=2)
        assert out.tolist() == [302, 302]
        run(out)
        assert out.tolist() == [21, 21]
    numba.njit(lambda out: fill(out, ndrange=out.size))(out)
    assert out.tolist() == [302, 302]


def test_a_global_array_of_the_caller_stays_read_only():
    large = np.zeros(200_000)  # Numba refers to it, and makes no copy
    with pytest.raises(ka.LaunchError, match="'out' is read-only"):
        numba.njit(lambda x: add(large, x, ndrange=1))(np.ones(1))
    assert not large.any()


def test_global_arrays_are_those_of_the_callers_compile(backend):
    @dataclass(frozen=True)
    class Tables:
        long: np.ndarray

    weights, tables = np.array([1.0, 2.0])[::-1], Tables(np.arange(1000.0))
    record = np.array([(0.5,)], [("value", "f8")])[0]

    @ka.kernel
    def look(out, k):
        out[ka.index()] = weights[ka.index()] * tables.long[k] + record["value"]

    run = numba.njit("void(float64[:], int64)")(lambda out, k: look(out, k, ndrange=2))
    weights[:], tables.long[:], record["value"] = 0, 0, 7
    for out, k in ((np.zeros(2), 10), (np.zeros(2), 999), (np.zeros(4)[::2], 3)):
        look(out, k, ndrange=2)
        assert out.tolist() == [7, 7]
        run(out, k)
        assert out.tolist() == [2 * k + 0.5, k + 0.5]
    if backend == "cpu":
        assert python_calls(run, out, 5) == []


@pytest.mark.slow
def test_a_jitclass_launches_on_itself_and_a_record(backend):
    @ka.kernel
    def drift(cloud, setting):
        i = ka.index()
        cloud.x[i] += cloud.speeds[int(cloud.is_fast)] * setting.dt
        if i == 0:
            setting.count += 1

    @jitclass
    class Cloud:
        log: numba.types.ListType(numba.int64)  # which a kernel cannot see
        is_fast: bool
        speeds: numba.types.UniTuple(numba.float64, 2)
        x: numba.float64[:]

        def __init__(self):
            self.log, self.is_fast, self.speeds, self.x = (
                numba.typed.List([0]),
                False,
                (1.0, 9.5),
                np.zeros(2),
            )

        def step(self, settings, k):
            drift(self, settings[k], ndrange=self.x.size)

    cloud, settings = Cloud(), np.array([(1.0, 0), (2.0, 0)], np.dtype([("dt", "f8"), ("count", "i8")]))
    cloud.step(settings, 0)
    cloud.x, cloud.is_fast = np.append(cloud.x, 0), True
    calls = python_calls(cloud.step, settings, 1)
    assert (cloud.x.tolist(), settings["count"].tolist()) == ([20, 20, 19], [1, 1])
    assert (calls == []) == (backend == "cpu")


@pytest.mark.slow
def test_a_cfunc_launches():
    @numba.cfunc("void(voidptr, int64)")
    def double(address, n):
        x = numba.carray(address, n, np.float64)
        add(x, x, ndrange=n)

    x = np.ones(3)
    for n in (3, 2):
        double.ctypes(x.ctypes.data, n)
    assert x.tolist() == [4, 4, 2]


def test_each_extent_that_a_small_array_needs_gets_its_code():
    @ka.kernel
    def reverse(x):
        x[ka.index()] = x[ka.index(), ::-1].copy()

    run = numba.njit(lambda x: reverse(x, ndrange=len(x)))
    for width in (2, 3, 2, 3):
        x = np.arange(4.0 * width).reshape(4, width)
        expected = x[:, ::-1].copy()
        run(x)
        assert (x == expected).all()
