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
    first, *between, last = accesses(transformed(promote_rows, row(), APART))
    assert (first, any(between), last) == (["load"] * 2, False, ["store"] * 3)


def test_a_store_that_only_some_items_make_stays_where_it_is():
    function = transformed(promote_rows, row(last="%b: float = load[4] %y"), APART)
    assert accesses(function)[1:] == [["store"], ["store"] * 2]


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
    check_unchanged(promote_rows, body, APART)


def test_a_row_of_an_array_that_may_overlap_another_stays():
    check_unchanged(promote_rows, row(), launch(disjoint=False))
