"""Code that cannot run in a kernel is refused briefly, with the cause and the user's line."""

import ctypes
import functools
import math
import random
import textwrap

import numba
import numpy as np
import pytest

import numba_ka as ka
from tests.lowering.harness import compile_kernel

TABLE = [1, 2]
C_FUNCTION = ctypes.CFUNCTYPE(None)(lambda: None)


class Counter:
    def __init__(self):
        self.count = 0

    def __call__(self):
        return self.count


READ = Counter().__call__


@ka.function
def clear(view):
    view[0] = 0


@ka.function
def promises(view: ka.Const):
    clear(view)


@numba.njit
def look_up(k):
    return TABLE[k]


@ka.function
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def refusal(body):
    namespace = {**globals(), "math": math, "functools": functools, "random": random}
    exec(f"def kernel(x, c: ka.Const, r: ka.Const, n):\n    pass\n{textwrap.indent(body, '    ')}", namespace)
    with pytest.raises(ka.CompileError) as caught:
        compile_kernel(namespace["kernel"], np.zeros(3), np.zeros((3, 3)), np.zeros(1, [("a", "i4")]), 1)
    return caught.value


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("c[0, 0] = 1", "`c` is declared ka.Const"),
        ("c.T[1:][0][:] = 1", "`c` is declared ka.Const"),
        ("(x if n else c[0])[0] = 1", "`c` is declared ka.Const"),
        ("row = c[0]; row += 1", "`c` is declared ka.Const"),
        ("r[0].a = 1", "`r` is declared ka.Const"),
        ("ka.atomic.add(c, (0, 0), 1)", "`c` is declared ka.Const"),
        ("promises(x)", "`view` is declared ka.Const"),
        ("look_up(n)", "`TABLE` is a mutable list"),
        ("np.zeros(n)", "known at compile time"),
        ("y = [i for i in range(n)]", "heap"),
        ("y = {1: n}", "heap"),
        ("try: x[0] = 1\nexcept ValueError: pass", "`try`"),
        ("factorial(5)", "recursive"),
        ("for v in (w for w in x): pass", "A generator can go only to sum"),
        ("tuple(v for v in x)", "length must be known at compile time"),
        ("random.random()", "ka.random.uniform"),
        ("random.gauss(0, 1)", "ka.random.uniform"),
        ("np.random.rand()", "ka.random.uniform"),
        ("np.random.default_rng(1)", "ka.random.uniform"),
        ("for _, record in np.ndenumerate(r): record.a = 1", "ka.Const"),
        ("for view in np.nditer(c): view[()] = 1", "ka.Const"),
        ("ka.indices() + 1", r"`\+` is not supported.*are tuples"),
        ("ka.groupsize() // 2", "are tuples"),
        ("x[ka.index]", r"call it: ka.index\(\)"),
        ("x[0][0] = 1", "one index too many"),
        ("for i in n: pass", r"use range\(\)"),
        ("i, j = ka.index()", r"ka.indices\(\) has one for each axis"),
        ("math.sqrt(x)", "Index the array"),
        ("ka.synchronize", r"Write ka.synchronize\(\)"),
        ("ka.synchronise()", "Did you mean `synchronize`"),
        ("ka.algorithms.sum(x)", "runs on the host"),
        ("ka.to_numpy(x)", "runs on the host"),
        ("C_FUNCTION()", "runs on the host"),
        ("Counter()", "tuples and named tuples"),
        ("READ()", "would not see the attribute `count` change"),
        ("f = (lambda: 1) if n else (lambda: 2); f()", "one closure or another"),
        ("x.shape(0)", "Index it"),
        ("a, b, *rest = x.shape", "2 or more names"),
        ("functools.partial(clear, c[0])()", "`c` is declared ka.Const"),
        ("return n", "returns nothing"),
        ("x[n / 2] = 0", "index must be an integer"),
        ("x[0, 0] = 0", "too many indices"),
        ("x[0] = 1j * n", "complex"),
        ("x[0] = missing", "`missing` is not defined"),
        ("x.nothing", "no attribute `nothing`"),
        ("math.nothing(1)", "no attribute `nothing`"),
        ("x[0] << 1", r"not supported.*\(float64, int64\)"),
        ("range(x[0])", "takes integers"),
        ("i, j = ka.indices()", "1 values into 2"),
        ("ka.index(0)", "ka.Global"),
        ("ka.shared(4)", "wrong arguments for ka.shared"),
        ("ka.shared(4.0, np.int32)", "shape"),
        ("ka.private(4, object)", "cannot compute with object"),
        ("ka.atomic.add(x[0], 0, 1)", "array and an index"),
        ("ka.atomic.xor(x, 0, 1)", "needs integers"),
        ("ka.group.sum(x)", "takes a number"),
        ("x[0] = x if n else 1", "may be"),
        ("x[0] = x", "single element"),
        ("print(r)", "one by one"),
        ("print(f'{x[0]:d}')", "does not suit"),
        ("clear(x, 1)", "wrong arguments for clear"),
        ("f = lambda: n; n += 1; f()", "captured"),
        ("global TABLE; TABLE = 1", "outer scope"),
        ("raise ValueError from KeyError", "`from`"),
        ("print(n, file=None)", "wrong arguments"),
        ("ka.group.broadcast((), 0)", "numbers and tuples"),
        ("np.unique(x)", "Numba's implementation"),
        ("import os", "`import`"),
        ("x[0] = n + (1 << 70)", "64 bits"),
        ("print('%d' % n)", "not supported"),
        ("print('{}'.format(n))", "f-string"),
        ("clear(**x)", r"\*\*"),
        ("ka.group.broadcast(n, 1)", "a group has 1 items"),
    ],
)
def test_refusal(body, cause):
    error = refusal(body)
    with pytest.raises(ka.CompileError, match=cause):
        raise error
    assert error.kernel == "kernel" and error.location[0].line == 3 and len(error.message) < 300


def test_refusal_shows_the_calls_that_led_there():
    error = refusal("promises(x)")
    assert [frame.function for frame in error.location] == ["kernel", "promises", "clear"]
    assert "view[0] = 0" in str(error)


def test_a_nested_function_may_declare_const():
    error = refusal("def inner(view: ka.Const):\n    view[0] = 1\ninner(x)")
    assert "`view` is declared ka.Const" in error.message


def test_a_generator_function_is_refused():
    assert "generators" in refusal("yield n").message
