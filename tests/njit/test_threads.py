"""Launches from @njit code, and the state of the process around them."""

import contextvars
import ctypes
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

import numba_ka as ka
from numba_ka import environment
from tests.cpu.test_interrupts import signalled
from tests.njit.support import add, python_calls, ran_on, repeat_add
from tests.runtime.support import run_script

N = 200_000  # enough to go to the pool


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    """Numba reads the variable too, and once its own threads run it refuses to compile after a change."""
    monkeypatch.setattr("numba_ka.targets.cpu.pool._THREADS_VARIABLE", environment.key("KA_TEST_THREADS"))
    monkeypatch.setenv("KA_TEST_THREADS", "3")


def test_it_follows_the_choice_as_it_is_at_each_launch(monkeypatch):
    launch = repeat_add, np.zeros(4), np.ones(4), 1.0, 2
    assert ran_on(*launch) == ["cpu"]
    with ka.use("debug"):
        assert ran_on(*launch) == ["debug"]
        later = contextvars.copy_context()
        with ka.use("cpu"):
            assert python_calls(*launch) == []
        with ThreadPoolExecutor(1) as other:
            assert other.submit(python_calls, *launch).result() == []
    assert later.run(ran_on, *launch) == ["debug"]
    monkeypatch.setenv("KA_BACKEND", "debug")
    assert ran_on(*launch) == ["debug"]
    with ka.use("cpu"):
        assert python_calls(*launch) == []
    monkeypatch.delenv("KA_BACKEND")
    assert ran_on(*launch) == ["cpu"]
    assert python_calls(*launch) == []
    assert (launch[1] == 18).all()


def test_threads_launch_at_once(backend):
    size = N if backend == "cpu" else 100

    def work(factor):
        out, x = np.zeros(size + factor), np.arange(size + factor) % 100.0
        with ka.use(backend):
            repeat_add(out, x, factor / 2, 20)
        np.testing.assert_array_equal(out, 10 * factor * x)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(1, 5)))


def test_threads_whose_arrays_differ_never_take_each_others_code():
    """They keep replacing the words that need no checks."""

    @numba.njit("void(f8[:], f8[:])", nogil=True)
    def run(out, x):
        for _ in range(100_000):
            add(out, x, ndrange=out.size)

    def work(step):
        whole = np.zeros(64)
        run(whole[::step][: 8 + step], np.ones(8 + step))
        return np.flatnonzero(whole).tolist(), whole.sum()

    with ThreadPoolExecutor(4) as threads:
        for step, found in enumerate(threads.map(work, range(1, 5)), 1):
            assert found == (list(range(0, step * (8 + step), step)), 100_000 * (8 + step))


def test_it_runs_while_another_thread_keeps_the_gil():
    out, x = np.zeros(N), np.ones(N)
    repeat_add(out, x, 0.5, 2)  # this one starts the workers
    thread = threading.Thread(target=repeat_add, args=(out, x, 1.0, 200))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so this thread never gives the GIL up once it has it again
    try:
        thread.start()
        for _ in range(50_000_000):
            if finished := out.item(-1) == 201:
                break
    finally:
        sys.setswitchinterval(interval)
        thread.join()
    assert finished and (out == 201).all()


def test_a_worker_prints_and_raises_while_the_caller_has_the_gil(capsys):
    @ka.kernel
    def check(x):
        if x[ka.index()] == 1:
            print("item", ka.index())
        if x[ka.index()] < 0:
            raise ValueError("negative")

    run, x = numba.njit(lambda x: [check(x, ndrange=x.size) for _ in range(9)]), np.zeros(10 * N)
    x[-5] = 1
    run(x)
    assert capsys.readouterr().out == f"item {10 * N - 5}\n" * 9
    x[-5] = -1
    with pytest.raises(ValueError, match="negative"):
        run(x)


@pytest.mark.parametrize("nogil", [False, True])
def test_ctrl_c_ends_a_long_launch_and_a_long_loop(nogil):
    @ka.kernel
    def spin(flags, forever):
        ka.atomic.store(flags, 0, 1)
        while forever:
            pass

    @numba.njit(nogil=nogil)
    def run(flags, forever, rounds):
        for _ in range(rounds):
            spin(flags, forever, ndrange=1)

    run(flags := np.zeros(1, np.int64), False, 2)
    for forever in (True, False):
        with pytest.raises(KeyboardInterrupt), signalled(flags):
            run(flags, forever, 2**62)


def test_ctrl_c_ends_launches_too_short_to_let_go_of_the_gil():
    trip = ctypes.CFUNCTYPE(None)(("PyErr_SetInterrupt", ctypes.pythonapi))

    @numba.njit
    def run(x):
        for step in range(10**9):
            add(x, x, ndrange=1)
            if step == 10:
                trip()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            run(np.zeros(1))
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.slow
def test_atomics_stay_right_among_threads():
    @ka.kernel
    def count(bins, keys):
        ka.atomic.add(bins, keys[ka.index()], 1)

    @numba.njit(nogil=True)
    def run(common, keys):
        own = np.zeros_like(common)
        for _ in range(20):
            count(common, keys, ndrange=keys.size)
            count(own, keys, ndrange=keys.size)
        return own

    common, keys = np.zeros(8, np.int64), np.arange(N) % 8
    with ThreadPoolExecutor(3) as threads:
        assert all((own == 20 * N // 8).all() for own in threads.map(run, [common] * 3, [keys] * 3))
    assert (common == 60 * N // 8).all()


@pytest.mark.slow
def test_parallel_callers(tmp_path):
    script = """
        import contextlib, io, os, warnings
        os.environ["NUMBA_NUM_THREADS"] = "4"
        import numba, numpy as np, numba_ka as ka
        from numba_ka.targets.cpu.pool import pool

        @ka.kernel
        def add(row, value):
            if value < 0:
                raise ValueError("negative")
            ka.atomic.add(row, ka.index(), value)

        @numba.njit
        def alone(x):
            for _ in range(3):
                add(x, 1.0, ndrange=x.size)

        @numba.njit(parallel=True)
        def run(kernel, bound, x, common, values):
            x[:] = 1
            kernel(x[0], 1.0, ndrange=x.shape[1])
            x[:] = 2 * x
            for i in numba.prange(len(x)):
                kernel(x[i], values[i], ndrange=x.shape[1])
                add(common, 1.0, ndrange=1)
                bound()
            return x.sum()

        large = np.zeros(10**6)
        alone(large[:4]), alone(large[:4])
        numba.set_num_threads(2)
        alone(large)
        assert pool().record.seated == 2
        numba.set_num_threads(4)
        alone(large)
        assert pool().record.seated == 4

        x, common, values = np.zeros((40, 3)), np.zeros(2), np.arange(40.0)
        args = add, add.bind(common[1:], 2.0, ndrange=1), x, common, values
        assert run(*args) == 3 * (2 * 40 + 2 + values.sum()) and common.tolist() == [40, 80]

        with warnings.catch_warnings(record=True) as caught, ka.use("debug"):
            run(*args)
        assert "do not see ka.use" in str(caught[0].message)

        values[-1] = -1
        with contextlib.redirect_stderr(io.StringIO()) as text:
            run(*args)
        print("ValueError: " in text.getvalue() and "negative" in text.getvalue())
    """
    assert run_script(tmp_path / "parallel.py", script) == "True\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_launches():
    out, x = np.zeros(N), np.ones(N)
    repeat_add(out, x, 1.0, 3)
    if (child := os.fork()) == 0:
        try:
            repeat_add(out, x, 1.0, 3)
        finally:
            os._exit(int((out != 6).any()))
    assert os.waitpid(child, 0)[1] == 0
