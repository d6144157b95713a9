import pytest

from numba_ka.targets.cpu.codegen.passes.row_walks import unroll_byte_sums, unroll_row_walks
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check_unchanged, counted_loop, find, transformed


def copy_along(row_bytes):
    work = f"""
        %item: i64 = global_id[0]
        %row: i64 = mul %item, {row_bytes}:i64
        %place: i64 = add %row, %i
        %from: ptr = ptradd %q, %place
        %byte: i8 = load[1] %from
        %to: ptr = ptradd %p, %place
        store[1] %to, %byte"""
    start, _, work = work.partition("%place")
    return start + counted_loop("0:i64", "%n", "%place" + work)


@pytest.mark.parametrize("length", [0, 3, 4, 11])
def test_four_rounds_run_together_and_the_rest_singly(length):
    function = transformed(unroll_row_walks, copy_along(16), LAUNCH, 0)
    assert len(find(function, "load")) == 5
    memory = run_group(function, row(2), {(1,): length}, {(2,): {n: n for n in range(32)}})
    assert memory[0,] == {n: n for n in range(32) if n % 16 < length}


def test_a_walk_that_is_contiguous_across_items_stays():
    assert len(find(transformed(unroll_row_walks, copy_along(1), LAUNCH, 0), "load")) == 1


def summing(step="%sum: i64 = add %total, %term"):
    return f"""
        br test
    test:
        %i: i64 = phi start 0:i64, round %next
        %total: i64 = phi start 5:i64, round %sum
        %more: i1 = icmp[slt] %i, %n
        br %more, round, end
    round:
        %at: ptr = ptradd %q, %i
        %byte: i8 = load[1] %at
        %term: i64 = zext %byte
        {step}
        %next: i64 = add %i, 1:i64
        br test
    end:
        store[8] %p, %total
        ret"""


@pytest.mark.parametrize("length", [0, 31, 32, 33, 100])
def test_a_sum_of_bytes_takes_32_at_a_time(length):
    function = transformed(unroll_byte_sums, summing(), LAUNCH)
    assert len(find(function, "load")) == 33
    memory = run_group(function, row(1), {(1,): length}, {(2,): dict(enumerate(range(length)))})
    assert memory[0,][0] == 5 + sum(range(length))


def test_a_product_of_bytes_stays_rolled():
    check_unchanged(unroll_byte_sums, summing("%sum: i64 = mul %total, %term"), LAUNCH)
