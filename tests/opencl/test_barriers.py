"""The forms that barriers and subgroup operations take. $KA_NEST_SEEDS (`start:stop`) chooses the nests."""

import os

import numpy as np
import pytest

import numba_ka as ka

from .nests import check_nest
from .support import lacking

SEEDS = range(*map(int, os.environ.get("KA_NEST_SEEDS", "0:6").split(":")))
WRONG_ON_POCL_AS_WRITTEN = (72, 100)


@pytest.mark.parametrize("seed", sorted({*SEEDS, *WRONG_ON_POCL_AS_WRITTEN}))
def test_random_nest(device, seed):
    check_nest(seed, device)


def test_a_loaded_value_outlives_the_memory_that_it_came_from(device):
    @ka.kernel(groupsize=4)
    def keep(x, out):
        local = ka.index(ka.Local)
        tile, own = ka.shared(4, np.int64), ka.private(4, np.int64)
        tile[local] = local + 1
        for k in range(4):
            own[k] = 7 + k
        ka.synchronize()
        kept = tile[0], tile[local ^ 1], x[0], x[local ^ 1], own[local]
        ka.synchronize()
        tile[local] = x[local] = own[local ^ out[0, local]] = -1
        ka.synchronize()
        for row in range(5):
            out[row, local] = kept[row]
        x[local] = own[local] + tile[local ^ 1]

    x, out = np.arange(10, 14), np.zeros((5, 4), np.int64)
    keep(x, out, ndrange=4)
    assert out.tolist() == [[1] * 4, [2, 1, 4, 3], [10] * 4, [11, 10, 13, 12], [7, 8, 9, 10]]
    assert x.tolist() == [-2] * 4


@ka.kernel(groupsize=8)
def rotate(x, rounds: ka.Const, n):
    i, local = ka.index(), ka.index(ka.Local)
    if i >= n:
        return
    tile = ka.shared(8, x.dtype)
    for _ in range(rounds[ka.index(ka.Group)]):
        tile[local] = x[i]
        ka.synchronize()
        x[i] = tile[local ^ 1] + 1
        ka.synchronize()


def test_items_that_have_returned_follow_a_loop_whose_bound_they_never_read(device):
    """Thousands of groups, of which the last ones return whole and must not run on."""
    n, rounds = 8 * 3000 + 2, np.arange(3001) % 4
    x = np.arange(n)
    rotate(x, rounds, n, ndrange=8 * 4000)
    repeats = np.repeat(rounds, 8)[:n]
    np.testing.assert_array_equal(x, (np.arange(n) ^ repeats % 2) + repeats)
    form = "as written" if device.profile.has_warps else "predicated"
    assert rotate.inspect(x, rounds, n, ndrange=8 * 4000).report == f"barriers: {form}"


@ka.function
def butterfly_sum(value):
    for mask in (1, 2, 4, 8, 16):
        value += ka.subgroup.shuffle_xor(value, mask)
    return value


@ka.kernel(groupsize=(4, 24))
def two_level_sum(out):
    partial = ka.shared(3, np.int64)
    total = butterfly_sum(ka.index(ka.Local))
    if ka.subgroup.lane() == 0:
        partial[ka.subgroup.index()] = total
    ka.synchronize()
    if ka.subgroup.index() == 0:
        lane = ka.subgroup.lane()
        total = butterfly_sum(partial[lane] if lane < 3 else 0)
        if lane == 0:
            partial[0] = total
    ka.synchronize()
    out[ka.indices()] = partial[0] + ka.subgroup.shuffle(ka.index(ka.Local), 5)


@pytest.mark.parametrize("emulated", [False, True])
def test_one_subgroup_works_while_the_others_wait(device, emulated):
    if not (emulated or device.profile.native_subgroups or device.profile.has_warps):
        pytest.skip("the device has no suitable subgroups")
    device = lacking(device, native_subgroups=False, architecture=0) if emulated else device
    out = np.zeros((4, 24), np.int64)
    two_level_sum(out, ndrange=out.shape, backend=device)
    np.testing.assert_array_equal(out.ravel(), 96 * 95 // 2 + np.arange(96) // 32 * 32 + 5)
    report = two_level_sum.inspect(out, ndrange=out.shape, backend=device).report
    assert f"subgroups: {'emulated' if emulated else 'native'}" in report
