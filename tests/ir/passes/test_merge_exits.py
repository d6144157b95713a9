import pytest

from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.merge_exits import merge_exit_tests
from numba_ka.ir.verify import verify
from tests.ir.passes.support import check, check_unchanged, parse

WHILE = """
    br first
first:
    %i: i64 = phi start 0:i64, round %next
    %a: i1 = icmp[slt] %i, %n
    {}
round:
    %next: i64 = add %i, 1:i64
    br first
end:
    {}"""


def two_tests(work):
    return f"br %a, second, end\nsecond:\n{work}\n%b: i1 = icmp[ne] %v, %k\nbr %b, round, end"


def test_a_cheap_second_test_joins_the_first():
    work = "%v: i64 = mul %i, %i"
    merged = f"{work}\n%b: i1 = icmp[ne] %v, %k\n%both: i1 = and %a, %b\nbr %both, round, end"
    check(merge_exit_tests, WHILE.format(two_tests(work), "ret %i"), WHILE.format(merged, "ret %i"))


@pytest.mark.parametrize("work", ["load[8] %p", "udiv %k, %i", "own_inverse %i, 7:i64"])
def test_a_test_that_the_first_may_guard_stays(work):
    check_unchanged(merge_exit_tests, WHILE.format(two_tests(f"%v: i64 = {work}"), "ret %i"))


def test_exits_with_different_results_stay():
    ending = "%found: i64 = phi first -1:i64, second %i\nret %found"
    check_unchanged(merge_exit_tests, WHILE.format(two_tests("%v: i64 = mul %i, %i"), ending))


@pytest.mark.parametrize(("first", "tests"), [("%i", 1), ("%a0", 2)])
def test_exits_through_blocks_of_their_own(first, tests):
    work = "%a0: i64 = add %i, 7:i64\n" + two_tests("%v: i64 = mul %i, %i")
    function = parse(WHILE.format(work, f"%found: i64 = phi first {first}, second %i\nret %found"))
    normalize(function)
    merge_exit_tests(function)
    verify(function)
    assert sum(len(block.successors) == 2 for block in function.blocks) == tests
