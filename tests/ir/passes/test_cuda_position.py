import numpy as np

from numba_ka.targets.gpu.grid import FIRST_BLOCK, Arrangement
from numba_ka.targets.gpu.nvidia.hardware import HARDWARE
from numba_ka.targets.gpu.position import lower_positions
from tests.ir.passes.interpreter import run_group
from tests.ir.passes.support import launch, transformed


def position(op, specialization, arrangement, thread, block, first_block=(0, 0, 0), **geometry):
    """Threads and blocks are given as x, y, z."""
    lines = (
        f"%id{n}: i64 = {op}[{n}]\n%at{n}: ptr = ptradd %p, {n}:i64\nstore[1] %at{n}, %id{n}\n"
        for n in range(len(specialization.groupsize))
    )
    function = transformed(lower_positions, "".join(lines) + "ret", specialization, arrangement)
    registers = {
        f"{name}.{axis}": value
        for name, values in {"tid": thread, "ctaid": block, "ntid": arrangement.block}.items()
        for axis, value in zip("xyz", values, strict=True)
    }
    arguments = geometry | {FIRST_BLOCK[0].path: first_block}
    return tuple(run_group(function, [{"register": registers}], arguments)[0,].values())


def test_the_last_axis_is_x_and_the_leading_ones_share_z():
    specialization = launch(groupsize=(2, 3, 4, 5))
    arrangement = Arrangement(HARDWARE, grouped=True, block=(5, 4, 6), width=32)
    where = {"thread": (4, 3, 5), "block": (7, 8, 9), "num_groups": [3, 4, 10, 10]}
    assert position("local_id", specialization, arrangement, **where) == (*np.unravel_index(5, (2, 3)), 3, 4)
    assert position("group_id", specialization, arrangement, **where) == (*np.unravel_index(9, (3, 4)), 8, 7)


def test_a_piece_of_a_large_grid_counts_from_its_first_block():
    arrangement = Arrangement(HARDWARE, grouped=False, block=(256, 1, 1), width=32)
    found = position("global_id", launch(small=False), arrangement, (3, 0, 0), (2, 0, 0), (2**31, 0, 0))
    assert found == ((2**31 + 2) * 256 + 3,)


def test_a_thread_with_several_neighbouring_items_has_the_first():
    arrangement = Arrangement(HARDWARE, grouped=False, block=(256, 1, 1), width=32, items=4)
    assert position("global_id", launch(), arrangement, (3, 0, 0), (2, 0, 0)) == ((2 * 256 + 3) * 4,)
