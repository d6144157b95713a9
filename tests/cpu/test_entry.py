"""The entry on plain words, called as native code would call it."""

import ctypes
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

import numba_ka as ka
from numba_ka.targets.cpu.native.records import LAUNCHED, MISFIT, RAISED

SIGNATURE = ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p
N = 200_000  # enough to go to the pool


@ka.kernel
def scale(out, x, factor, loud):
    i = ka.index()
    if i == loud:
        print("item", i)
    if x[i] < 0:
        raise ValueError("negative")
    out[i] += factor * x[i]


@pytest.fixture
def entry(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    args = np.zeros(4, "f4"), np.zeros(4, "f4"), 1.0, 0
    state, prepared = scale._prepare(args, {}, 4, None, "cpu", None)
    return scale._versions.find(state, prepared).executable.entry(prepared.launch)


def words_of(out, x, factor=1.0, loud=N, items=None, start=0):
    arrays = [word for array in (out, x) for word in (array.ctypes.data, *array.shape, *array.strides)]
    return np.array(
        [len(out) if items is None else items, start, *arrays, np.float64(factor).view("i8"), loud]
    )


def launch(entry, words):
    failure = (ctypes.c_int64 * 3)()
    status = ctypes.CFUNCTYPE(*SIGNATURE)(entry.function)(entry.address, words.ctypes.data, failure)
    return status, failure


def test_threads_launch_at_once(entry):
    def work(factor):
        out, x = np.zeros(N + factor, "f4"), np.arange(N + factor, dtype="f4") % 100
        assert [launch(entry, words_of(out, x, factor / 2, 2 * N))[0] for _ in range(20)] == [LAUNCHED] * 20
        np.testing.assert_array_equal(out, 10 * factor * x)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(1, 5)))


def test_it_runs_while_another_thread_keeps_the_gil(entry):
    function = ctypes.CFUNCTYPE(*SIGNATURE)(entry.function)

    @numba.njit("void(int64, int64[::1], int64[::1])", nogil=True)
    def repeat(address, words, failure):
        for _ in range(200):
            function(address, words.ctypes, failure.ctypes)

    out, x = np.zeros(N, "f4"), np.ones(N, "f4")
    words = words_of(out, x)
    assert launch(entry, words)[0] == LAUNCHED  # this one starts the workers
    thread = threading.Thread(target=repeat, args=(entry.address, words, np.zeros(3, np.int64)))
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


def test_prints_and_errors_arrive(entry, capsys):
    out, x = np.zeros(N, "f4"), np.ones(N, "f4")
    assert launch(entry, words_of(out, x, loud=N - 5))[0] == LAUNCHED
    assert capsys.readouterr().out == f"item {N - 5}\n"
    x[-1] = -1
    status, failure = launch(entry, words_of(out, x))
    assert status == RAISED
    with pytest.raises(ValueError, match="negative"):
        entry.raise_failure(status, failure)


def test_words_that_need_other_code_run_nothing(entry):
    out, x = np.zeros(8, "f4"), np.ones(16, "f4")
    for words in [
        words_of(out, x[::2]),
        words_of(out, x.view("u1")[1:33].view("f4")),
        words_of(out, out[4:], items=4),
        words_of(out, x, loud=-1),
        words_of(out, x, items=4, start=1),
        *(words_of(out, x, items=items) for items in (0, -1, 2**31, 2**63 - 1)),
    ]:
        assert launch(entry, words)[0] == MISFIT
    assert not out.any()
