import pytest

from numba_ka.ir.text_reader import read_text
from numba_ka.targets.opencl.intel_workarounds import (
    hide_angles,
    hide_bounds,
    hide_counts,
    hide_negations,
    hide_states,
    hide_strides,
    hide_subtractions,
    join_chosen_arrays,
)
from tests.ir.passes.support import LAUNCH, check, check_unchanged, counted_loop, find, transformed

ZERO = "%zero: i64 = global_offset[0]\n"
POSITIONS = "%i: i64 = global_id[0]\n%j: i64 = global_id[1]\n%twice: i64 = mul %i, 2:i64\n"


def test_a_sum_of_two_terms_along_one_axis_is_hidden():
    after = ZERO + "%hidden: i64 = or %twice, %zero\n%a: i64 = add %i, %hidden\nret %a"
    check(hide_strides, POSITIONS + "%a: i64 = add %i, %twice\nret %a", POSITIONS + after)


def test_a_row_major_index_stays():
    check_unchanged(hide_strides, POSITIONS + "%a: i64 = add %twice, %j\nret %a")


IN_GROUPS = """
    %group: i64 = group_id[0]
    %me: i64 = local_id[0]
    %first: i64 = mul %group, 48:i64
    %index: i64 = add %first, %me
"""


@pytest.mark.parametrize(
    ("test", "stays"),
    [
        ("i1 = icmp[slt] %i, %n", True),
        ("i1 = icmp[sge] %i, 1:i64", True),
        ("i1 = icmp[slt] %index, %n", True),
        ("i1 = icmp[eq] %group, %n", True),
        ("i1 = icmp[sle] %index, %n", False),
        ("i1 = icmp[sge] %i, %k", False),
        ("i1 = icmp[uge] %i, %n", False),
        ("i1 = icmp[slt] %n, %twice", False),
        ("i1 = icmp[eq] %me, %n", False),
        ("i64 = math[smin] %twice, %n", False),
    ],
)
def test_only_plain_guards_may_become_bounds(test, stays):
    body = f"{POSITIONS}{IN_GROUPS}%a: {test}\n"
    assert bool(find(transformed(hide_bounds, body + "ret %a", LAUNCH), "global_offset")) != stays
    check_unchanged(hide_bounds, body + "barrier\nret %a", LAUNCH)


NEGATION = "%x: double = load[8] %p\n%a: double = fneg %x\n"


def test_a_negation_beside_a_barrier_flips_a_hidden_bit():
    after = f"""
        %x: double = load[8] %p
        %bits: i64 = bitcast %x
        {ZERO}
        %sign: i64 = or 0x8000000000000000:i64, %zero
        %flipped: i64 = xor %bits, %sign
        %a: double = bitcast %flipped
        barrier
        ret %a"""
    check(hide_negations, NEGATION + "barrier\nret %a", after)


def test_other_factors_and_kernels_without_barriers_stay():
    check_unchanged(hide_negations, NEGATION + "ret %a")
    check_unchanged(hide_negations, "%a: float = fmul %f, -2.0:float\nbarrier\nret %a")


def dispatch(first):
    return f"""
        br round
    round:
        %state: i64 = phi start {first}, round %next
        %done: i1 = icmp[eq] %state, 2:i64
        %next: i64 = select %c, 1:i64, 2:i64
        barrier
        br %done, end, round
    end:
        ret"""


def test_the_first_state_of_a_loop_around_a_barrier_is_hidden():
    check(hide_states, dispatch("0:i64"), ZERO + "%first: i64 = or 0:i64, %zero" + dispatch("%first"))


def test_a_counter_stays():
    check_unchanged(hide_states, counted_loop("0:i64", "8:i64", "barrier"))


def test_an_integer_that_a_loop_stores_is_hidden():
    after = ZERO + "%hidden: i64 = or %i, %zero\nstore[8] %p, %hidden"
    check(hide_counts, counted_loop("0:i64", "%n"), counted_loop("0:i64", "%n", after))


def test_a_cosine_beside_a_sine_has_its_angle_hidden():
    sine, cosine = (
        "%s: float = math[sin] %f\nstore[4] %p, %s\n",
        "%x: float = math[cos] %f\nstore[4] %q, %x\nret",
    )
    check_unchanged(hide_angles, cosine)
    angles = [call.args[0] for call in find(transformed(hide_angles, sine + cosine), "math")]
    assert angles[0] is not angles[1]


def test_other_stores_stay():
    check_unchanged(hide_counts, "store[8] %p, %n\nret")
    check_unchanged(hide_counts, counted_loop("0:i64", "%n", "store[4] %p, %f"))
    check_unchanged(hide_counts, counted_loop("0:i64", "%n", "store[8] %p, %i\nbarrier"))


def test_private_arrays_that_are_chosen_between_become_one():
    function = read_text("""
        %c: i1 = param value path=0
        %a: ptr = buffer private size=24 align=8
        %b: ptr = buffer private size=16 align=16
        %alone: ptr = buffer private size=4 align=4
    start:
        %chosen: ptr = select %c, %a, %b
        store[8] %chosen, 1:i64
        store[4] %alone, 1:i32
        ret""")
    join_chosen_arrays(function)
    assert [(buffer.size, buffer.alignment) for buffer in function.buffers()] == [(48, 16), (4, 4)]
    assert [instr.args[1].value for instr in function.instructions() if instr.op == "ptradd"] == [0, 32]


@pytest.mark.parametrize(
    ("step", "is_hidden"),
    [
        ("sub %total, %i", True),
        ("add %total, %negated", True),
        ("add %total, %i", False),
        ("sub %total, 3:i64", False),
    ],
)
def test_what_a_loop_takes_from_its_total_is_added_hidden(step, is_hidden):
    work = f"%negated: i64 = mul %i, -1:i64\n%rest: i64 = {step}\nstore[8] %p, %rest"
    body = counted_loop("0:i64", "%n", work).replace(
        "%more:", "%total: i64 = phi start %k, round %rest\n%more:"
    )
    function = transformed(hide_subtractions, body)
    assert bool(find(function, "global_offset")) == is_hidden
    assert not is_hidden or find(function, "store")[0].args[1].op == "add"
