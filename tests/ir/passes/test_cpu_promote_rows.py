"""Which accesses to a row's fields move to the ends of the branches between them."""

import pytest

from numba_ka.targets.cpu.codegen.passes.promote_rows import promote_rows
from tests.ir.passes.support import check_unchanged, launch, transformed

APART = launch(disjoint=True)


def row(arm="store[4] %y, %f", last="%b: float = load[4] %y\nstore[4] %y, %a", leave="join"):
    """`a = p[i, 0]; p[i, 0] = f`, a branch, and then the second field"""
    return f"""
        %i: i64 = global_id[0]
        %at: i64 = mul %i, 8:i64
        %x: ptr = ptradd %p, %at
        %y: ptr = ptradd %x, 4:i64
        %a: float = load[4] %x
        store[4] %x, %f
        br %c, arm, join
    arm:
        {arm}
        {"ret" if leave is None else "br join"}
    join:
        {last}
        store[4] %q, %b
        ret"""


def accesses(function):
    return [[i.op for i in block.instrs if i.op in ("load", "store")] for block in function.blocks]


def test_a_row_is_loaded_before_the_branch_and_stored_after_it():
    first, *between, last = accesses(transformed(promote_rows, row(), APART, False))
    assert (first, any(between), last) == (["load"] * 2, False, ["store"] * 3)


def test_a_store_that_only_some_items_make_stays_unless_the_row_is_their_own():
    own = row(last="%b: float = load[4] %y")
    assert accesses(transformed(promote_rows, own, APART, False))[1:] == [[], ["store"] * 3]
    shared = own.replace("mul %i", "mul %half").replace("%at:", "%half: i64 = lshr %i, 1:i64\n%at:")
    assert accesses(transformed(promote_rows, shared, APART, False))[1:] == [["store"], ["store"] * 2]


def test_one_element_is_stored_if_any_lane_has_changed_its_own():
    single = row(arm="store[4] %x, %f", last="%b: float = fneg %a").replace("store[4] %x, %f\n", "", 1)
    single = single.replace("%y: ptr = ptradd %x, 4:i64", "")
    check_unchanged(promote_rows, single, APART, False)
    check_unchanged(promote_rows, single, launch(disjoint=True, groupsize=(8, 8)), True)
    function = transformed(promote_rows, single, APART, True)
    assert function.uses("any_lane") and accesses(function)[:4] == [["load"], [], ["store"], ["store"]]


def test_a_row_that_both_sides_of_a_branch_update_is_loaded_before_it():
    side = """%{0}x: ptr = ptradd %p, %at
        %{0}y: ptr = ptradd %{0}x, 4:i64
        %{0}a: float = load[4] %{0}x
        store[4] %{0}y, %{0}a
        store[4] %{0}x, {1}
        br join"""
    text = f"""
        %i: i64 = global_id[0]
        %at: i64 = mul %i, 8:i64
        br %c, left, right
    left:
        {side.format("l", "%f")}
    right:
        {side.format("r", "0.0:float")}
    join:
        ret"""
    assert accesses(transformed(promote_rows, text, APART, False)) == [["load"], [], [], ["store"] * 2]


def test_a_row_whose_paths_meet_only_with_others_stays():
    text = """
        %i: i64 = global_id[0]
        %at: i64 = mul %i, 8:i64
        %x: ptr = ptradd %p, %at
        %y: ptr = ptradd %x, 4:i64
        br %c, first, end
    first:
        store[4] %x, %f
        %less: i1 = icmp[slt] %i, %k
        br %less, left, right
    left:
        store[4] %y, %f
        br end
    right:
        store[4] %y, 0.0:float
        br end
    end:
        ret"""
    check_unchanged(promote_rows, text, APART, False)


@pytest.mark.parametrize(
    "body",
    [
        row(leave=None),
        row(arm="fence"),
        row(arm="store[4] %p, %f"),
        row(arm="store[1] %y, 1:i8"),
        row(arm="%old: float = atomic[fadd] %y, %f"),
        row(last="%b: float = fneg %a"),
    ],
)
def test_a_row_that_may_be_left_or_seen_otherwise_stays(body):
    check_unchanged(promote_rows, body, APART, False)


def test_a_row_of_an_array_that_may_overlap_another_stays():
    check_unchanged(promote_rows, row(), launch(disjoint=False), False)
