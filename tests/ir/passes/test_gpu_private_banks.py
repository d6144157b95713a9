"""Which private arrays move to shared memory, and that each lane then has a bank to itself."""

import pytest

from numba_ka.ir.model import Buffer
from numba_ka.ir.verify import verify
from numba_ka.targets.gpu.grid import Arrangement
from numba_ka.targets.gpu.nvidia.hardware import HARDWARE
from numba_ka.targets.gpu.nvidia.private_banks import bank_private_arrays
from tests.ir.passes.support import counted_loop, parse
from tests.ir.passes.warps import run_warp

BLOCK = Arrangement(HARDWARE, False, (256, 1, 1), 8)
LOADED = "%own: ptr = ptradd %p, %x\n%key: i64 = load[8] %own\n%index: i64 = xor %key, %i"
COUNTED = "%index: i64 = xor %x, %i"
GATHER = """%own: ptr = ptradd %p, %x
    %key: i64 = load[8] %own
    %far: ptr = ptradd %q, %key
    %got: i64 = load[8] %far
    store[8] %own, %got"""


def banked(length, index=LOADED, size=4, more="", block=BLOCK):
    """`private[index] = x` for each `i`"""
    work = f"""{index}
        %bytes: i64 = mul %index, {size}:i64
        %at: ptr = ptradd %private, %bytes
        %value: i{8 * size} = {"trunc" if size < 8 else "freeze"} %x
        store[{size}] %at, %value
        {more}"""
    function = parse("%x: i64 = global_id[0]\n" + counted_loop("0:i64", "%n", work))
    function.replace({function.buffers("private")[0]: Buffer("private", length * size, size)})
    arrangement = bank_private_arrays(function, block)
    verify(function)
    return function, arrangement


@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_each_lane_keeps_all_its_elements_in_its_own_bank(size):
    function, _ = banked(32, size=size)
    (bank,) = function.buffers("shared")
    cells = run_warp(function, 32, {(1,): 32}, {(0,): {x: 7 * x % 32 for x in range(32)}})[bank]
    assert len(cells) == 32 * 32 and max(cells) + size <= bank.size
    assert all(offset % size == 0 and offset // max(size, 4) % 128 == lane for offset, lane in cells.items())


@pytest.mark.parametrize(("length", "threads"), [(64, 128), (100, 64), (256, 32)])
def test_a_block_shrinks_for_a_long_array(length, threads):
    function, arrangement = banked(length)
    assert not function.buffers("private") and arrangement.threads == threads


def test_a_group_keeps_its_size():
    for length, moves in (32, True), (64, False):
        function, arrangement = banked(length, block=(group := BLOCK._replace(grouped=True)))
        assert arrangement == group and bool(function.buffers("shared")) == moves


@pytest.mark.parametrize(
    ("length", "index", "more", "moves"),
    [
        (64, COUNTED, "", True),
        (128, COUNTED, "", False),
        (32, COUNTED, GATHER, False),
        (200, "%index: i64 = freeze %i", "", True),
        (200, "%index: i64 = freeze %i", GATHER, False),
        (512, LOADED, "", False),
        (32, LOADED, "fence", False),
        (32, LOADED, "%odd: ptr = ptradd %at, 2:i64\nstore[1] %odd, 0:i32", False),
        (32, LOADED, "own_move 8:i64, %at, %q", False),
        (32, LOADED, "%either: ptr = select %c, %at, %q\nstore[4] %either, 0:i32", False),
    ],
    ids=[
        "short",
        "long",
        "cached",
        "swept",
        "streaming",
        "huge",
        "fence",
        "straddling",
        "escaping",
        "one of two",
    ],
)
def test_an_array_stays_where_moving_would_cost_or_could_be_seen(length, index, more, moves):
    function, _ = banked(length, index, more=more)
    assert bool(function.buffers("shared")) == moves != bool(function.buffers("private"))
