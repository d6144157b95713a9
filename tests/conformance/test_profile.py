"""`ka.profile` counts each launch once, however it is made."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

import numba_ka as ka
from numba_ka.runtime import profiling


def make_tick(**options):
    @ka.kernel(**options)
    def tick(x, step: ka.Const):
        if step[0] < 0:
            raise ValueError("backwards")
        x[ka.index()] += step[0]

    return tick


tick = make_tick()


def test_every_way_to_launch(backend):
    kernel, device = make_tick(cache=False), ka.backend(backend)
    x, step = device.zeros(8), device.ones(1)
    with ka.profile() as first:
        bound = kernel.bind(x, step, ndrange=8)
    (row,) = first.rows
    assert (row.kernel, row.backend, row.launches, row.seconds, row.compiles) == ("tick", backend, 0, 0, 1)
    assert row.compile_seconds > 0

    start = time.perf_counter()
    with ka.profile() as second:
        for _ in range(3):  # the general path, and then the fast one
            kernel(x, step, ndrange=8)
            bound()
        kernel(x, step, ndrange=0)
    (row,) = second.rows
    assert (row.launches, row.compiles, row.bytes_copied) == (6, 0, 0)
    assert 0 < row.seconds < time.perf_counter() - start
    bound()
    assert second.rows == [row] and ka.to_numpy(x).tolist() == [7] * 8


def test_host_arrays_njit_and_errors(backend):
    run = numba.njit(lambda x, step: [tick(x, step, ndrange=x.size) for _ in range(3)])
    x, step = np.zeros(100), np.ones(2)
    with ka.profile() as profile:
        run(x, step)
        tick.bind(x, step, ndrange=100)()
        with pytest.raises(ValueError, match="backwards"):
            tick(x, -step, ndrange=100)
        with pytest.raises(ka.LaunchError):
            tick(x, step, ndrange=-1)
    (row,) = profile.rows
    each = 0 if ka.backend(backend).on_host else 2 * x.nbytes + step.nbytes
    assert (row.launches, row.bytes_copied) == (5, 5 * each) and (x == 4).all()


@pytest.mark.not_on("oclgrind")  # which aborts
def test_nested_profiles_hear_all_threads(backend):
    def work(_):
        for _ in range(25):
            tick(np.zeros(8), np.ones(1), ndrange=8, backend=backend)

    with ka.profile() as outer:
        work(0)
        with ka.profile() as inner, ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(4)))
        work(0)
        with pytest.raises(RuntimeError, match="open already"), outer:
            pass
    assert [row.launches for row in (*outer.rows, *inner.rows)] == [150, 100]


@pytest.mark.not_on("python", "oclgrind")
def test_seconds_are_the_devices(backend):
    @ka.kernel
    def spin(x, rounds):
        for _ in range(rounds):
            x[0] = (x[0] * x[0] + 1) % 1_000_003

    device = ka.backend(backend)
    x = device.ones(1, np.int64)
    with ka.profile() as profile:  # it ends before a device does
        spin(x, 300_000, ndrange=1)
    (row,) = profile.rows
    assert row.seconds > 300_000 / 10e9  # no processor takes a round in less than a cycle


@pytest.mark.slow
def test_what_is_built_on_kernels(backend):
    def empty():
        pass

    x = np.ones(64)
    with ka.profile() as profile:
        ka.from_cuda(empty)[1, 1]()
        ka.autotune(make_tick(cache=False), x, np.ones(1), ndrange=64, groupsizes=[16, 32])
    launches = {row.kernel: row.launches for row in profile.rows}
    assert launches["empty"] == 1 and launches["tick"] >= 6
    with ka.profile() as profile:
        assert ka.algorithms.sum(x) == 64
    assert profile.rows and all(row.launches and row.backend == backend for row in profile.rows)


def test_code_from_disk_is_no_compile():
    make_tick()(np.zeros(8), np.ones(1), ndrange=8, backend="cpu")
    with ka.profile() as profile:
        make_tick()(np.zeros(8), np.ones(1), ndrange=8, backend="cpu")
    (row,) = profile.rows
    assert row.compiles == 0 < row.compile_seconds


def test_the_table_and_the_trace(backend, tmp_path, monkeypatch):
    namesake = ka.kernel(lambda x: None)
    namesake.py_func.__name__ = "tick"
    x, step = np.zeros(8), np.ones(1)
    with ka.profile() as profile:
        for _ in range(3):
            tick(x, step, ndrange=8)
        namesake(x, ndrange=1)
    heading, *lines = str(profile).splitlines()
    assert heading.split()[:4] == ["kernel", "back", "end", "launches"]
    assert sorted(line.split()[:3] for line in lines) == [["tick", backend, "1"], ["tick", backend, "3"]]

    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    launches = [event for event in events if event.get("cat") == "launch"]
    assert [(event["ph"], event["name"]) for event in launches] == [("X", "tick")] * 4
    assert sum(event["dur"] for event in launches) == pytest.approx(
        1e6 * sum(r.seconds for r in profile.rows)
    )
    assert {event["tid"] for event in events} == {event["tid"] for event in events if event["ph"] == "M"}

    monkeypatch.setattr(profiling, "MOST_SPANS", 2)
    with ka.profile() as profile:
        for _ in range(3):
            tick(x, step, ndrange=8)
    profile.save(tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["otherData"]["events_left_out"] >= 1
    assert profile.rows[0].launches == 3
