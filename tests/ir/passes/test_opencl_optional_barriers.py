from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.targets.opencl.optional_barriers import withhold_loop_barriers
from tests.ir.passes.support import check_unchanged, counted_loop, transformed

LOOP = counted_loop("0:i64", "%n")
PARTING = "%mine: i1 = load[1] %private\nbr %mine, left, right\nleft:\nfence\nret\nright:\nret"


def test_a_loop_after_which_items_part_looks_as_if_they_parted_in_it():
    function = transformed(withhold_loop_barriers, LOOP.removesuffix("ret") + PARTING, 1)
    assert function.uses("global_offset")
    assert len(Uniformity(function, normalize(function)).divergence.loops) == 1


def test_a_loop_after_which_they_stay_together_stays():
    check_unchanged(withhold_loop_barriers, LOOP, 1)
