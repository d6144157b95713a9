from numba_ka.targets.opencl.pocl_workarounds import pin_loads, recompute_positions
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import check, check_unchanged, find, transformed

EXTENT = "%extent: i64 = param ndrange\n"


def test_a_value_loaded_before_a_barrier_goes_through_a_call():
    function = transformed(pin_loads, "%a: i64 = load[8] %p\nbarrier\nstore[8] %q, %a\nret")
    assert find(function, "store")[0].args[1].operation == "umax"
    assert run_group(function, row(1), {"ndrange": [2**40 + 3]}, {(0,): {0: 0}})[2,] == {0: 0}


def test_loads_that_are_safe_to_repeat_or_end_before_the_barrier_stay():
    body = "%a: i32 = load[4] %table\n%b: i32 = load[4] %p\nstore[4] %q, %b\nbarrier\nstore[4] %q, %a\nret"
    check_unchanged(pin_loads, EXTENT + body)


def test_each_stretch_between_barriers_has_its_own_position():
    before = "%i: i64 = local_id[0]\nstore[8] %p, %i\nbarrier\nstore[8] %q, %i\nret"
    after = """
        %zero: i64 = global_offset[0]
        %i: i64 = local_id[0]
        store[8] %p, %i
        barrier
        %again: i64 = add %i, %zero
        store[8] %q, %again
        ret"""
    check(recompute_positions, before, after)


def test_what_comes_from_memory_is_not_recomputed():
    check_unchanged(recompute_positions, "%a: i64 = load[8] %p\n%b: i64 = add %a, 1:i64\nbarrier\nret %b")
