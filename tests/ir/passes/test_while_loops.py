import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.passes.while_loops import merge_restarts, unrotate_counted_loops
from numba_ka.ir.verify import verify
from tests.ir.passes.interpreter import run_group
from tests.ir.passes.support import find, parse, transformed


def summing(guard="icmp[slt] %n, %k", skipped="7:i64", result="%sum"):
    """`total = 7; i = n; while i < k: total += i; i += 2`"""
    return f"""
        %enters: i1 = {guard}
        br %enters, round, end
    round:
        %i: i64 = phi start %n, round %next
        %total: i64 = phi start 7:i64, round %sum
        %sum: i64 = add %total, %i
        %square: i64 = mul %i, %i
        %next: i64 = add %i, 2:i64
        %more: i1 = icmp[slt] %next, %k
        br %more, round, end
    end:
        %result: i64 = phi start {skipped}, round {result}
        store[1] %p, %result
        ret"""


def is_tested_first(function):
    (header,) = ControlFlow(function).loops
    return [instr.op for instr in header.instrs[len(header.phis) :]] == ["icmp", "br"]


@pytest.mark.parametrize(
    ("changes", "tested_first", "tests"),
    [
        ({}, True, 1),
        ({"guard": "icmp[sgt] %k, %n"}, True, 1),
        ({"skipped": "8:i64"}, True, 2),
        ({"guard": "icmp[sle] %n, %k"}, False, 2),
        ({"result": "%square"}, False, 2),
        ({"result": "%total"}, False, 2),
    ],
)
def test_the_header_takes_the_test_if_the_guard_is_the_same(changes, tested_first, tests):
    text = summing(**changes)
    function = transformed(unrotate_counted_loops, text)
    assert (is_tested_first(function), len(find(function, "icmp"))) == (tested_first, tests)
    for k in 2, 3, 4, 9:
        numbers = {(1,): 3, (3,): k}
        assert run_group(function, [{}], numbers) == run_group(parse(text), [{}], numbers)


@pytest.mark.parametrize(("restart", "loops"), [("", 1), ("store[1] %q, %outer", 2)])
def test_the_loop_that_continue_adds_is_merged_if_it_only_tests(restart, loops):
    text = f"""
        br first
    first:
        %outer: i64 = phi start %k, round %less
        %kept: i64 = phi start 0:i64, round %total
        {restart}
        %enters: i1 = icmp[sgt] %outer, 0:i64
        br %enters, round, end
    round:
        %left: i64 = phi first %outer, rest %less
        %total: i64 = phi first %kept, rest %sum
        %less: i64 = add %left, -1:i64
        %third: i64 = urem %less, 3:i64
        %skips: i1 = icmp[eq] %third, 1:i64
        br %skips, first, rest
    rest:
        %sum: i64 = add %total, %left
        %more: i1 = icmp[sgt] %less, 0:i64
        br %more, round, end
    end:
        %result: i64 = phi first %kept, rest %sum
        store[1] %p, %result
        ret"""
    function = parse(text)
    merge_restarts(function, find(function, "phi")[2])
    verify(function)
    assert len(ControlFlow(function).loops) == loops
    for k in range(8):
        assert run_group(function, [{}], {(3,): k}) == run_group(parse(text), [{}], {(3,): k})
