"""`ka.autotune`, with a made-up clock so that the fastest size is known."""

from collections import namedtuple

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.tuning import autotune
from numba_ka.tuning.trial import Trial

Pair = namedtuple("Pair", "source target")


class Clock:
    """Launches run, but take a time that depends only on how far their group size is from `best`."""

    def __init__(self, monkeypatch):
        self.best, self.timed = 128, set()
        bind = Trial.bind

        def bind_with_size(trial, kernel, groupsize):
            launch = bind(trial, kernel, groupsize)
            return lambda: launch() or groupsize

        monkeypatch.setattr(Trial, "bind", bind_with_size)
        monkeypatch.setattr(autotune, "_seconds", self.seconds)
        monkeypatch.setattr(autotune, "_SECONDS", 0)

    def seconds(self, launch, backend):
        size = launch()
        self.timed.add(size)
        return abs(size[-1] - self.best)


@pytest.fixture
def clock(monkeypatch, tmp_path):
    monkeypatch.setenv("KA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(autotune, "_LINES", ((16,), (64,), (128,)))
    monkeypatch.delenv("KA_BACKEND", raising=False)
    return Clock(monkeypatch)


def accumulate(pair, count, scale=1):
    i = ka.index()
    pair.target[i] += scale * pair.source[i]
    assert ka.atomic.add(count, 0, 1) < pair.target.size, "the launch did not start from the given values"


def group_sums(x: ka.Const, out):
    ka.atomic.store(out, ka.index(ka.Group), ka.group.sum(x[ka.index()]))


@pytest.mark.not_on("debug", "python")
@pytest.mark.parametrize("on_device", [False, True])
def test_each_trial_starts_afresh_and_the_arguments_stay(backend, on_device, clock):
    place = ka.backend(backend).asarray if on_device else np.asarray
    x, count = place(np.arange(80.0)), place(np.zeros(1, np.int32))
    pair, kernel = Pair(x[::2], x[1::2]), ka.kernel(accumulate)
    assert ka.autotune(kernel, pair, count=count, scale=2, ndrange=40, groupsizes=[8, [16]]) == [16]
    assert ka.to_numpy(x).tolist() == list(range(80)) and ka.to_numpy(count).tolist() == [0]


def test_the_choice_is_cached_by_kernel_and_shape_also_on_disk(clock):
    def tune(kernel, length):
        clock.timed.clear()
        x = np.zeros(length)
        return ka.autotune(kernel, x, ndrange=10, groupsizes=iter([64, 128, 5000]))

    def fill(x):
        x[ka.index()] = 1

    kernel = ka.kernel(fill)
    assert tune(kernel, 10) == 128 and clock.timed == {(64,), (128,)}
    clock.best = 64
    assert tune(kernel, 10) == tune(ka.kernel(fill), 10) == 128 and not clock.timed
    assert tune(kernel, 20) == 64
    assert tune(ka.kernel(fill, cache=False), 10) == 64


def test_a_default_size_that_changes_the_result_is_left_out(clock):
    @ka.kernel(groupsize=64)
    def total(x: ka.Const, out):
        tile = ka.shared(64, x.dtype)  # too small for 128 items
        tile[ka.index(ka.Local)] = x[ka.index()]
        ka.synchronize()
        if ka.index(ka.Local) == 0:
            ka.atomic.add(out, 0, tile[: ka.groupsize()[0]].sum())

    clock.best = 16
    assert ka.autotune(total, np.ones(256), np.zeros(1), ndrange=256) == (16,)
    assert clock.timed == {(16,), (64,)}
    with pytest.warns(UserWarning, match="pass groupsizes="):
        sums = ka.kernel(group_sums, groupsize=64)
        assert ka.autotune(sums, np.ones(256), np.zeros(4), ndrange=256) == (64,)


@pytest.mark.not_on("debug", "python")
def test_a_given_size_that_overruns_an_array_is_an_error(backend):
    out = ka.backend(backend).zeros(2)
    with pytest.raises(ka.BoundsError, match=r"autotune tried groupsize=\(4,\)"):
        ka.autotune(ka.kernel(group_sums), np.ones(16), out, ndrange=16, groupsizes=[4])
    assert ka.to_numpy(out).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("groupsizes", "complaint"),
    [([], "must list sizes"), (64, "must list sizes"), ([0], "at least 1"), ([2**20], "smaller groupsize")],
)
def test_bad_sizes(groupsizes, complaint):
    with pytest.raises(ka.LaunchError, match=f"(?s){complaint}.*test_autotune"):
        ka.autotune(ka.kernel(group_sums), np.ones(8), np.ones(8), ndrange=8, groupsizes=groupsizes)


def test_an_empty_launch_gives_the_first_size_and_a_plain_function_is_refused():
    empty = np.ones((0, 3))
    assert ka.autotune(ka.kernel(group_sums, groupsize=8), empty, empty, ndrange=empty.shape) == (1, 8)
    with pytest.raises(ka.LaunchError, match="not a function"):
        ka.autotune(group_sums, empty, empty, ndrange=1)
