"""What an analysis found serves a copy of the code, and nothing that differs from it."""

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.model import i64
from tests.ir.passes.support import LAUNCH, counted_loop, find, launch, parse


def stored_range(function, specialization=LAUNCH):
    ranges = Ranges(function, specialization, ControlFlow(function))
    return ranges.of(find(function, "store")[0].args[1], function.blocks[2])


def test_ranges_are_solved_once_for_copies_and_again_after_a_change():
    function = parse(counted_loop("0:i64", "10:i64"))
    twin = function.copy()
    assert stored_range(function) == stored_range(twin) == (0, 9) and len(function.solved) == 1
    (test,) = find(twin, "icmp")
    test.args[1] = i64(20)
    assert stored_range(twin) == (0, 19)
    test.attr = "sle"
    assert stored_range(twin) == (0, 20)
    assert stored_range(function) == (0, 9)


def test_ranges_follow_the_launch():
    function = parse(counted_loop("0:i64", "10:i64", "%l: i64 = local_id[0]\nstore[8] %p, %l"))
    assert [stored_range(function, launch(groupsize=(n,))) for n in (8, 32)] == [(0, 7), (0, 31)]
