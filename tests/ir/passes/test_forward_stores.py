import pytest

from numba_ka.ir.passes.forward_stores import forward_stores
from tests.ir.passes.support import LAUNCH, check, check_unchanged, counted_loop, launch


def reread(between):
    return f"""
        %next: ptr = ptradd %p, 8:i64
        %half: ptr = ptradd %p, 4:i64
        %far: ptr = ptradd %p, %n
        store[8] %p, %k
        {between}
        %again: i64 = load[8] %p
        store[8] %shared, %again
        ret"""


def test_a_row_that_is_assigned_to_itself_is_not_touched():
    before = """
        %next: ptr = ptradd %p, 8:i64
        store[8] %p, %k
        store[8] %next, %n
        store[8] %q, %n
        %a: i64 = load[8] %p
        %b: i64 = load[8] %next
        store[8] %p, %a
        store[8] %next, %b
        ret"""
    after = "%next: ptr = ptradd %p, 8:i64\nstore[8] %p, %k\nstore[8] %next, %n\nstore[8] %q, %n\nret"
    check(forward_stores, before, after, LAUNCH)


@pytest.mark.parametrize(
    "between",
    [
        "store[4] %half, %f",
        "store[8] %far, %n",
        "%old: i64 = atomic[add] %far, %n",
        "own_move %n, %q, %p",
        "barrier",
        "fence",
        "store[4] %p, %f",
    ],
)
def test_what_may_have_changed_is_loaded_again(between):
    check_unchanged(forward_stores, reread(between), LAUNCH)


def test_arguments_that_may_overlap():
    check_unchanged(forward_stores, reread("store[8] %q, %n"), launch(disjoint=False))


def around_a_loop(work, inside="%seen: i64 = load[8] %p\nstore[8] %shared, %seen"):
    return "store[8] %p, %k" + counted_loop("0:i64", "%n", f"{inside}\n{work}")


def test_a_value_reaches_the_blocks_that_nothing_changes_it_before():
    before, after = (around_a_loop("store[8] %q, %i", *inside) for inside in ([], ["store[8] %shared, %k"]))
    check(forward_stores, before, after, LAUNCH)


@pytest.mark.parametrize("work", ["store[8] %p, %i", "%x: ptr = ptradd %p, %i\nstore[8] %x, %i", "fence"])
def test_a_later_round_sees_what_an_earlier_one_changed(work):
    check_unchanged(forward_stores, around_a_loop(work), LAUNCH)


def test_one_side_of_a_branch_changes_it_for_the_join_and_not_for_the_other():
    def branches(other):
        return f"""
            store[8] %p, %k
            br %c, one, other
        one:
            store[8] %p, %n
            br join
        other:
            {other}
            br join
        join:
            %last: i64 = load[8] %p
            ret %last"""

    before = branches("%seen: i64 = load[8] %p\nstore[8] %q, %seen")
    check(forward_stores, before, branches("store[8] %q, %k"), LAUNCH)
