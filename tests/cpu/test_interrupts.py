"""Ctrl-C ends an item that would never end by itself."""

import _thread
import os
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.native import jit

pytestmark = pytest.mark.only_on("cpu", "debug")

WHILE, COUNTED, NESTED, LOCK, BARRIER, UNEVEN_BARRIER, EMPTY, NONE = range(8)


@ka.kernel(groupsize=8)
def endless(x, flags, kind, first, rounds):
    """Groups from `first` on set `flags[0]`, and then loop."""
    i = ka.index()
    if ka.index(ka.Group) < first or kind == NONE:
        x[i] += 1
        return
    ka.atomic.store(flags, 0, 1)
    v = x[i]
    if kind == WHILE:
        while v != 0.5:
            v = v * v + 1
    elif kind == COUNTED:
        for _ in range(2**62):
            v = v * v + 1
    elif kind == NESTED:
        for _ in range(rounds):
            for _ in range(rounds):
                v = v * v + 1
    elif kind == LOCK:
        while ka.atomic.cas(flags, 0, 0, 1):
            pass
    elif kind == BARRIER:
        while rounds:
            v = ka.group.sum(v)
    elif kind == UNEVEN_BARRIER:
        while v != 0.5:
            v = v * v + 1
            ka.synchronize()
    else:
        while True:
            pass
    x[i] = v


@ka.kernel
def wait_for_flag(counts, flags):
    counts[ka.index()] += 1
    ka.atomic.store(flags, 0, 1)
    while not ka.atomic.load(flags, 1):
        pass
    counts[ka.index()] += 1


@ka.kernel(groupsize=8)
def reduce_forever(x, flags):
    ka.atomic.store(flags, 0, 1)
    total = 0.0
    while total != 0.5:
        total = ka.group.sum(x[ka.index()])


@contextmanager
def signalled(flags, handler=signal.default_int_handler):
    """Sends SIGINT once the kernel has set `flags[0]`. Aborts if the launch would hang the tests."""
    done = threading.Event()

    def send():
        while not flags[0]:
            if done.wait(0.005):
                return
        _thread.interrupt_main()
        if not done.wait(60):
            os.abort()

    flags[:] = 0
    previous, sender = signal.signal(signal.SIGINT, handler), threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        done.set()
        sender.join()
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("kind", range(NONE))
def test_every_kind_of_loop_ends(backend, monkeypatch, kind):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    x, flags = np.zeros(24), np.zeros(2, np.int64)
    for groups, first in ((1, 0), (3, 0), (3, 2)):  # alone, on all threads, and most likely on a worker
        with pytest.raises(KeyboardInterrupt), signalled(flags):
            endless(x, flags, kind, first, 2**31 - 2**20, ndrange=8 * groups)
        x[:] = 0
        endless(x, flags, NONE, first, 1, ndrange=24)
        assert (x == 1).all()


def test_a_bound_launch_ends_each_time(backend):
    flags = np.zeros(2, np.int64)
    launch = reduce_forever.bind(np.zeros(8), flags, ndrange=8)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt), signalled(flags):
            launch()


@pytest.mark.parametrize("items", [1, 1000])
def test_a_handler_that_returns_lets_the_launch_go_on(backend, items):
    counts, flags = np.zeros(items, np.int64), np.zeros(2, np.int64)
    with signalled(flags, lambda *_: flags.fill(1)):
        wait_for_flag(counts, flags, ndrange=items)
    assert (counts == 2).all()


def test_an_error_ends_the_items_that_wait_for_its_item(backend):
    @ka.kernel
    def abandon(x):
        if ka.index() == 0:
            raise KeyError("gave up")
        while x[ka.index()] != 0.5:
            x[ka.index()] += 1

    with pytest.raises(KeyError, match="gave up"):
        abandon(np.zeros(8), ndrange=8)


def test_short_loops_and_walks_through_arrays_do_not_poll():
    @ka.kernel
    def row_sums(starts: ka.Const, x: ka.Const, out):
        total = 0.0
        for k in range(starts[ka.index()], starts[ka.index() + 1]):
            total += x[k]
        for _ in range(1000):
            total = total * total + 1
        out[ka.index()] = total

    @ka.kernel
    def windows(starts: ka.Const, x: ka.Const, out):
        start, total = starts[ka.index()], 0.0
        for k in range(starts[ka.index() + 1]):
            total += x[start + k]
        out[ka.index()] = total

    def polls(kernel, *args):
        return "ka_poll" in kernel.inspect(*args, ndrange=4, backend="cpu").llvm

    assert not polls(row_sums, np.arange(5), np.ones(4), np.ones(4))
    assert not polls(windows, np.arange(5), np.ones(8), np.ones(4))
    assert polls(wait_for_flag, np.arange(4), np.arange(2))


def test_a_poll_leaves_every_lane_alone(processor):
    @ka.kernel(cache=False)
    def generate(x, rounds):
        a = x[ka.index()]
        for _ in range(rounds):
            a = a * 1664525 + 1
        x[ka.index()] = a

    rounds, x = 3_000_000, np.arange(70, dtype=np.uint32)
    power = pow(1664525, rounds, 2**32 * 1664524)
    expected = [(seed * power + (power - 1) // 1664524) % 2**32 for seed in range(70)]
    generate(x, rounds, ndrange=70, backend="cpu")
    assert x.tolist() == expected


def test_polls_compile_for_arm(monkeypatch):
    ka.backend("cpu")
    monkeypatch.setattr(jit, "host", lambda: jit.Processor("aarch64-unknown-linux-gnu", "generic", ""))
    assert "ka_poll" in wait_for_flag.inspect(np.arange(4), np.arange(2), ndrange=4, backend="cpu").asm


@ka.kernel(groupsize=1)
def multiply_for_hours(a: ka.Const, out, flags):
    ka.atomic.store(flags, 0, 1)
    ka.group.matmul(a, a.T, out)


@pytest.mark.only_on("cpu")
def test_a_long_matrix_product_ends(backend):
    a, flags = np.broadcast_to(np.float32(1), (200, 2**30)), np.zeros(2, np.int64)
    with pytest.raises(KeyboardInterrupt), signalled(flags):
        multiply_for_hours(a, np.zeros((200, 200), np.float32), flags, ndrange=1)
