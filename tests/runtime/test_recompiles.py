"""`Kernel.compile`, and the warning for a kernel that keeps compiling."""

import gc
import types
import warnings

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.errors import PerformanceWarning
from tests.conformance.support import define
from tests.runtime.support import Counting, Recorder

pytestmark = pytest.mark.filterwarnings("error::numba_ka.errors.PerformanceWarning")

SOURCE = """
    def scale(x, factor: ka.Static = 1):
        x[ka.index()] *= factor * dt * settings.gain

    def apply(x, f):
        x[ka.index()] = f(x[ka.index()])
"""


class FrontEndOnly(Recorder):
    """Makes the reads of a compile, and no code."""

    def build(self, request):
        request.module()
        return super().build(request)


@pytest.fixture
def names():
    settings = types.ModuleType("settings")
    settings.gain = 1
    with ka.use(FrontEndOnly()):
        yield define(SOURCE, dt=1.0, settings=settings)


def test_compile_runs_nothing_and_leaves_a_launch_nothing_to_do(backend, monkeypatch):
    @ka.kernel
    def fill(x, value=3):
        x[ka.index()] = value

    x = np.zeros(4)
    assert fill.compile(x, ndrange=4) is None
    assert not x.any()
    monkeypatch.setattr(ka.backend(backend), "build", None)
    fill(x, value=5, ndrange=4)
    assert x.tolist() == [5] * 4


def test_compile_fills_the_disk_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KA_CACHE_DIR", str(tmp_path))

    def fill(x):
        x[ka.index()] = 7

    x, first, second = np.zeros(4), Counting(), Counting()
    ka.kernel(fill).compile(x, ndrange=4, backend=first)
    ka.kernel(fill)(x, ndrange=4, backend=second)
    assert (first.compiles, second.compiles, x[3]) == (1, 0, 7)


def test_compile_refuses_what_a_launch_would():
    @ka.kernel
    def fill(x):
        x[ka.index()] = missing  # noqa: F821

    with pytest.raises(ka.CompileError, match="missing"):
        fill.compile(np.zeros(4), ndrange=0)
    with pytest.raises(ka.LaunchError, match="ndrange") as caught:
        fill.compile(np.zeros(4))
    assert caught.value.location[0].filename == __file__


@pytest.mark.parametrize(
    ("function", "step", "cause", "remedy"),
    [
        ("scale", "dt = n / 7; k(x, ndrange=4)", "the global `dt`:", "as an argument"),
        ("scale", "dt = n / 7; k.bind(x, ndrange=4)", "the global `dt`:", "as an argument"),
        ("scale", "settings.gain = n; k(x, ndrange=4)", "`settings.gain`:", "as an argument"),
        ("scale", "k(x, n, ndrange=4)", "the constant argument 'factor':", "without ka.Static"),
        ("scale", "k(x, ndrange=4, groupsize=n + 1)", "the group size:", "one group size"),
        ("apply", "k(x, (lambda c: lambda v: v + c)(n), ndrange=4)", "`c`, which <lambda>", "as an argument"),
        ("apply", "k(x, eval(f'lambda v: v + {n}'), ndrange=4)", "the function 'f':", "function once"),
    ],
)
def test_the_warning_comes_once_with_the_cause_and_the_remedy(names, function, step, cause, remedy):
    names.update(k=ka.kernel(names[function]), x=np.zeros(4))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        exec(compile(f"for n in range(18): {step}", "steps.py", "exec"), names)
    (warning,) = caught
    assert (warning.category, warning.filename) == (PerformanceWarning, "steps.py")
    assert f"kernel '{function}' keeps recompiling, because of changes in {cause}" in str(warning.message)
    assert remedy in str(warning.message)


def test_no_warning_for_types_values_that_recur_or_compiling_on_purpose(names):
    scale, apply = ka.kernel(names["scale"]), ka.kernel(names["apply"])
    for dtype in "bBhHiIlLfd":
        scale(np.zeros(4, dtype), ndrange=4)
    for step in range(20):
        names["dt"] = step % 3
        scale(np.zeros(4), ndrange=4)
        apply(np.zeros(4), lambda v: v + 1, ndrange=4)
    for factor in range(10):
        scale.compile(np.zeros(4), factor, ndrange=4)
        scale(np.zeros(4), factor, ndrange=4)
    assert ka.autotune(scale, np.zeros(4), ndrange=4, groupsizes=range(1, 11)) in range(1, 11)


@pytest.mark.parametrize("enabled", [True, False])
def test_a_compile_that_fails_leaves_the_collector_as_it_was(enabled):
    @ka.kernel
    def faulty(x):
        x[0] = x.missing

    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(ka.CompileError):
            faulty(np.zeros(1), ndrange=1, backend="cpu")
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
