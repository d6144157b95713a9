"""Which loops along rows go through shared memory, and that a warp then computes what its items would."""

import pytest

from numba_ka.targets.gpu.grid import Arrangement
from numba_ka.targets.gpu.nvidia.hardware import HARDWARE
from numba_ka.targets.gpu.nvidia.row_tiles import tile_rows
from tests.ir.passes.support import counted_loop, launch, parse, transformed
from tests.ir.passes.warps import run_warp

APART = launch(disjoint=True)
BLOCK = Arrangement(HARDWARE, False, (128, 1, 1), 8)
P, N, Q, K = (0,), (1,), (2,), (3,)


def walk(size=4, step=1, loads=(0,), stores=(0,), into="%q", more="", item="%x"):
    """`into[x, step * i + store] = sum(p[x, step * i + load] for load in loads) + store`, with rows of `k`"""
    type = f"i{8 * size}"
    lines = [f"%moved: i64 = mul %i, {step}:i64", "%index: i64 = add %row, %moved"]
    lines += [f"%bytes: i64 = mul %index, {size}:i64", "%from: ptr = ptradd %p, %bytes"]
    lines += [
        f"%to: ptr = ptradd {into}, %bytes",
        f"%sum0: {type} = trunc %i" if size < 8 else "%sum0: i64 = freeze %i",
    ]
    for n, place in enumerate(loads):
        lines += [f"%at{n}: ptr = ptradd %from, {place * size}:i64", f"%got{n}: {type} = load[{size}] %at{n}"]
        lines += [f"%sum{n + 1}: {type} = add %sum{n}, %got{n}"]
    for n, place in enumerate(stores):
        lines += [f"%out{n}: ptr = ptradd %to, {place * size}:i64"]
        lines += [
            f"%new{n}: {type} = add %sum{len(loads)}, {place}:{type}",
            f"store[{size}] %out{n}, %new{n}",
        ]
    start = f"%x: i64 = global_id[0]\n%half: i64 = udiv %x, 2:i64\n%row: i64 = mul {item}, %k\n"
    return start + counted_loop("0:i64", "%n", "\n".join([*lines, more]))


class Numbered(dict):
    """What was never stored holds its address."""

    def get(self, offset, default=None):
        return super().get(offset, offset % 101)


def run(function, lanes, rounds, pitch):
    return run_warp(function, lanes, {N: rounds, K: pitch}, {P: Numbered(), Q: {}})


@pytest.mark.parametrize(
    "body",
    [
        walk(),
        walk(size=8),
        walk(step=-1),
        walk(loads=()),
        walk(loads=(-1, 0, 2)),
        walk(step=3, loads=(0, 2, 4), stores=(2, 0, 1)),
        walk(step=-2, loads=(1,), stores=(0, 1)),
        walk(loads=(-1, 0, 1), into="%p"),
        walk(size=8, step=-1, loads=(2,), into="%p"),
        walk(size=1, stores=(), more="%own: ptr = ptradd %q, %x\nstore[1] %own, %sum1"),
    ],
    ids=range(10),
)
@pytest.mark.parametrize(
    ("lanes", "rounds", "pitch", "used"),
    [(32, 64, 203, True), (32, 33, 119, True), (32, 27, 99, True), (32, 5, 99, False), (31, 33, 119, False)],
)
def test_whole_warps_with_many_rounds_take_the_tiles(body, lanes, rounds, pitch, used):
    function = transformed(tile_rows, body, APART, BLOCK)
    (tiles,) = function.buffers("shared")
    found, expected = run(function, lanes, rounds, pitch), run(parse(body), lanes, rounds, pitch)
    assert (found[P], found[Q]) == (expected[P], expected[Q])
    assert bool(found[tiles]) == used and all(0 <= offset < tiles.size // 4 for offset in found[tiles])


@pytest.mark.parametrize("step", [1, -1])
def test_stretches_that_start_at_sectors_cover_any_number_of_rounds(step):
    function, plain = transformed(tile_rows, body := walk(8, step), APART, BLOCK), parse(body)
    for rounds in range(24, 41):
        assert run(function, 32, rounds, 45)[Q] == run(plain, 32, rounds, 45)[Q]


@pytest.mark.parametrize(("size", "pitch"), [(4, 0), (4, 3), (1, 160)])
def test_close_rows_and_aligned_bytes_take_the_loop_itself(size, pitch):
    function = transformed(tile_rows, walk(size, stores=(), more="store[4] %q, %sum1"), APART, BLOCK)
    assert not run(function, 32, 40, pitch)[function.buffers("shared")[0]]


def is_tiled(body, specialization=APART, block=BLOCK):
    return transformed(tile_rows, body, specialization, block).uses("shuffle")


GATHER = """%place: i64 = sext %sum1
    %entry: ptr = ptradd %q, %place
    %found: i32 = load[4] %entry
    store[4] %private, %found"""


@pytest.mark.parametrize(
    "body",
    [
        walk(loads=(), step=2),
        walk(stores=(), step=12, more="store[4] %private, %sum1"),
        walk(loads=(), size=2),
        walk(item="%half"),
        walk(more="fence"),
        walk(stores=(), more=GATHER),
        walk(stores=(), more="store[4] %p, 0:i32"),
        walk(loads=(), more="%seen: i32 = load[4] %q\nstore[4] %p, %seen"),
        walk().replace("icmp[slt] %i, %n", "icmp[slt] %i, %x"),
    ],
    ids=["gaps", "sparse", "narrow", "shared rows", "fence", "gather", "overwritten", "seen", "ragged"],
)
def test_other_loops_stay(body):
    assert not is_tiled(body)


def test_arrays_that_may_overlap_stay():
    assert not is_tiled(walk(), launch(disjoint=False))


def test_a_free_block_shrinks_and_a_group_does_not():
    large = BLOCK._replace(block=(1024, 1, 1))
    assert tile_rows(parse(walk()), APART, large) == BLOCK
    assert not is_tiled(walk(), block=large._replace(grouped=True))
