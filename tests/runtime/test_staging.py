"""Host arrays on a device."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import numba_ka as ka
from tests.runtime.support import Twin


@ka.kernel
def accumulate(source, target, count):
    for i in range(count):
        target[i] += source[i]


def unaligned(memory):
    return memory.view(np.uint8)[1:81].view(np.int64)


VIEWS = {
    "apart": lambda m: (m[:5], m[5:10]),
    "strided": lambda m: (m[:5], m[6::3]),
    "reversed": lambda m: (m[4::-1], m[:9:-2]),
    "shifted": lambda m: (m[:5], m[1:6]),
    "the same": lambda m: (m[::2], m[::2]),
    "interleaved": lambda m: (m[::2], m[1::2]),
    "overlapping itself": lambda m: (m[:5], as_strided(m[9:], (5,), (0,))),
    "broadcast": lambda m: (np.broadcast_to(m[3], 5), m[5:]),
    "unaligned": lambda m: (m[15:], unaligned(m)),
    "unaligned and shifted": lambda m: (unaligned(m)[:5], unaligned(m)[1:]),
}
DEVICE = Twin()


@pytest.mark.parametrize("case", VIEWS)
def test_memory_ends_as_if_the_kernel_had_run_in_place(case):
    memory, expected = np.arange(1, 21), np.arange(1, 21)
    source, target = VIEWS[case](expected)
    for i in range(5):
        target[i] += source[i]
    accumulate(*VIEWS[case](memory), 5, ndrange=1, backend=DEVICE)
    assert memory.tolist() == expected.tolist()


def test_only_elements_travel_and_only_written_arrays_come_back():
    DEVICE.uploads, DEVICE.downloads = [], []
    matrix = np.ones((5, 1000), np.int64)
    accumulate(np.ones(7, np.int64), matrix[:, 0], 5, ndrange=1, backend=DEVICE)
    assert (sorted(DEVICE.uploads), DEVICE.downloads, matrix.sum()) == ([40, 56], [40], 5005)


def test_empty_arrays_are_not_empty_allocations():
    DEVICE.uploads, DEVICE.downloads = [], []
    accumulate(np.ones(0, np.int64), np.ones(0, np.int64), 0, ndrange=1, backend=DEVICE)
    assert all(DEVICE.uploads) and not DEVICE.downloads


def test_a_bound_launch_copies_each_time():
    source, target = np.ones(2, np.int64), np.zeros(2, np.int64)
    bound = accumulate.bind(source, target, 2, ndrange=1, backend=DEVICE)
    bound()
    source[:] = 10
    bound()
    assert target.tolist() == [11, 11]


def test_writes_before_an_error_come_back():
    @ka.kernel
    def fail(x):
        x[0] = 1
        raise ValueError("late")

    x = np.zeros(1)
    with pytest.raises(ValueError, match="late"):
        fail(x, ndrange=1, backend=DEVICE)
    assert x[0] == 1
