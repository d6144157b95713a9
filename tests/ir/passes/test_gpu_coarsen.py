from dataclasses import replace

import pytest

from numba_ka.targets.gpu.coarsen import coarsen, may_share
from numba_ka.targets.gpu.grid import Arrangement
from numba_ka.targets.gpu.nvidia.hardware import HARDWARE
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check_unchanged, counted_loop, launch, parse

SINGLE = Arrangement(HARDWARE, grouped=False, block=(2, 1, 1), width=32)


def guarded(guard="", work=""):
    """`if i < n: p[i] = i`"""
    return f"""
        %i: i64 = global_id[0]
        {guard}
        %inside: i1 = icmp[slt] %i, %n
        br %inside, body, end
    body:
        %bytes: i64 = mul %i, 4:i64
        %at: ptr = ptradd %p, %bytes
        %low: i32 = trunc %i
        store[4] %at, %low
        {work}
        br end
    end:
        ret"""


@pytest.mark.parametrize("count", [8, 7, 1])
def test_two_threads_do_the_work_of_eight_items(count):
    function = parse(guarded())
    arrangement = coarsen(function, LAUNCH, SINGLE)
    assert (arrangement.items, arrangement.spacing) == (4, 2)
    assert run_group(function, row(2), {(1,): count})[0,] == {4 * i: i for i in range(count)}


def test_each_item_takes_its_own_way_after_what_they_share():
    branches = """
        %odd: i1 = trunc %i
        br %odd, then, join
    then:
        %twice: i32 = add %low, %low
        br join
    join:
        %chosen: i32 = phi body 7:i32, then %twice
        store[4] %at, %chosen"""
    function = parse(guarded(work=branches))
    assert coarsen(function, LAUNCH, SINGLE).items == 4
    assert run_group(function, row(2), {(1,): 8})[0,] == {4 * i: 2 * i if i % 2 else 7 for i in range(8)}


@pytest.mark.parametrize("count", [8, 6])
def test_a_threads_items_are_neighbours_in_a_row_of_pixels(count):
    pixels = guarded().replace("global_id[0]", "global_id[1]").replace("4:i64", "3:i64")
    function = parse(pixels.replace("i32", "i8").replace("store[4]", "store[1]"))
    arrangement = coarsen(function, launch(groupsize=(8, 8), range_signs=(0, 0)), SINGLE)
    assert (arrangement.items, arrangement.in_row) == (4, True)
    threads = [{"global_id": [0, 0]}, {"global_id": [0, 4]}]
    assert run_group(function, threads, {(1,): count})[0,] == {3 * i: i for i in range(count)}


def test_on_an_aligned_array_a_threads_items_are_neighbours():
    function = parse(guarded())
    array, *others = LAUNCH.arguments
    arrangement = coarsen(function, launch(arguments=(replace(array, alignment=16), *others)), SINGLE)
    assert (arrangement.items, arrangement.spacing) == (4, 1)
    assert run_group(function, [{"global_id": [4]}], {(1,): 100})[0,] == {4 * i: i for i in range(4, 8)}


@pytest.mark.parametrize(
    "body",
    [
        counted_loop("0:i64", "%n"),
        guarded(guard="%a: i64 = udiv %k, %i"),
        guarded(guard="%a: i64 = own_inverse %i, 7:i64"),
        guarded(guard="%a: i64 = atomic[add] %q, %k"),
        guarded(work="store[4] %private, %f"),
        guarded(work="own_mode %i"),
    ],
    ids=["loop", "division", "trap", "effect in a guard", "private array", "state"],
)
def test_what_items_could_not_share_or_repeat_stays(body):
    assert check_unchanged(coarsen, body, LAUNCH, SINGLE) == SINGLE


@pytest.mark.parametrize(("step", "items"), [(1, 4), (100, 2)])
def test_neighbours_run_together_where_they_share_costly_work(step, items):
    powers = "".join(
        f"""
        %near{k}: i64 = add %i, {step * k}:i64
        %place{k}: i64 = mul %near{k}, 8:i64
        %from{k}: ptr = ptradd %q, %place{k}
        %value{k}: double = load[8] %from{k}
        %power{k}: double = math[pow] %value{k}, 1.7:double
        store[8] %at, %power{k}"""
        for k in range(3)
    )
    arrangement = coarsen(parse(guarded(work=powers)), LAUNCH, SINGLE)
    assert (arrangement.items, arrangement.spacing == 1) == (items, step == 1)


@pytest.mark.parametrize(("fields", "items"), [(3, 4), (10, 2), (16, 1)])
def test_a_thread_takes_fewer_items_the_longer_their_rows(fields, items):
    loads = f"%first: i64 = mul %i, {4 * fields}:i64\n%row: ptr = ptradd %q, %first" + "".join(
        f"\n%at{k}: ptr = ptradd %row, {4 * k}:i64\n%field{k}: i32 = load[4] %at{k}\nstore[4] %at, %field{k}"
        for k in range(fields)
    )
    assert coarsen(parse(guarded(work=loads)), LAUNCH, SINGLE).items == items


@pytest.mark.parametrize(("loads", "shares"), [(5, False), (13, True)])
def test_a_short_stencil_is_not_worth_a_version_for_its_interior(loads, shares):
    body = "".join(f"%x{n}: float = load[4] %q\n" for n in range(loads)) + "ret"
    assert may_share([*parse(body).instructions()]) == shares
