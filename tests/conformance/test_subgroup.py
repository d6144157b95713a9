"""ka.subgroup: positions, shuffles, ballots and reductions, with and without absent lanes."""

import numpy as np
import pytest

import numba_ka as ka

from .support import assert_rows, check_expressions, random_integers, skip_if_too_large
from .test_collectives import COLLECTIVES, MODULUS, compose


def places(backend, ndrange, groupsize):
    """For each item: its lane, its subgroup within its group, and a number for that subgroup alone."""
    position = np.indices(ndrange).reshape(len(ndrange), -1)
    group, local = np.divmod(position, np.array(groupsize)[:, None])
    subgroup, lane = np.divmod(np.ravel_multi_index(local, groupsize), ka.backend(backend).subgroup_size)
    return lane, subgroup, np.ravel_multi_index(group, ndrange) * 1024 + subgroup


@ka.kernel
def all_collectives(x: ka.Const, runs: ka.Const, out):
    i = ka.index()
    if not runs[i]:
        return
    v = x[i]
    out[0, i], out[1, i], out[2, i] = ka.subgroup.sum(v), ka.subgroup.min(v), ka.subgroup.max(v)
    out[3, i], out[4, i] = ka.subgroup.any(v % 50 == 0), ka.subgroup.all(v % 50 != 0)
    out[5, i], out[6, i] = ka.subgroup.reduce(v, compose), ka.subgroup.scan(v, compose)
    out[7, i], out[8, i], out[9, i] = ka.subgroup.ballot(v & 1), ka.subgroup.lane(), ka.subgroup.index()


@pytest.mark.parametrize(
    ("ndrange", "groupsize"), [((11,), (3,)), ((333,), (150,)), ((7, 25), (4, 18))], ids=str
)
def test_only_running_lanes_take_part_in_order(backend, ndrange, groupsize):
    skip_if_too_large(backend, groupsize)
    lane, subgroup, owner = places(backend, ndrange, groupsize)
    i = np.arange(lane.size)
    x = random_integers(i.size, MODULUS, MODULUS**2)
    names = [*COLLECTIVES, "ballot", "lane", "index"]
    for pattern, runs in {"all": i >= 0, "some": x % 3 > 0, "late": i % 64 > 40, "few": i % 97 == 2}.items():
        out, expected = np.full((2, len(names), i.size), -1)
        all_collectives(x, runs, out, ndrange=ndrange, groupsize=groupsize)
        for members in (runs & (owner == number) for number in np.unique(owner[runs])):
            ballot = ((x[members] & 1) << lane[members]).sum()
            combined = [function(x[members]) for function in COLLECTIVES.values()]
            for row, value in zip(
                expected, [*combined, ballot, lane[members], subgroup[members]], strict=True
            ):
                row[members] = value
        assert_rows(out, {f"{name}, {pattern} run": row for name, row in zip(names, expected, strict=True)})


def test_shuffles_move_every_type(backend):
    size = ka.backend(backend).subgroup_size
    i = np.arange(256)
    lane, x = i % size, random_integers(256)
    arguments = {"f": np.float32(x / 4), "d": x + 2.0**-30, "n": np.int32(x), "w": x << 40, "b": np.int8(x)}
    arguments |= {"t": x > 0, "z": np.complex64(x + 1j * i), "k": np.uint8(x) % size}
    f, d, n, w, b, t, z, k = arguments.values()
    expected = {f"ka.subgroup.shuffle_xor({name}[i], 1)": values[i ^ 1] for name, values in arguments.items()}
    expected |= {
        "ka.subgroup.size()": np.full(256, size),
        "ka.shared(ka.subgroup.size(), np.int32).size": np.full(256, size),
        "ka.subgroup.shuffle(f[i], 0)": f[i - lane],
        "ka.subgroup.shuffle(7, 0)": np.full(256, 7),
        "ka.subgroup.shuffle(n[i], k[i])": n[i - lane + k],
        "ka.subgroup.shuffle(d[i], k[i])": d[i - lane + k],
        "ka.subgroup.shuffle(w[i], ka.subgroup.size() - 1)": w[i - lane + size - 1],
        "ka.subgroup.shuffle_xor((t[i], (z[i], b[i])), 1)[1][0]": z[i ^ 1],
        "np.where(lane + 3 < size, ka.subgroup.shuffle_down(w[i], 3), 0)": np.roll(w, -3) * (lane + 3 < size),
        "np.where(lane >= 2, ka.subgroup.shuffle_up(b[i], 2), 0)": np.roll(b, 2) * (lane >= 2),
        "ka.subgroup.ballot(True) >> (size - 1)": np.ones(256, int),
        "ka.subgroup.sum(f[i])": f.reshape(-1, size).sum(1).repeat(size),
        "ka.subgroup.sum(z[i])": z.reshape(-1, size).sum(1).repeat(size),
        "ka.subgroup.sum(t[i])": t.reshape(-1, size).sum(1).repeat(size),
        "ka.subgroup.min(d[i])": d.reshape(-1, size).min(1).repeat(size),
        "ka.subgroup.max(np.uint32(n[i]))": np.uint32(n).reshape(-1, size).max(1).repeat(size),
    }
    setup = ["lane, size = ka.subgroup.lane(), ka.subgroup.size()"]
    check_expressions(expected, arguments, 256, setup, groupsize=128)


def test_subgroups_go_their_own_ways(backend):
    """Each loops as often as it needs, between two group barriers."""

    @ka.kernel(groupsize=128)
    def halve(x: ka.Const, out):
        i, local = ka.index(), ka.index(ka.Local)
        tile = ka.shared(128, np.int64)
        ka.synchronize()
        v, trips = x[i], 0
        while ka.subgroup.any(v > 0):
            v //= 2
            trips += 1
        if ka.subgroup.index() % 2 == 1:
            trips += 100 * ka.subgroup.shuffle_xor(x[i], 1)
        tile[local] = trips
        ka.synchronize()
        out[i] = tile[127 - local]

    size, i = ka.backend(backend).subgroup_size, np.arange(256)
    x, out = random_integers(256, 1, 30) << (i // size % 7), np.empty(256, np.int64)
    halve(x, out, ndrange=256)
    trips = np.repeat([int(part.max()).bit_length() for part in x.reshape(-1, size)], size)
    np.testing.assert_array_equal(out, (trips + 100 * x[i ^ 1] * (i % 128 // size % 2))[i ^ 127])


def test_lanes_meet_again_after_passing_barriers_in_different_rounds(backend):
    @ka.kernel(groupsize=64)
    def skewed(x, out):
        i = ka.index()
        for k in range(4):
            if (k + i) % 2 == 0:
                ka.synchronize()
        out[0, i] = ka.subgroup.sum(x[i])
        for k in range(3):
            if (k + i) % 3 == 0:
                ka.synchronize()
        for k in range(x[0]):
            out[1, i] += ka.subgroup.shuffle_xor(x[i], 1) + k

    x, out = np.arange(2, 130), np.zeros((2, 128), np.int64)
    skewed(x, out, ndrange=128)
    size = ka.backend(backend).subgroup_size
    assert out[0].tolist() == x.reshape(-1, size).sum(axis=1).repeat(size).tolist()
    assert out[1].tolist() == (2 * (x ^ 1) + 1).tolist()


def test_a_subgroup_barrier_orders_memory(backend):
    @ka.kernel(groupsize=64)
    def rotate(x):
        local = ka.index(ka.Local)
        following = local - ka.subgroup.lane() + (local + 1) % ka.subgroup.size()
        tile, v = ka.shared(64, x.dtype), x[ka.index()]
        for _ in range(3):
            tile[local] = v
            ka.subgroup.synchronize()
            v = tile[following]
            ka.subgroup.synchronize()
        x[ka.index()] = v

    x = np.arange(128)
    expected = np.roll(x.reshape(-1, ka.backend(backend).subgroup_size), -3, axis=1).ravel()
    rotate(x, ndrange=128)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.only_on("debug")
def test_using_an_absent_lane_is_reported(backend):
    @ka.kernel(groupsize=20)
    def shift(x):
        x[ka.index()] = ka.subgroup.shuffle_down(x[ka.index()], 1)

    with pytest.raises(ka.KernelError, match="absent"):
        shift(np.arange(20), ndrange=20)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("shuffle(x, 0)", "numbers and tuples"),
        ("shuffle_down(i, 0.5)", "by an integer"),
        ("sum((i, i))", "reduce"),
    ],
)
def test_misuse_is_refused(backend, call, message):
    with pytest.raises(ka.CompileError, match=message):
        check_expressions({f"ka.subgroup.{call}": 0}, {"x": np.zeros(4)}, 4)
