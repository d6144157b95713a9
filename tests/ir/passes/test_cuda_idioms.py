"""The global index from a group's and a local one, and loops that step by the size of the launch."""

import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.passes.global_positions import find_global_ids
from numba_ka.ir.passes.variable_steps import hoist_step_tests
from numba_ka.targets.cpu.codegen.passes.grid_strides import align_grid_strides
from tests.ir.passes.interpreter import run_group
from tests.ir.passes.support import check, check_unchanged, counted_loop, find, launch, store_at, transformed

GROUPS = launch(groupsize=(64,))
IDS = "%group: i64 = group_id[0]\n%local: i64 = local_id[0]\n%first: i64 = mul %group, {}:i64\n"


def test_the_terms_may_come_in_any_order():
    before = IDS.format(64) + "%a: i64 = add %local, %k\n%b: i64 = add %a, %first\nstore[8] %p, %b\nret"
    check(
        find_global_ids, before, "%i: i64 = global_id[0]\n%b: i64 = add %i, %k\nstore[8] %p, %b\nret", GROUPS
    )


@pytest.mark.parametrize(
    ("size", "more"), [(63, ""), (64, "store[8] %q, %local"), (64, "store[8] %q, %first")]
)
def test_any_other_use_keeps_the_groups(size, more):
    body = IDS.format(size) + f"%i: i64 = add %first, %local\nstore[8] %p, %i\n{more}\nret"
    check_unchanged(find_global_ids, body, GROUPS)


@pytest.mark.parametrize("step", [0, 1, 4])
def test_a_step_is_tested_before_its_loop(step):
    loop = counted_loop("2:i64", "%k", store_at("%i", "%i")).replace("add %i, 1:i64", "add %i, %n")
    tests = "%moves: i1 = icmp[sgt] %n, 0:i64\n%both: i1 = and %moves, %more\nbr %both"
    function = transformed(hoist_step_tests, loop.replace("br %more", tests), GROUPS)
    assert all(loop.test for loop in ControlFlow(function).loops.values())
    assert list(run_group(function, [{}], {(1,): step, (3,): 11})[0,]) == [*range(2, 11, step or -1)]


def grid_stride(step=1000, before="", after=""):
    loop = counted_loop("%x", "%n", store_at("%i", "%x"), step).replace("ret", f"{after}\nret")
    return f"%x: i64 = global_id[0]\n{before}{loop}"


@pytest.mark.parametrize("after", ["", "barrier"])
def test_all_items_take_the_same_rounds(after):
    function = transformed(align_grid_strides, grid_stride(after=after), GROUPS)
    assert len(find(function, "barrier")) == 2 * bool(after)
    stored = run_group(function, [{"global_id": [x]} for x in (3, 700, 2600)], {(1,): 2500})[0,]
    assert stored == {3: 3, 1003: 3, 2003: 3, 700: 700, 1700: 700}


@pytest.mark.parametrize(
    "body",
    [
        grid_stride(step=64),
        grid_stride(before="%step: i64 = add %n, 1:i64\n").replace("1000:i64", "%step"),
        grid_stride(after="%last: i64 = phi test %i\nstore[8] %q, %last"),
        grid_stride(before="%held: i64 = atomic[xchg] %q, 1:i64\nstore[8] %shared, %held\n"),
    ],
)
def test_other_loops_stay(body):
    check_unchanged(align_grid_strides, body, GROUPS)
