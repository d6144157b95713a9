"""Control flow, constants, helpers and printing, compared with what plain Python prints."""

import contextlib
import enum
import gc
import inspect
import io
import math
import pickle
import re
import textwrap
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.specialization import Traits
from tests.lowering.harness import compile_kernel, run

SCALE = 2
LARGEST = 2**63 - 1


class Point(NamedTuple):
    x: float
    y: float = 1.5


class Mode(enum.IntEnum):
    SLOW = 1
    FAST = 2


def assert_prints_like_python(kernel, *args):
    with contextlib.redirect_stdout(io.StringIO()) as expected:
        kernel(*args)
    assert run(kernel, *args) == expected.getvalue() != ""


@pytest.mark.parametrize(
    "bounds",
    [(0, 7, 3), (7, 0, -2), (3, 3, 1), (5, 0, 2), (LARGEST - 5, LARGEST, 4), (4 - LARGEST, -LARGEST - 1, -3)],
)
def test_ranges(bounds):
    def kernel(start, stop, step, fixed: ka.Static):
        numbers = range(start, stop, step)
        print(len(numbers), start in numbers, stop in numbers)
        for i in numbers:
            print(i)
        for i in range(start, stop, fixed):
            print(i)
        for k, i in enumerate(reversed(numbers), 5):
            print(k, i)

    assert_prints_like_python(kernel, *bounds, bounds[2])


def test_loops_and_merges():
    def kernel(n):
        a, b, previous = 0, 1, None
        while a < n:
            a, b = b, a + b
            if previous is not None and a % 2:
                print(previous + 1, "odd" if a % 3 else "thrice")
                continue
            previous = a
        for i in range(n):
            if i:
                print(last)  # noqa: F821
            last = i * 0.5  # noqa: F841
            if i == 3:
                break
        else:
            print("never")
        print(previous, previous == 8, 1 < n <= 20, n and a, not previous)

    assert_prints_like_python(kernel, 20)


def test_tuples():
    def kernel(p, k):
        weights = 0.25, 0.5, 1.0
        q = Point(x=p.y)
        print(q, p[::-1], weights[k], weights[-k], (k,) * 2 + (), k in (1, 2), (1, k) < (1, 3), p != q)
        print(k in {1, 2}, k in {0, k + 1}, isinstance(k, int | float), math.comb(4, 2))
        print(sum(weights, k), max(k, 5, 3), min((k, 2), (1, 9)), any((0, k)), math.prod((k, 3)))
        for dx, (dy, dz) in zip((1, 2), ((3, 4), (5, k)), strict=True):
            print(dx + dy * dz, k not in (dx, dy))

    assert_prints_like_python(kernel, Point(2.0, 3.0), 1)


def test_helpers_lambdas_and_closures():
    @ka.function
    def combine(f, first, *rest, scale=SCALE):
        for value in rest:
            first = f(first, value)
        return first * scale

    def find(n):
        for i in range(n):
            if i * i > n:
                return i, 0.5

    def kernel(n, g):
        offset = n + 1

        def shift(v, by=n):
            return v + by + offset

        print(
            combine(lambda a, b: a * b + offset, n, 2, scale=4),
            combine(g, *(n, 9)),
            shift(1),
            shift(by=1, v=2),
        )
        print(find(n), find(1))

    assert_prints_like_python(kernel, 7, max)


def test_assignments_inside_expressions():
    def kernel(a, b):
        for _ in range(2):
            c = d = a * 2
            a, b, c = b, c, a
            e = a + (a := b + 1) + a
            print(a, b, c, d, e, (f := e + 1) * f, ("low", "high")[e > 9], (*(a, b), c), "a,b".upper() * 2)

    assert_prints_like_python(kernel, 1, 2)


def test_print_formats():
    def kernel(x, z, n):
        print(x, z, n > 0, -n, None, "100%", (n > 0, "a"), sep="|", end=".\n")
        print(f"{n:>5} {x:.3f} {n!r} {n=} {2.5:e}" + str(n))
        print()

    assert_prints_like_python(kernel, np.float32(0.1), 1 - 2j, 12)


def test_dead_branches_are_not_compiled():
    def pick(x, mode):
        if x.ndim == 2 and x.dtype == np.float32:
            return x[0, 0]
        return x[0] if mode == Mode.FAST else [0]

    def kernel(x, bias, sizes: ka.Static):
        if bias is not None:
            x[0] += bias[0]
        if len(sizes) > 2 or sizes[0] * SCALE != 8 or np.issubdtype(x.dtype, np.integer):
            x[0] = sizes[5]
        if isinstance(x[0], np.floating) and ka.groupsize()[0] < 2:
            x[1] = pick(x, Mode.FAST) + np.finfo(x.dtype).eps
        else:
            x[1] = undefined  # noqa: F821

    x = np.ones(2)
    run(kernel, x, None, (4, 1))
    assert x.tolist() == [1, 1 + 2**-52]


def test_each_translation_reads_current_globals(monkeypatch):
    @ka.function
    def scaled(v):
        return v * SCALE

    def kernel():
        print(scaled(3))

    assert run(kernel) == "6\n"
    monkeypatch.setitem(globals(), "SCALE", 0.5)
    assert run(kernel) == "1.5\n"


def test_translation_keeps_nothing_alive():
    def helper(v):
        return v

    def kernel(x, f):
        x[0] = ka.group.reduce(f(x[0]), max)

    compile_kernel(kernel, np.zeros(1), helper)
    references = [weakref.ref(kernel), weakref.ref(helper)]
    del kernel, helper
    gc.collect()
    assert [reference() for reference in references] == [None, None]


class Overheated(Exception):
    def __init__(self, degrees, *, limit):
        super().__init__(degrees, limit)


@pytest.mark.parametrize("rewritten_by_pytest", [False, True])
def test_errors_carry_their_arguments_and_the_item(rewritten_by_pytest):
    def kernel(n):
        assert (0 < abs(n) < 9 and not n.imag) or n in (10, 11)
        assert n != 1, f"n is {n}"
        if n == 2:
            raise KeyError
        raise Overheated(n * 0.5, limit=1)

    kernel = kernel if rewritten_by_pytest else _without_rewritten_asserts(kernel)
    for n, error, text in [(0, AssertionError, ""), (1, AssertionError, "n is 1"), (2, KeyError, "")]:
        with pytest.raises(error, match=f"{text}.*item 0"):
            run(kernel, n)
    with pytest.raises(Overheated, match="item 0") as caught:
        run(kernel, 5)
    assert caught.value.args == (2.5, 1)
    sites = compile_kernel(kernel, 0).sites
    assert {site.id: site for site in pickle.loads(pickle.dumps(sites)).values()} == sites


def _without_rewritten_asserts(function):
    namespace = dict(globals())
    exec(textwrap.dedent(inspect.getsource(function)), namespace)
    return namespace[function.__name__]


def _barrier_positions(text):
    labels = re.findall(r'call void @"ka.barrier"\(\), !dbg (!\d+)', text)
    return [re.search(rf"^{label} = !DILocation\((.*)\)", text, re.M)[1] for label in labels]


def test_calls_on_one_line_have_distinct_positions():
    def kernel():
        ka.synchronize(), ka.synchronize()

    assert len(set(_barrier_positions(compile_kernel(kernel).llvm))) == 2


def test_a_while_condition_has_one_position():
    def kernel(n):
        while ka.synchronize() or n > 0:
            n -= 1

    assert len(set(_barrier_positions(compile_kernel(kernel, 3).llvm))) == 1


@pytest.mark.parametrize("native", [False, True])
def test_native_reductions_are_used_only_where_offered(native):
    def kernel(x):
        x[0] = ka.group.sum(x[0]) + ka.group.any(x[0]) + ka.group.min(ka.index())

    text = compile_kernel(
        kernel, np.zeros(1, "f4"), groupsize=(8,), traits=Traits(native_reductions=native)
    ).llvm
    names = set(re.findall(r"ka\.group_reduce\.([\w.]+)", text))
    assert names == ({"fadd.float", "or.i32", "smin.i64"} if native else set())
    assert ("ka.barrier" in text) != native


@pytest.mark.parametrize("serial", [False, True])
def test_collectives_on_tuples_with_one_running_item(serial):
    def kernel(v):
        pair = ka.group.scan((True, v), lambda a, b: (a[0] and b[0], a[1] * b[1]))
        print(pair, ka.group.max((v, 3)), ka.group.broadcast(v * 1j, 0), ka.group.sum(v > 0), ka.group.all(v))

    text = run(kernel, 2.5, groupsize=(3,), traits=Traits(serial_collectives=serial))
    assert text == "(True, 2.5) (2.5, 3) 2.5j 1 True\n"
