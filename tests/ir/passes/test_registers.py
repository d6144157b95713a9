import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.passes.registers import keep_in_registers, peel_by_benefit, unroll_by_benefit
from numba_ka.specialization import Registers
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check, check_unchanged, counted_loop, find, transformed

REGISTERS = Registers(bytes=64, instructions=100, access=4, scattered=16)
LOOK_UP = "%at: ptr = ptradd %table, %i\n%entry: i8 = load[1] %at\nstore[1] %p, %entry"

# for _ in range(n): for i in range(4): for j in range(i + 1): a[j] += i
TRIANGLE = """
    br outer
outer:
    %round: i64 = phi start 0:i64, rows_done %next_round
    %again: i1 = icmp[slt] %round, %n
    br %again, rows, end
rows:
    %i: i64 = phi outer 0:i64, row_done %next_i
    %next_i: i64 = add %i, 1:i64
    %more_rows: i1 = icmp[slt] %i, 4:i64
    br %more_rows, columns, rows_done
columns:
    %j: i64 = phi rows 0:i64, columns %next_j
    %bytes: i64 = mul %j, 4:i64
    %cell: ptr = ptradd %private, %bytes
    %old: i32 = load[4] %cell
    %step: i32 = trunc %i
    %new: i32 = add %old, %step
    store[4] %cell, %new
    %next_j: i64 = add %j, 1:i64
    %more: i1 = icmp[slt] %next_j, %next_i
    br %more, columns, row_done
row_done:
    br rows
rows_done:
    %next_round: i64 = add %round, 1:i64
    br outer
end:
    %third: ptr = ptradd %private, 8:i64
    %result: i32 = load[4] %third
    store[4] %p, %result
    ret"""


def test_a_triangle_is_written_out_inside_a_loop_that_stays():
    function = transformed(keep_in_registers, TRIANGLE, LAUNCH, REGISTERS)
    assert not function.buffers()
    assert len(ControlFlow(function).loops) == 1
    assert run_group(function, row(1), {(1,): 3})[0,] == {0: 3 * (2 + 3)}


@pytest.mark.parametrize("length", [0, 2, 3])
def test_a_loop_of_bounded_length_is_written_out_with_its_exits(length):
    work = "%bytes: i64 = mul %i, 4:i64\n%cell: ptr = ptradd %private, %bytes\nstore[4] %cell, 7:i32"
    loop = "%limit: i64 = and %n, 3:i64\n%third: ptr = ptradd %private, 8:i64\nstore[4] %third, 1:i32"
    loop += counted_loop("0:i64", "%limit", work).replace(
        "ret", "%a: i32 = load[4] %third\nstore[4] %p, %a\nret"
    )
    assert not ControlFlow(transformed(peel_by_benefit, loop, LAUNCH, REGISTERS)).loops
    function = transformed(keep_in_registers, loop, LAUNCH, REGISTERS)
    assert not function.buffers()
    assert run_group(function, row(1), {(1,): length})[0,] == {0: 7 if length == 3 else 1}


def test_an_array_that_is_too_large_or_too_dear_keeps_its_loops():
    for limit in {"bytes": 8}, {"instructions": 1}:
        assert check_unchanged(unroll_by_benefit, TRIANGLE, REGISTERS._replace(**limit)) is None


def test_a_table_folds():
    after = "store[1] %p, 2:i8\nstore[1] %p, 3:i8\nstore[1] %p, 4:i8\nret"
    check(keep_in_registers, counted_loop("1:i64", "4:i64", LOOK_UP), after, LAUNCH, REGISTERS)


def test_a_choice_from_a_tuple_folds():
    pick = "%is_one: i1 = icmp[eq] %i, 1:i64\n%item: i64 = select %is_one, %k, %n\nstore[8] %p, %item"
    after = "store[8] %p, %n\nstore[8] %p, %k\nret"
    check(keep_in_registers, counted_loop("0:i64", "2:i64", pick), after, LAUNCH, REGISTERS)


def test_a_loop_that_frees_nothing_or_has_no_constant_end_stays():
    check_unchanged(unroll_by_benefit, counted_loop("0:i64", "4:i64"), REGISTERS)
    check_unchanged(unroll_by_benefit, counted_loop("0:i64", "%n", LOOK_UP), REGISTERS)


def test_a_long_body_is_not_copied_for_one_look_up():
    body = LOOK_UP + "\nstore[8] %q, %i" * 200
    check_unchanged(
        unroll_by_benefit, counted_loop("0:i64", "4:i64", body), REGISTERS._replace(instructions=9999)
    )


def test_a_way_out_that_depends_on_data_is_kept_in_each_round():
    search = """
        %at: ptr = ptradd %table, %i
        %entry: i8 = load[1] %at
        %wanted: i8 = trunc %k
        %found: i1 = icmp[eq] %entry, %wanted
        br %found, hit, miss
    hit:
        store[8] %p, %i
        ret
    miss:"""
    body = counted_loop("0:i64", "4:i64", search).replace("round %next", "miss %next")
    function = transformed(keep_in_registers, body, LAUNCH, REGISTERS)
    assert not find(function, "load")
    assert [run_group(function, row(1), {(3,): k})[0,] for k in (1, 4, 5)] == [{0: 0}, {0: 3}, {}]


# a[n] = 1; for i in range(1, 4): a[i] += a[i - 1]
SCAN = (
    "%own: i64 = mul %n, 4:i64\n%mark: ptr = ptradd %private, %own\nstore[4] %mark, 1:i32\n"
    + counted_loop(
        "1:i64",
        "4:i64",
        """%bytes: i64 = mul %i, 4:i64
    %cell: ptr = ptradd %private, %bytes
    %before: ptr = ptradd %cell, -4:i64
    %a: i32 = load[4] %cell
    %b: i32 = load[4] %before
    %sum: i32 = add %a, %b
    store[4] %cell, %sum""",
    )
)


@pytest.mark.parametrize(("access", "loops"), [(1.01, 0), (1, 1)])
def test_loops_after_the_last_run_time_index_are_written_out_where_memory_is_dear(access, loops):
    marks = "".join(f"store[4] %mark, {n}:i32\n" for n in range(20))  # too many for selects
    body = SCAN.replace("store[4] %mark", marks + "store[4] %mark")
    function = transformed(keep_in_registers, body, LAUNCH, REGISTERS._replace(access=access))
    assert len(ControlFlow(function).loops) == loops and function.buffers("private")
