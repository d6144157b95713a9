import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.model import Const
from numba_ka.ir.passes.window_loops import assume_modest_windows, centre_constant_windows
from tests.ir.passes.interpreter import run_group
from tests.ir.passes.support import LAUNCH, counted_loop, find, store_at, transformed


def window(centre, low, high, step=1):
    ends = f"""%x: i64 = global_id[0]
        %first: i64 = sub {centre}, {low}
        %stop: i64 = add {centre}, {high}"""
    return ends + counted_loop("%first", "%stop", store_at("%i", "%i"), step)


def visited(function, x=0, k=0):
    return sorted(run_group(function, [{"global_id": [x]}], {(3,): k})[0,].values())


def counter_start(function):
    (header,) = ControlFlow(function).loops
    return header.phis[0].incoming(next(b for b in header.phis[0].blocks if header in b.successors))


@pytest.mark.parametrize("step", [1, 2])
def test_a_window_around_the_position_counts_from_a_constant(step):
    function = transformed(centre_constant_windows, window("%x", "2:i64", "3:i64", step), LAUNCH)
    assert counter_start(function) == Const("i64", -2)
    assert visited(function, x=9) == list(range(7, 12, step))


def test_a_window_around_any_number_is_empty_where_it_wraps():
    function = transformed(centre_constant_windows, window("%k", "1:i64", "2:i64"), LAUNCH)
    assert counter_start(function) == Const("i64", 0)
    assert visited(function, k=-5) == [-6, -5, -4]
    assert visited(function, k=2**63 - 3) == [2**63 - 4, 2**63 - 3, 2**63 - 2]
    assert visited(function, k=2**63 - 2) == visited(function, k=-(2**63)) == []
    assert assume_modest_windows(function, LAUNCH)
    assert len(find(function, "expect")) == 1 and sum(len(b.successors) == 2 for b in function.blocks) == 1


def test_a_reach_among_the_arguments_is_tested_at_the_start():
    text = window("%x", "%k", "%k")
    assert counter_start(transformed(centre_constant_windows, text, LAUNCH)).op == "sub"
    function = transformed(assume_modest_windows, text, LAUNCH)
    assert sum(instr.op == "expect" for instr in function.blocks[0].instrs) == 2
    function.blocks[0].instrs = [instr for instr in function.blocks[0].instrs if instr.op != "expect"]
    assert visited(function, x=9, k=2) == [7, 8, 9, 10] and visited(function, x=9, k=-1) == []


def test_an_unbounded_centre_keeps_its_reach():
    text = "%centre: i64 = load[8] %q\n" + window("%centre", "%k", "%k")
    assert not find(transformed(assume_modest_windows, text, LAUNCH), "expect")


def chunk(start):
    ends = f"""%x: i64 = global_id[0]
        %first: i64 = {start}
        %end: i64 = add %first, 4:i64
        %stop: i64 = math[smin] %end, %k"""
    return ends + counted_loop("%first", "%stop", store_at("%i", "%i"))


def test_a_chunk_is_taken_to_be_whole_and_written_out():
    function = transformed(assume_modest_windows, chunk("mul %x, 4:i64"), LAUNCH)
    (expect,) = find(function, "expect")
    assert not ControlFlow(function).loops
    function.blocks[0].instrs.remove(expect)
    assert visited(function, x=3, k=99) == [12, 13, 14, 15]


def test_a_sliding_window_keeps_its_limit():
    assert not find(transformed(assume_modest_windows, chunk("add %x, 1:i64"), LAUNCH), "expect")
