"""Long chains compile, and a kernel beyond the limits is refused with its line."""

import inspect
import sys

import numpy as np
import pytest

import numba_ka as ka
from numba_ka import limits

X = np.arange(100.0)


def launch(lines, prelude="", extra=0):
    """`v` after `lines`, which start at line 3."""
    names = {"ka": ka, "np": np}
    exec(compile(prelude, "prelude.py", "exec"), names)
    body = "".join(f"    {line}\n" for line in ["j = ka.index(); v = x[j]", *lines, "out[ka.index()] = v"])
    exec(compile(f"def run(x, out, step, extra):\n{body}", "kernel.py", "exec"), names)
    out = np.zeros_like(X)
    ka.kernel(cache=False)(names["run"])(X, out, 1, extra, ndrange=X.size)
    return out


def helpers(count, body, parameters="v"):
    chain = (f"def h{n}({parameters}): return {body.format(f'h{n - 1}')}\n" for n in range(1, count))
    return f"def h0({parameters}): return v\n" + "".join(chain)


def test_a_clamped_walk(backend):
    out = launch(["for _ in range(64): j = min(j + step, x.size - 1)", "v = x[j]"])
    assert (out == np.minimum(X + 64, 99)).all()


def test_a_clamped_walk_that_is_written_out(backend):
    out = launch([*["j = min(j + step, x.size - 1)"] * 70, "v = x[j]"])
    assert (out == np.minimum(X + 70, 99)).all()


def test_the_deepest_helpers(backend):
    limit = sys.getrecursionlimit()
    assert (launch(["v = h199(v)"], helpers(200, "{}(v) + 1")) == X + 199).all()
    assert sys.getrecursionlimit() == limit


@pytest.mark.only_on("cpu")
def test_a_long_table(backend):
    assert (launch(["v += T[5]"], "T = (0.5,) * 70_000") == X + 0.5).all()


@pytest.mark.only_on("cpu")
def test_calls_that_are_written_out_do_not_count_as_versions(backend, monkeypatch):
    monkeypatch.setattr(limits, "VERSIONS", limits.VERSIONS._replace(most=5))
    prelude = "def add(v, k): return v + k\ndef chain(v):\n" + "".join(
        f" v = add(v, {k})\n" for k in range(10)
    )
    assert (launch(["v = chain(v)"], prelude + " return v") == X + 45).all()


VIEWS = ["y = x", *["y = y[int(v < 0) :]"] * 80, "if v < 50: v = -y[j]"]
BRANCHES = [f"if {' and '.join(f'x[j] != {n}' for n in range(50, 170))}: v = -v"]


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(("lines", "frames"), [(VIEWS, 350), (BRANCHES, 100)], ids=["views", "branches"])
def test_long_chains_do_not_deepen_the_stack(backend, lines, frames):
    launch([])  # the compiler's imports need a deep stack of their own
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + frames)
    try:
        out = launch(lines)
    finally:
        sys.setrecursionlimit(limit)
    assert (out == np.where(X < 50, -X, X)).all()


NESTED = "T = 1.0\nfor _ in range(5000): T = (T,)"
BEYOND = {
    "deep": (["v = h200(v)"], helpers(201, "{}(v)"), "at least 201 deep, but the limit is 200"),
    "doubling": (["v = h39(v)"], helpers(40, "{0}({0}(v))"), "operations, but the limit is 50,000"),
    "versions": (["v = h39(v, 1)"], helpers(40, "{0}({0}(v, 2 * k), 2 * k + 1)", "v, k"), "2,001 times"),
    "generator": (["v = sum(tuple(x[k] for k in range(10**6)))"], "", "copies, but the limit is 4,096"),
    "generators": (["t = tuple(tuple(v * k for k in range(999)) for _ in range(999))"], "", "operations"),
    "repeat": (["v = sum((v,) * 10**12)"], "", "1,000,000,000,000 values"),
    "pairs": (["t = v" + "; t = t, t" * 40], "", "values, with those of the tuples inside it"),
    "nesting": (["t = v" + "; t = (t,)" * 101], "", "101 deep, but the limit is 100"),
    "nested global": (["v = len(T)"], NESTED, "101 deep, but the limit is 100"),
    "doubling global": (["v = len(T)"], "T = 1.0\nfor _ in range(60): T = T, T", "limit is 262,144"),
    "recursion": (["v = f((v,))"], "def f(t): return f(t + (1,))", r"f\(\) is recursive"),
    "doubling recursion": (["v = f((v,))"], "def f(t): return f((t, t))", r"f\(\) is recursive"),
}


@pytest.mark.only_on("cpu")  # no back end has a part in it
@pytest.mark.parametrize("case", BEYOND)
def test_refusals(backend, case):
    lines, prelude, message = BEYOND[case]
    with pytest.raises(ka.CompileError, match=message) as caught:
        launch(lines, prelude)
    assert (caught.value.location[0].filename, caught.value.location[0].line) == ("kernel.py", 3)


def test_a_function_or_an_argument_that_is_too_large(backend):
    with pytest.raises(ka.CompileError, match="bytecode instructions, but the limit is 100,000"):
        launch(["v = v * v + v"] * 17_000)
    nested = 1.0
    for _ in range(5000):
        nested = (nested,)
    with pytest.raises(ka.CompileError, match="argument 'extra', tuples are nested"):
        launch([], extra=nested)
