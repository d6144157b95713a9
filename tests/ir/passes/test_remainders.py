import pytest

from numba_ka.ir.passes.expand import expand_where
from numba_ka.ir.passes.remainders import find_remainders
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check, check_unchanged, transformed

PERIOD = "%period: i64 = add %n, 1:i64"
FLOOR_REM = f"{PERIOD}\n%r: i64 = floor_rem %k, %period\nstore[8] %p, %r\nret"


def pythons_remainder(period, more=""):
    return f"""
        %t: i64 = srem %k, {period}
        %below: i1 = icmp[slt] %t, 0:i64
        %raised: i64 = add %t, {period}
        %r: i64 = select %below, %raised, %t
        store[8] %p, %r
        {more}
        ret"""


def test_pythons_remainder_is_one_op_or_a_mask():
    check(find_remainders, PERIOD + pythons_remainder("%period"), FLOOR_REM, LAUNCH)
    check(
        find_remainders, pythons_remainder("8:i64"), "%r: i64 = and %k, 7:i64\nstore[8] %p, %r\nret", LAUNCH
    )


def test_a_period_that_may_be_zero_or_whose_quotient_is_needed_stays():
    check_unchanged(find_remainders, pythons_remainder("%n"), LAUNCH)
    quotient = "%d: i64 = sdiv %k, %period\nstore[8] %q, %d"
    check_unchanged(find_remainders, PERIOD + pythons_remainder("%period", quotient), LAUNCH)


@pytest.mark.parametrize("period", [1, 5, 2**31 - 1])
def test_the_expansion_is_right_near_and_far(period):
    function = transformed(expand_where, FLOOR_REM, LAUNCH, lambda instr: instr.op == "floor_rem")
    for value in [-(2**63), 2**63 - 1, *(n * period + d for n in range(-2, 3) for d in (-1, 0, 1))]:
        assert run_group(function, row(1), {(1,): period - 1, (3,): value})[0,] == {0: value % period}


@pytest.mark.parametrize(("start", "step", "left"), [("%x", -1, 1), ("%k", -1, 2), ("%x", 0, 2)])
def test_a_neighbours_neighbour_wraps_once_unless_its_index_may_lie_far_out(start, step, left):
    body = f"""{PERIOD}
        %x: i64 = global_id[0]
        %before: i64 = add {start}, {step}:i64
        %inner: i64 = floor_rem %before, %period
        %further: i64 = add %inner, -2:i64
        """
    outer = pythons_remainder("%period").replace("%k", "%further")
    function = transformed(find_remainders, body + outer, LAUNCH)
    assert sum(instr.op == "floor_rem" for instr in function.instructions()) == left
    for x, period in (0, 7), (2, 7), (5, 7), (1, 2), (0, 1):
        assert run_group(function, [{"global_id": [x]}], {(1,): period - 1, (3,): x})[0,] == {
            0: (x + step - 2) % period
        }
