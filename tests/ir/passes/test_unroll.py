import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.passes.unroll import unroll_bounded_loops, unroll_constant_loops
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check, check_unchanged, counted_loop, store_at, transformed


def test_a_constant_loop_is_written_out():
    after = "store[8] %p, 1:i64\nstore[8] %p, 3:i64\nstore[8] %p, 5:i64\nret"
    check(unroll_constant_loops, counted_loop("1:i64", "6:i64", step=2), after, 100)


@pytest.mark.parametrize(("limit", "budget"), [("%n", 1000), ("3:i64", 10), ("100:i64", 10_000)])
def test_an_unknown_or_costly_or_long_loop_stays(limit, budget):
    check_unchanged(unroll_constant_loops, counted_loop("0:i64", limit), budget)


def test_loops_around_barriers_have_their_own_budget():
    loop = counted_loop("0:i64", "2:i64", "barrier")
    check(unroll_constant_loops, loop, "barrier\nbarrier\nret", 0, 100)
    check_unchanged(unroll_constant_loops, loop, 100, 1)


def test_counters_that_carry_by_a_branch_are_followed():
    loop = """
        br head
    head:
        %low: i64 = phi start 0:i64, join %next_low
        %high: i64 = phi start 0:i64, join %next_high
        %more: i1 = icmp[slt] %high, 2:i64
        br %more, body, done
    body:
        store[8] %p, %low
        %step: i64 = add %low, 1:i64
        %fits: i1 = icmp[slt] %step, 2:i64
        br %fits, join, carry
    carry:
        store[8] %q, %high
        %above: i64 = add %high, 1:i64
        br join
    join:
        %next_low: i64 = phi body %step, carry 0:i64
        %next_high: i64 = phi body %high, carry %above
        br head
    done:
        ret
    """
    rows = (f"store[8] %p, 0:i64\nstore[8] %p, 1:i64\nstore[8] %q, {high}:i64\n" for high in range(2))
    check(unroll_constant_loops, loop, "".join(rows) + "ret", 100)


def strided(limit, work):
    return "%local: i64 = local_id[0]" + counted_loop("%local", limit, work, step=64)


def test_a_loop_of_one_or_two_rounds_is_written_out():
    function = transformed(unroll_bounded_loops, strided("70:i64", store_at("%i", "%local")), LAUNCH, 100)
    assert not ControlFlow(function).loops
    assert run_group(function, row(64))[0,] == {index: index % 64 for index in range(70)}


@pytest.mark.parametrize(("limit", "work"), [("%n", "store[8] %p, %i"), ("70:i64", "barrier")])
def test_a_loop_without_a_bound_or_in_which_items_meet_stays(limit, work):
    check_unchanged(unroll_bounded_loops, strided(limit, work), LAUNCH, 1000)
