"""The interpreter holds each result to OpenCL's rule: all items reach a barrier, or none does."""

import pytest

from numba_ka.ir.passes.convergence import dispatch_states, predicate_states, states_of
from numba_ka.ir.verify import verify
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, counted_loop, find, parse, store_at

LOCAL = "%local: i64 = local_id[0]\n"
# Item m runs m rounds, and leaves in its cell the number of the last.
STAIRS = LOCAL + counted_loop("0:i64", "%local", "barrier\n" + store_at("%local", "%i"))


def woven(weave, body):
    function = parse(body)
    weave(function, states_of(function, LAUNCH), 1)
    verify(function)
    return function


def test_the_interpreter_sees_an_item_miss_a_barrier():
    with pytest.raises(AssertionError, match="parted"):
        run_group(parse(STAIRS), row(4))


@pytest.mark.parametrize("weave", [predicate_states, dispatch_states])
def test_items_that_have_returned_still_reach_each_barrier(weave):
    assert run_group(woven(weave, STAIRS), row(4))[0,] == {1: 0, 2: 1, 3: 2}


def test_a_path_without_forks_needs_no_vote():
    body = LOCAL + "%in: i1 = icmp[ne] %local, 1:i64\nbr %in, go, end\nend:\nret\ngo:\nbarrier\n"
    function = woven(predicate_states, body + store_at("%local", "7:i64") + "\nret")
    assert (len(find(function, "barrier")), function.buffers()) == (1, [])
    assert run_group(function, row(3))[0,] == {0: 7, 2: 7}


@pytest.mark.parametrize(("op", "by_all"), [("udiv", True), ("own_inverse", False)])
def test_bystanders_advance_a_shared_counter_unless_that_could_trap(op, by_all):
    body = f"""
        br round
    round:
        %i: i64 = phi start %k, round %next
        barrier
        store[8] %p, %i
        %next: i64 = {op} %i, 7:i64
        %mine: i1 = load[1] %private
        br %mine, round, end
    end:
        ret"""
    function = woven(predicate_states, body)
    (step,), (store,) = (
        find(function, op),
        [i for i in find(function, "store") if i.args[0] in function.params],
    )
    running = next(block for block in function.blocks if store in block.instrs)
    assert (step not in running.instrs) == by_all


def test_items_at_different_barriers_are_dispatched_through_one():
    body = f"""{LOCAL}
        %first: i1 = icmp[eq] %local, 0:i64
        br %first, reader, writer
    reader:
        barrier
        %word: i64 = load[8] %shared
        store[8] %p, %word
        ret
    writer:
        store[8] %shared, 5:i64
        subgroup_barrier
        store[8] %shared, 6:i64
        barrier
        ret"""
    assert run_group(woven(dispatch_states, body), row(2))[0,] == {0: 6}
