import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.passes.reuse_loads import reuse_loads
from numba_ka.targets.cpu.codegen.passes.hoist_loads import hoist_loads
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check, check_unchanged, counted_loop, find, launch, transformed


def twice(between):
    return f"%a: i64 = load[8] %q\n{between}\n%b: i64 = load[8] %q\nstore[8] %p, %b\nret"


def loads_in_loops(function):
    return [instr for block in ControlFlow(function).loop_of for instr in block.instrs if instr.op == "load"]


def test_a_store_to_another_array_leaves_a_load_valid():
    after = "%a: i64 = load[8] %q\nstore[8] %p, %a\nstore[8] %p, %a\nret"
    check(reuse_loads, twice("store[8] %p, %a"), after, LAUNCH)


def test_what_may_have_been_written_is_loaded_again():
    check_unchanged(reuse_loads, twice("store[8] %p, %a"), launch(disjoint=False))
    check_unchanged(reuse_loads, twice("own_move %a, %p, %q"), LAUNCH)


# while q[at] != k and at < n: at += 1; p[0] = q[at]
SEARCH = """
    br probe
probe:
    %at: i64 = phi start 0:i64, step %next
    %slot: ptr = ptradd %q, %at
    %key: i64 = load[1] %slot
    %hit: i1 = icmp[eq] %key, %k
    br %hit, end, step
step:
    %next: i64 = add %at, 1:i64
    %more: i1 = icmp[slt] %next, %n
    br %more, probe, end
end:
    %last: i64 = phi probe %at, step %next
    %again: ptr = ptradd %q, %last
    %found: i64 = load[1] %again
    store[8] %p, %found
    ret"""


@pytest.mark.parametrize(("wanted", "expected"), [(11, 11), (99, 13)])
def test_a_search_hands_on_its_last_load(wanted, expected):
    function = transformed(reuse_loads, SEARCH, LAUNCH)
    (end,) = (block for block in function.blocks if any(instr.op == "store" for instr in block.instrs))
    assert "load" not in {instr.op for instr in end.instrs}
    memory = run_group(function, row(1), {(1,): 3, (3,): wanted}, {(2,): {0: 10, 1: 11, 2: 12, 3: 13}})
    assert memory[0,] == {0: expected}


OWN_ELEMENT = """
    %item: i64 = global_id[0]
    %own: ptr = ptradd %q, %item
    %value: i64 = load[1] %own
    %cell: ptr = ptradd %p, %i
    store[1] %cell, %value"""


class Unreadable(dict):
    def get(self, *_):
        raise AssertionError("a loop of no rounds has loaded")


def test_a_load_leaves_its_loop_but_runs_only_if_the_loop_does():
    function = transformed(hoist_loads, counted_loop("0:i64", "%n", OWN_ELEMENT), LAUNCH)
    assert len(find(function, "load")) == 1 and not loads_in_loops(function)
    assert run_group(function, row(1), {(1,): 2}, {(2,): {0: 7}})[0,] == {0: 7, 1: 7}
    assert not run_group(function, row(1), {(1,): 0}, {(2,): Unreadable()})[0,]


def test_a_load_that_the_loop_may_overwrite_stays():
    loop = counted_loop("0:i64", "%n", OWN_ELEMENT)
    assert loads_in_loops(transformed(hoist_loads, loop, launch(disjoint=False)))
