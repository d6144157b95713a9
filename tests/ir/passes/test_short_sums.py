import pytest

from numba_ka.ir.passes.short_sums import assume_short_sums
from tests.ir.passes.support import LAUNCH, check_unchanged, transformed


def bounds(function):
    return [clamp.args[1].value for clamp in function.blocks[0].instrs if clamp.op == "math"]


def summing(loaded, limit="%n"):
    return f"""
        br test
    test:
        %i: i64 = phi start 0:i64, round %next
        %total: i64 = phi start 0:i64, round %sum
        %more: i1 = icmp[slt] %i, {limit}
        br %more, round, end
    round:
        %at: ptr = ptradd %q, %i
        %small: {loaded} = load[1] %at
        %term: i64 = zext %small
        %sum: i64 = add %total, %term
        %next: i64 = add %i, 1:i64
        br test
    end:
        store[8] %p, %total
        ret"""


@pytest.mark.parametrize(("loaded", "bound"), [("i8", 2**22), ("i16", 2**15)])
def test_the_highest_bound_that_serves(loaded, bound):
    assert bounds(transformed(assume_short_sums, summing(loaded), LAUNCH)) == [bound, -bound]


def test_an_argument_that_is_a_step_before_an_extreme_is_small():
    body = summing("i8").replace(
        "%sum: i64 = add %total, %term",
        "%moved: i64 = sub %total, %k\n%sum: i64 = math[smax] %moved, %term",
    )
    assert bounds(transformed(assume_short_sums, body, LAUNCH)) == [2**22, -(2**22), 256, -256]
    assert not check_unchanged(assume_short_sums, body, LAUNCH, 3)


@pytest.mark.parametrize("body", [summing("i32"), summing("i8", "%k"), summing("i8", "100:i64")])
def test_nothing_is_assumed_in_vain(body):
    assert not check_unchanged(assume_short_sums, body, LAUNCH)
