"""The native guard must pick the same code, and pack the same slots, as the general path."""

import collections
import random
import sys
import weakref

import numpy as np
import pytest

import numba_ka as ka
from tests.runtime.support import Recorder

Pair = collections.namedtuple("Pair", "first second")
BLOCK = np.zeros((6, 8), np.float32)
BYTES = np.zeros(64, np.uint8)
ARRAYS = [
    *(BLOCK, BLOCK[:3], BLOCK[3:], BLOCK.T, BLOCK[::2], BLOCK[::-1], BLOCK[:, ::2], BLOCK[:, :1], BLOCK[:0]),
    *(BLOCK[0], BLOCK[1], BLOCK[1, ::-1], BLOCK[0, 0, ...], BLOCK.view(np.int32), BLOCK.view(np.recarray)),
    *(BYTES[1:33].view("f4"), BYTES[2:34].view("f4"), BYTES.view("f4"), BYTES.view([("a", "f4")])),
    *(
        np.ndarray(4, "f4", BYTES, 0, 6),
        np.broadcast_to(BLOCK[0], (2, 8)),
        np.broadcast_to(BLOCK[0], (2**30, 8)),
    ),
]
SCALARS = [
    *(0, 7, -1, 2**31 - 2**16 - 1, 2**31 - 2**16, -(2**63), 2**63, True, False, np.True_),
    *(0.1, -0.0, 1e300, 3.4028235e38, np.inf, np.float64(0.3), np.float32(0.7), np.float16(1), 1 + 2j),
    *(
        np.complex64(3 - 1j),
        np.complex128(2j),
        np.int8(-5),
        np.int8(5),
        np.uint8(255),
        np.int32(-1),
        np.int32(4),
    ),
    *(np.uint32(2**32 - 1), np.uint32(3), np.uint64(2**63), np.int64(9), None, np.float32, abs, min),
]
STATICS = [
    1,
    2,
    True,
    1.0,
    0.0,
    -0.0,
    10**6,
    (1, 2),
    (1, 2.0),
    (1,),
    "a",
    "b",
    np.dtype("f4"),
    np.dtype("f8"),
]
NDRANGES = [
    *(
        1,
        16,
        17,
        256,
        512,
        np.int32(5),
        (16,),
        [16],
        2**31,
        range(4),
        range(1, 17),
        range(-1, 15),
        range(-9, -1),
    ),
    *((16, 16), (3, 7), (3, 8), (range(1, 5), np.int64(32)), (2**16, 2**16), (2**31 - 2**16 - 1,)),
]


def body(a: ka.Const, b: ka.Const, c, value, constant: ka.Static):
    pass


@pytest.mark.parametrize(("uses_groups", "full_groups"), [(True, False), (True, True), (False, False)])
@pytest.mark.filterwarnings("ignore::numba_ka.PerformanceWarning")
def test_agrees_with_the_general_path(uses_groups, full_groups):
    rng = random.Random(uses_groups + full_groups)
    values = [*SCALARS, (1, ARRAYS[0]), (2, ARRAYS[1]), Pair(1, ARRAYS[0]), (1,), ((0.5, 1), 2)]
    choices = [ARRAYS, ARRAYS, ARRAYS, values, STATICS, NDRANGES, [None, 16, (16,), 8, np.int64(8)]]
    kernel = ka.kernel(body, full_groups=full_groups)
    recorder = Recorder(uses_groups)
    picks = [options[0] for options in choices]
    for _ in range(500):
        # One change at a time, so that there is always a shortcut that nearly fits.
        position = rng.randrange(len(choices))
        picks[position] = rng.choice(choices[position])
        *arguments, ndrange, groupsize = picks
        kernel(*arguments, ndrange=ndrange, groupsize=groupsize, backend=recorder)
        kernel.bind(*arguments, ndrange=ndrange, groupsize=groupsize, backend=recorder)()
        launched, bound = recorder.log[-2:]
        assert launched == bound
    assert recorder.general_launches < 470


def test_changing_sizes_and_values_stay_on_the_shortcut(recorder):
    @ka.kernel(full_groups=True)
    def scale(x, factor, offset=0):
        pass

    for n in range(1, 50):
        scale(np.zeros(n), n / 2, offset=n, ndrange=range(n, 9 * n))
    assert (recorder.general_launches, len(recorder.log)) == (1, 49)


def test_an_ndrange_may_be_any_list_or_tuple(recorder):
    kernel = ka.kernel(lambda: None)
    for ndrange in [(16, 32), [32, 32], Pair(48, 32), [64, range(32)]]:
        kernel(ndrange=ndrange)
    assert [units for _, _, units, _ in recorder.log] == [2, 4, 6, 8]
    assert recorder.general_launches == 1


def test_functions_get_a_shortcut_when_they_come_again(recorder):
    kernel = ka.kernel(lambda function, pair: None)
    kept = [lambda v: v + 1 for _ in range(3)]
    for function in kept * 2:
        kernel(function, (function, 0.5), ndrange=1)
    before = recorder.general_launches
    for function in [*(lambda v: v + 1 for _ in range(40)), *kept]:
        kernel(function, (function, 0.5), ndrange=1)
    assert recorder.general_launches - before == 40


def test_a_groupsize_that_changes_in_place_is_seen(recorder):
    kernel, size = ka.kernel(lambda: None), [8]
    kernel(ndrange=64, groupsize=size)
    size[0] = 16
    kernel(ndrange=64, groupsize=size)
    assert recorder.specialization.groupsize == (16,)


def test_arrays_are_kept_alive_by_bind_and_not_by_a_launch(recorder):
    kernel, x = ka.kernel(lambda x: None), np.zeros(4)
    alive, references = weakref.ref(x), sys.getrefcount(x)
    for _ in range(3):
        kernel(x, ndrange=4)
    assert sys.getrefcount(x) == references
    bound = kernel.bind(x, ndrange=4)
    del x
    assert alive() is not None and bound() is None
    del bound
    assert alive() is None
