"""Which items run, and where each of them thinks it is."""

import math

import numpy as np
import pytest

import numba_ka as ka

from .support import assert_rows, skip_if_too_large


def record_position(out, visits):
    i = ka.index()
    visits[i] += 1
    out[0, i] = ka.index(ka.Local)
    out[1, i] = ka.index(ka.Group)
    for axis in range(len(ka.indices())):
        row = 2 + 6 * axis
        out[row, i] = ka.indices()[axis]
        out[row + 1, i] = ka.indices(ka.Local)[axis]
        out[row + 2, i] = ka.indices(ka.Group)[axis]
        out[row + 3, i] = ka.ndrange()[axis]
        out[row + 4, i] = ka.groupsize()[axis]
        out[row + 5, i] = ka.num_groups()[axis]


positions = ka.kernel(record_position)


def check_positions(kernel, ndrange, groupsize, /, full_groups=False, **launch):
    """`groupsize` is the one expected, or None if the back end chooses."""
    axes = ndrange if isinstance(ndrange, tuple) else (ndrange,)
    axes = [axis if isinstance(axis, range) else range(axis) for axis in axes]
    extents = np.array([len(axis) for axis in axes])
    if full_groups:
        extents += -extents % groupsize
    items = math.prod(extents)
    out, visits = np.full((2 + 6 * len(axes), items), -99), np.zeros(items + 64, np.int64)
    kernel(out, visits, ndrange=ndrange, **launch)
    assert visits.tolist() == [1] * items + [0] * 64

    sizes = out[6::6, 0] if groupsize is None else np.array(groupsize)
    counts = -(-extents // sizes)
    places = np.indices(extents).reshape(len(axes), -1)
    group, local = np.divmod(places, sizes[:, None])
    expected = {
        "index(Local)": np.ravel_multi_index(local, sizes),
        "index(Group)": np.ravel_multi_index(group, counts),
    }
    for number, axis in enumerate(axes):
        expected |= {
            f"indices()[{number}]": places[number] + axis.start,
            f"indices(Local)[{number}]": local[number],
            f"indices(Group)[{number}]": group[number],
            f"ndrange()[{number}]": extents[number],
            f"groupsize()[{number}]": sizes[number],
            f"num_groups()[{number}]": counts[number],
        }
    assert_rows(out, expected)


GEOMETRIES = [
    (7, 1),
    (10, 3),
    (np.int32(11), np.int64(3)),
    (2, 3),
    (1030, 1024),
    (range(-5, 300), 250),
    ((20, 37), (18, 18)),
    ((np.uint8(5), np.int16(19)), (18, 18)),
    ((range(-3, 4), range(1, 20)), (4, 1)),
    ((3, 5, 11), (2, 8)),
    ((2, 3, 4, 5), 4),
    ((3, 2, range(-4, -1), 1, 7), (2, 1, 2, 3, 4)),
]


@pytest.mark.parametrize(("ndrange", "groupsize"), GEOMETRIES, ids=str)
def test_positions(backend, ndrange, groupsize):
    skip_if_too_large(backend, groupsize)
    padded = (1,) * 5 + tuple(np.atleast_1d(groupsize))
    rank = len(ndrange) if isinstance(ndrange, tuple) else 1
    check_positions(positions, ndrange, padded[-rank:], groupsize=groupsize)


@pytest.mark.parametrize("ndrange", [777, (range(1, 6), range(1, 70))], ids=str)
def test_group_size_that_the_back_end_chooses(backend, ndrange):
    check_positions(positions, ndrange, None)


def test_full_groups_round_up_to_the_group_size_in_force(backend):
    kernel = ka.kernel(groupsize=(2, 8), full_groups=True)(record_position)
    check_positions(kernel, (range(2, 5), 9), (2, 8), full_groups=True)
    check_positions(kernel, (3, 9), (1, 5), full_groups=True, groupsize=5)


@pytest.mark.parametrize("ndrange", [0, (0, 5), (5, 0), range(3, 3), (2, range(4, 1))], ids=str)
def test_zero_extent_does_nothing(backend, ndrange):
    out, visits = np.zeros((14, 8), np.int64), np.zeros(8, np.int64)
    positions(out, visits, ndrange=ndrange, groupsize=3)
    assert not out.any() and not visits.any()


@pytest.mark.not_on("python", "oclgrind")
def test_more_than_65535_groups_along_any_axis(backend):
    for ndrange in [(70_001, 1, 2), (1, 70_001, 2), (1, 2, 70_001)]:
        check_positions(positions, ndrange, (1, 1, 1), groupsize=1)


def test_range_beyond_32_bits(backend):
    check_positions(positions, range(2**32 - 5, 2**32 + 6), (3,), groupsize=3)


@pytest.mark.only_on("cpu", "cuda")
def test_more_than_2_to_the_31_items(backend):
    @ka.kernel(groupsize=256)
    def landmarks(out):
        i = ka.index()
        if i & (2**28 - 1) == 5:
            out[i >> 28] = i
        if i == ka.ndrange()[0] - 1:
            out[-1] = i

    out = np.zeros(10, np.int64)
    landmarks(out, ndrange=2**31 + 77)
    assert out.tolist() == [k * 2**28 + 5 for k in range(9)] + [2**31 + 76]


def test_the_number_of_groups_along_a_short_axis_without_any_use_of_groups(backend):
    @ka.kernel
    def kernel(scales: ka.Const, out):
        i, k = ka.indices()
        out[i, k] = scales[k] * ka.num_groups()[1] + ka.num_groups()[0] + i

    scales, out = np.array([1, 10, 100]), np.zeros((500, 3), np.int64)
    kernel(scales, out, ndrange=out.shape, groupsize=(16, 2), backend=backend)
    np.testing.assert_array_equal(out, scales * 2 + 32 + np.arange(500)[:, None])


@pytest.mark.parametrize("axes", [(1, 0), (2, 1, 0), (0, 2, 1), (1, 2, 0), (3, 2, 1, 0)])
def test_each_item_runs_once_whichever_axis_is_contiguous(backend, axes):
    @ka.kernel
    def kernel(weights: ka.Const, out):
        position = ka.indices()
        out[tuple([position[axis] for axis in axes])] += weights[position[0]] * ka.index()

    for shape in (70, 5, 41, 3)[: len(axes)], (3, 130, 2, 9)[: len(axes)]:
        weights, out = np.arange(shape[0]), np.ones([shape[axis] for axis in axes], np.int64)
        kernel(weights, out, ndrange=shape, backend=backend)
        expected = 1 + np.indices(shape)[0] * np.arange(out.size).reshape(shape)
        np.testing.assert_array_equal(out, expected.transpose(axes))
