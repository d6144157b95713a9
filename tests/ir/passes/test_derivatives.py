"""The passes around differentiation. tests/conformance/derivatives checks the derivatives themselves."""

import math

import pytest

from numba_ka.ir.derivatives.bystanders import keep_items_together, leaves_early, mark_exits
from numba_ka.ir.derivatives.collectives import clear_before_products, keep_derivatives_through_rounding
from numba_ka.ir.derivatives.pointers import root_of, separate_arrays
from numba_ka.ir.derivatives.pruning import Taped
from numba_ka.ir.derivatives.tape import place_tape
from numba_ka.ir.derivatives.transform import remove_marks
from numba_ka.ir.model import TRUE, Param
from numba_ka.specialization import Derivative, Options
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check, find, launch, store_at, transformed

REVERSE = launch(options=Options(derivative=Derivative(True, ((0,),), 6)), groupsize=(4,), whole_groups=True)


def leaving(before):
    return f"""
        %i: i64 = local_id[0]
        {before}
        %last: i1 = icmp[eq] %i, 3:i64
        br %last, end, rest
    rest:
        %total: i64 = group_reduce[add] %i
        {store_at("%i", "%total")}
        br end
    end:
        ret"""


@pytest.mark.parametrize(("before", "is_early"), [("", False), ("store[8] %q, %i", True), ("barrier", True)])
def test_only_an_item_that_has_done_nothing_may_simply_leave(before, is_early):
    function = transformed(mark_exits, leaving(before), {})
    assert (leaves_early(function, REVERSE), bool(find(function, "exit"))) == (is_early, not is_early)


def test_an_item_that_stays_on_adds_nothing_to_a_sum():
    function = transformed(keep_items_together, leaving("barrier"), REVERSE)
    assert not find(function, "group_reduce") and len(find(function, "ret")) == 1


def test_a_choice_of_arrays_becomes_a_branch():
    body = "%r: ptr = select %c, %p, %q\n%at: ptr = ptradd %r, 8:i64\nstore[8] %at, %k\nret"
    function = transformed(separate_arrays, body, LAUNCH)
    assert all(isinstance(root_of(store.args[0]), Param) for store in find(function, "store"))
    for choice, path in ((1, (0,)), (0, (2,))):
        assert dict(run_group(function, row(1), {(3,): 7, (4,): choice})) == {path: {8: 7}}


def test_a_product_that_overwrites_adds_to_zeros():
    views = "%p, %n, 4:i64, %p, %n, 4:i64, %q, %n, 4:i64"
    body = f"group_matmul[float32_float32_float32] {views}, %n, %n, %n, 0:i1\nret"
    function = transformed(clear_before_products, body)
    assert find(function, "group_matmul")[0].args[-1] == TRUE and len(find(function, "store")) == 1


def test_marks_come_and_go():
    body = "%h: i16 = to_half %f\n%g: float = from_half %h\nstore[4] %p, %g\nret"
    function = transformed(keep_derivatives_through_rounding, body)
    assert find(function, "store")[0].args[1].op == "differential"
    marked = (
        "%at: ptr = indexed %p, %k, 4:i64\n%g: float = stop_gradient %f\npunned %p\nstore[4] %at, %g\nret"
    )
    check(remove_marks, marked, "%b: i64 = mul %k, 4:i64\n%at: ptr = ptradd %p, %b\nstore[4] %at, %f\nret")


@pytest.mark.parametrize(("runs", "private"), [(10, [80]), (math.inf, [])])
def test_a_short_tape_is_private_memory(runs, private):
    body = "push[0] %k\nturn\n%back: i64 = pop[0]\nstore[8] %p, %back\nret"
    function = transformed(place_tape, body, REVERSE, {0: Taped((), runs)}, [])
    assert [buffer.size for buffer in function.buffers("private")] == private
    if private:
        assert run_group(function, row(1), {(3,): -(2**40) - 5})[0,] == {0: -(2**40) - 5}
