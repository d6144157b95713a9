from numba_ka.ir.passes.partial_groups import exclude_outside_items
from tests.ir.passes.support import LAUNCH, check, check_unchanged, launch

GUARDED = """
    %inside: i1 = icmp[slt] %i, %extent
    br %inside, body, leave
body:
    fence
    ret
leave:
    ret"""


def test_without_groups_the_global_id_is_tested():
    after = "%extent: i64 = param ndrange\n%i: i64 = global_id[0]" + GUARDED
    check(exclude_outside_items, "fence\nret", after, launch(whole_groups=False), False)


def test_in_groups_an_axis_of_size_one_needs_no_test():
    position = """
        %extent: i64 = param ndrange axis=1
        %group: i64 = group_id[1]
        %first: i64 = mul %group, 8:i64
        %local: i64 = local_id[1]
        %i: i64 = add %first, %local"""
    partial = launch(whole_groups=False, groupsize=(1, 8))
    check(exclude_outside_items, "fence\nret", position + GUARDED, partial, True)


def test_whole_groups_need_no_test():
    check_unchanged(exclude_outside_items, "fence\nret", LAUNCH, True)
