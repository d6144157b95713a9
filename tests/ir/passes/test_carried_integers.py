import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.passes.carried_integers import assume_small_carries
from tests.ir.passes.support import LAUNCH, find, parse, transformed


def wandering(step="add %x, %wide", loaded="i32", effect=""):
    return f"""
        %i: i64 = global_id[0]
        %own: ptr = ptradd %q, %i
        %stride: {loaded} = load[1] %own
        %wide: i64 = {"freeze" if loaded == "i64" else "sext"} %stride
        br test
    test:
        %rounds: i64 = phi start 0:i64, round %next
        %x: i64 = phi start 0:i64, round %moved
        %more: i1 = icmp[sle] %x, %rounds
        br %more, round, end
    round:
        {effect}
        %moved: i64 = {step}
        %next: i64 = add %rounds, 1:i64
        br test
    end:
        store[8] %p, %x
        ret"""


def test_a_step_is_tested_once_and_a_sum_in_each_round():
    function = transformed(assume_small_carries, wandering(), LAUNCH)
    flow = ControlFlow(function)
    tested = [block in flow.loop_of for block in flow.order for i in block.instrs if i.op == "expect"]
    assert tested == [False, True]
    assert Ranges(function, LAUNCH, flow).of(find(function, "store")[0].args[1]) == (-(2**28), 2**28 - 1)


@pytest.mark.parametrize(
    "changes",
    [
        {"step": "mul %x, %wide"},
        {"step": "xor %x, %wide"},
        {"step": f"add %x, {2**30}:i64"},
        {"loaded": "i64"},
    ],
)
def test_nothing_is_assumed_of_what_may_well_be_huge(changes):
    assert not assume_small_carries(parse(wandering(**changes)), LAUNCH)


def test_a_loop_with_effects_goes_on_in_a_copy():
    function = transformed(assume_small_carries, wandering(effect="%old: i64 = atomic[add] %p, %x"), LAUNCH)
    ranges = Ranges(function, LAUNCH, ControlFlow(function))
    assert sorted(ranges.fits(atomic.args[1], "i32") for atomic in find(function, "atomic")) == [False, True]
    assert not find(function, "expect")


@pytest.mark.parametrize("effect", ["", "%old: i64 = atomic[add] %p, %x"])
def test_two_sums_may_share_a_chosen_step(effect):
    body = f"""
        %i: i64 = global_id[0]
        %own: ptr = ptradd %q, %i
        %stride: i32 = load[1] %own
        %wide: i64 = sext %stride
        br test
    test:
        %x: i64 = phi start 0:i64, round %moved
        %y: i64 = phi start %wide, round %lowered
        %more: i1 = icmp[sle] %x, %y
        br %more, round, end
    round:
        {effect}
        %behind: i1 = icmp[slt] %y, %k
        %step: i64 = select %behind, %wide, 1:i64
        %moved: i64 = add %x, %step
        %lowered: i64 = sub %y, %step
        br test
    end:
        store[8] %p, %x
        ret"""
    function = transformed(assume_small_carries, body, LAUNCH)
    ranges = Ranges(function, LAUNCH, ControlFlow(function))
    assert any(ranges.fits(difference, "i32") for difference in find(function, "sub"))
