from numba_ka.ir.passes.state_machine import cut_at_barriers
from tests.ir.passes.support import LAUNCH, assert_body, counted_loop, find, parse

TO_STATE_1 = "\ngoto 1:i32\nret 1:i32"
FINISH = "\nret -1:i32"
EARLY_EXIT = "%i: i64 = local_id[0]\n%in: i1 = icmp[slt] %i, %n\nbr %in, go, end\nend:\nret\ngo:\n"


def cut(body, **options):
    function = parse(body)
    machine = cut_at_barriers(function, LAUNCH, **options)
    assert_body(function, body)
    return machine


def assert_states(machine, *bodies):
    for state, body in zip(machine.states, bodies, strict=True):
        assert_body(state.function, body)


def test_a_function_without_barriers_is_one_state():
    assert_states(cut("fence\nret"), "fence" + FINISH)


def test_a_loaded_value_crosses_a_barrier_in_a_slot():
    machine = cut("%a: float = load[4] %private\nbarrier\nstore[4] %p, %a\nret")
    slot = "$a: float = slot varying\n"
    first = slot + "%a: float = load[4] %private\nsave[$a] %a" + TO_STATE_1
    assert_states(machine, first, slot + "%a: float = restore[$a]\nstore[4] %p, %a" + FINISH)
    assert machine.lockstep and not machine.early_exit


def test_an_index_is_computed_again():
    index = "%i: i64 = local_id[0]\n%at: ptr = ptradd %p, %i\n"
    machine = cut(index + "barrier\nstore[4] %at, %f\nret")
    assert_states(machine, TO_STATE_1, index + "store[4] %at, %f" + FINISH)


def test_a_reduction_straddles_its_cut():
    machine = cut("%sum: float = group_reduce[fadd] %f\nstore[4] %p, %sum\nret")
    total = "$r: float = reduction fadd\n"
    last = total + "%sum: float = reduced[$r]\nstore[4] %p, %sum" + FINISH
    assert_states(machine, total + "accumulate[$r] %f" + TO_STATE_1, last)


def test_a_counter_that_all_items_share_is_kept_once():
    machine = cut(counted_loop("0:i64", "%n", "barrier"))
    assert machine.lockstep and [slot.uniform for slot in machine.slots] == [True]
    assert [state.successors for state in machine.states] == [[1], [2], [1]]
    assert [state.barrier is not None for state in machine.states] == [False, False, True]


def test_of_a_counter_with_each_items_own_start_only_the_steps_are_kept():
    machine = cut("%local: i64 = local_id[0]" + counted_loop("%local", "%n", "barrier", step=64))
    assert machine.lockstep and machine.early_exit
    assert [slot.uniform for slot in machine.slots] == [True]


def test_items_that_return_keep_the_rest_in_lockstep():
    machine = cut(EARLY_EXIT + "barrier\nret")
    assert machine.lockstep and [state.parts for state in machine.states] == [True, False]


def test_any_op_at_which_a_group_meets_starts_a_state():
    machine = cut(EARLY_EXIT + "%any: i1 = own_vote %c\nret")
    assert machine.early_exit
    assert_body(machine.states[1].function, "%any: i1 = own_vote %c" + FINISH)


APART = """
    %same: i64 = load[8] %q
    %mine: i1 = load[1] %private
    br %mine, left, right
left:
    barrier
    br end
right:
    barrier
    br end
end:
    %other: i64 = shuffle %same, 0:i64
    ret"""


def test_items_at_different_barriers_share_no_slot():
    machine = cut(APART)
    assert not machine.lockstep and [slot.uniform for slot in machine.slots] == [False]
    assert [len(find(state.function, "shuffle")) for state in machine.states] == [0, 1, 1]


def test_lanes_can_reconverge_in_a_last_state():
    machine = cut(APART, reconverge=True)
    assert [len(find(state.function, "shuffle")) for state in machine.states] == [0, 0, 0, 1]
