"""Errors of a numba.cuda kernel speak of blocks and threads, with x first."""

import re

import numpy as np
import pytest
from numba import cuda, float64

import numba_ka as ka
from numba_ka.cuda_compat.switch import serving

SHAPE = (2, 3), (4, 2)
CULPRIT = "thread (x=3, y=1) of block (x=1, y=2) (cuda.grid(2) = (7, 5))"
FOREIGN = re.compile(r"\b(items?|groups?|subgroups?|ndrange|full_groups|private|ka\.\w+)\b", re.IGNORECASE)
BOUNDS, RACE, SHARED, LOCAL, BARRIER, RAISE, DIVISION, SHUFFLE = range(8)


@ka.from_cuda
def faulty(out, fault):
    x, y = cuda.grid(2)
    tile, mine = cuda.shared.array(2, float64), cuda.local.array(2, float64)
    if fault == SHUFFLE:
        out[x, y] = cuda.shfl_sync(0xFF, 1.0, 9 * (x == 7 and y == 5))
        return
    out[x, y] = 1
    if x == 7 and y == 5:
        if fault == BOUNDS:
            out[x + 1, y] = 1
        elif fault == RACE:
            out[2, 1] = 2
        elif fault == SHARED:
            out[x, y] = tile[x - 7]
        elif fault == LOCAL:
            out[x, y] = mine[x - 7]
        elif fault == BARRIER:
            cuda.syncthreads()
        elif fault == RAISE:
            raise ValueError("bad")
        elif fault == DIVISION:
            out[x, y] = x // (y - 5)
    cuda.syncthreads()


def error_of(fault, backend, kind):
    with pytest.raises(kind) as caught:
        faulty[SHAPE](np.zeros((8, 6)), fault, backend=backend)
    lines = [str(caught.value), *getattr(caught.value, "__notes__", ())]
    prose = [line for line in "\n".join(lines).splitlines() if not line.startswith("  ")]
    assert not FOREIGN.search(" ".join(prose)), prose
    return caught.value


@pytest.mark.parametrize(
    ("fault", "inspector", "kind"),
    [
        (BOUNDS, "debug", ka.BoundsError),
        (BOUNDS, "python", ka.BoundsError),
        (RACE, "debug", ka.RaceError),
        (SHARED, "debug", ka.UninitializedError),
        (LOCAL, "debug", ka.UninitializedError),
        (SHUFFLE, "debug", ka.UninitializedError),
        (DIVISION, "debug", ka.KernelError),
    ],
)
def test_a_fault_names_its_thread_and_block(fault, inspector, kind):
    error = error_of(fault, inspector, kind)
    assert CULPRIT in str(error)
    assert (error.thread, error.block, error.item) == ((3, 1, 0), (1, 2, 0), (5, 7))


def test_both_sides_of_a_race():
    error = error_of(RACE, "debug", ka.RaceError)
    assert "thread (x=2, y=1) of block (x=0, y=0) (cuda.grid(2) = (2, 1)) writes `out[2, 1]`" in str(error)
    assert "cuda.syncthreads() does not order different blocks" in str(error)
    assert (error.accesses[0].thread, error.accesses[0].block) == ((2, 1, 0), (0, 0, 0))
    with pytest.raises(ka.RaceError) as caught, ka.checking(keep_going=True):
        faulty[SHAPE](np.zeros((8, 6)), RACE)
    assert CULPRIT in str(caught.value)


@pytest.mark.parametrize("backend", ["debug", "python"])
def test_barriers_and_the_kernels_own_errors(backend):
    error = error_of(BARRIER, backend, ka.BarrierError)
    assert "threads of block (x=1, y=2) wait at different barriers" in str(error)
    assert error.block == (1, 2, 0)
    assert (3, 1, 0) in error.threads
    assert str(error_of(RAISE, backend, ValueError)) == f"bad (in kernel 'faulty', {CULPRIT})"


@ka.from_cuda
def copy(source, target):
    i = cuda.grid(1)
    target[i] = source[i]


@ka.from_cuda
def count(total):
    cuda.atomic.add(total, 0, 1)


def test_a_read_of_a_new_device_array():
    with serving("debug"):
        new, out = cuda.device_array(8, np.int8), np.zeros(8, np.int8)
        copy[1, 4](np.full(4, -1, np.int8), new[::2])  # which leaves the bytes as they were
        new[1] = -1
        copy[1, 3](new, out)
        with pytest.raises(
            ka.UninitializedError, match=r"thread 3 of block 0 .* reads `source\[3\]`"
        ) as caught:
            copy[1, 8](new, out)
        assert caught.value.space == "global"
        with pytest.raises(ka.UninitializedError, match="3 accesses"), ka.checking(keep_going=True):
            copy[1, 8](new, out)
        with ka.checking(waive="new-arrays"):
            copy[1, 8](new, out)
        assert out.tolist() == [-1] * 8
        with pytest.raises(ka.UninitializedError, match="atomically updates"):
            count[1, 4](cuda.device_array(1))


def test_a_read_that_comes_before_another_threads_write_is_a_race():
    with serving("debug"):
        new = cuda.device_array(2)
        new[0] = 1
        with pytest.raises(ka.RaceError):
            copy[1, 2](new, new[::-1])
