from numba_ka.ir.passes.running_items import lower_running
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import LAUNCH, check, check_unchanged, launch, store_at, transformed


def test_where_nobody_leaves_the_geometry_has_the_answer():
    before = "barrier\n%rank: i64 = running_rank\n%count: i64 = running_count\nret %rank, %count"
    check(lower_running, before, "%rank: i64 = local_id[0]\nbarrier\nret %rank, 64:i64", LAUNCH)


def test_a_partial_group_counts_only_its_items():
    before = "barrier\n%count: i64 = running_count\nstore[8] %p, %count\nret"
    function = transformed(lower_running, before, launch(whole_groups=False))
    assert run_group(function, row(5), {"ndrange": [5]})[0,] == {0: 5}


def test_items_that_have_left_are_not_counted():
    before = f"""
        %local: i64 = local_id[0]
        %rest: i64 = urem %local, 3:i64
        %stays: i1 = icmp[eq] %rest, 0:i64
        br %stays, go, end
    go:
        barrier
        %rank: i64 = running_rank
        %count: i64 = running_count
        barrier
        {store_at("%rank", "%local")}
        store[8] %q, %count
        br end
    end:
        ret"""
    arrays = run_group(transformed(lower_running, before, LAUNCH), row(64), all_meet=False)
    assert (arrays[0,], arrays[2,]) == (dict(enumerate(range(0, 64, 3))), {0: 22})


def test_a_function_that_does_not_ask_stays():
    check_unchanged(lower_running, "barrier\nret", LAUNCH)
