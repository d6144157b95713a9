from numba_ka.targets.opencl.work_sizes import WorkSizes, place_items, read_registers
from tests.ir.passes.support import check


def test_the_last_axis_is_the_first_dimension():
    ids = "%i: i64 = global_id[{}]\n%j: i64 = local_id[{}]\nret %i, %j"
    check(place_items, ids.format(0, 1), ids.format(1, 0), (4, 8), WorkSizes((8, 4), False, 32))


def test_leading_axes_share_the_third_dimension():
    after = """
        %first: i64 = param num_groups
        %second: i64 = param num_groups axis=1
        %z: i64 = group_id[2]
        %i: i64 = udiv %z, %second
        ret %i"""
    check(place_items, "%i: i64 = group_id[0]\nret %i", after, (1, 2, 4, 8), WorkSizes((8, 4, 2), False, 64))


def test_a_flat_group_has_one_dimension():
    after = "%x: i64 = local_id[0]\n%j: i64 = urem %x, 5:i64\nret %j"
    check(place_items, "%j: i64 = local_id[1]\nret %j", after, (3, 5), WorkSizes((15, 1), True, 15))


def test_registers_are_asked_of_opencl():
    after = "%wide: i64 = local_size[1]\n%a: i32 = trunc %wide\nret %a"
    check(read_registers, "%a: i32 = register[ntid.y] 257:i32\nret %a", after)
