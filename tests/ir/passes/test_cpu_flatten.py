import numpy as np

from numba_ka.targets.cpu.codegen.passes.flatten import flatten_group, flatten_items
from tests.ir.passes.interpreter import row, run_group
from tests.ir.passes.support import check, launch, parse, store_at


def test_one_number_gives_each_axis_its_id():
    before = "%i: i64 = global_id[0]\n%j: i64 = global_id[1]\nret %i, %j"
    after = """
        %rows: i64 = param ndrange
        %columns: i64 = param ndrange axis=1
        %number: i64 = global_id[0]
        %j: i64 = urem %number, %columns
        %i: i64 = udiv %number, %columns
        br body
    body:
        ret %i, %j"""
    check(flatten_items, before, after, 2)


def test_the_items_of_a_flat_group_outside_ndrange_do_nothing():
    function = parse(f"""
        %i: i64 = local_id[0]
        %j: i64 = local_id[1]
        %tens: i64 = mul %i, 10:i64
        %digits: i64 = add %tens, %j
        {store_at("%digits", "1:i64")}
        ret""")
    assert flatten_group(function, launch(groupsize=(3, 5), whole_groups=False)) == (15,)
    positions = [position | {"group_id": [0, 1]} for position in row(15)]
    assert list(run_group(function, positions, {"ndrange": [2, 8]})[0,]) == [
        10 * i + j for i, j in np.ndindex(2, 3)
    ]
