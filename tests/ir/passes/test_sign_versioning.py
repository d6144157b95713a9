import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.passes.sign_versioning import split_loops_by_sign
from numba_ka.ir.passes.simplify import simplify_with_ranges
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check_unchanged, counted_loop, find, store_at, transformed

INDEXING = f"""
    %negative: i1 = icmp[slt] %i, 0:i64
    %wrapped: i64 = add %i, 10:i64
    %index: i64 = select %negative, %wrapped, %i
    {store_at("%index", "%i")}"""


def test_one_of_two_copies_needs_no_wraparound():
    function = transformed(split_loops_by_sign, counted_loop("%k", "%n", INDEXING))
    simplify_with_ranges(function, LAUNCH)
    assert (len(ControlFlow(function).loops), len(find(function, "select"))) == (2, 1)
    assert run_group(function, row(1), {(3,): -1, (1,): 2})[0,] == {9: -1, 0: 0, 1: 1}
    assert run_group(function, row(1), {(3,): 0, (1,): 2})[0,] == {0: 0, 1: 1}


@pytest.mark.parametrize(
    ("first", "work"),
    [("-3:i64", INDEXING), ("%k", "store[8] %p, %i"), ("%k", INDEXING + "\nbarrier")],
    ids=["known start", "no index", "items meet"],
)
def test_other_loops_stay(first, work):
    check_unchanged(split_loops_by_sign, counted_loop(first, "%n", work))
