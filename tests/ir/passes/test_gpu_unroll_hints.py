import pytest

from numba_ka.targets.gpu.unroll_hints import mark_unrolling
from tests.ir.passes.support import check, check_unchanged, counted_loop

LOAD = "%a: float = load[4] %p"


def test_a_short_loop_of_loads_is_marked_on_its_back_edge():
    loop = counted_loop("0:i64", "%n", LOAD)
    check(mark_unrolling, loop, "br[4] test".join(loop.rsplit("br test", 1)))


@pytest.mark.parametrize(
    ("limit", "work"),
    [("9:i64", LOAD), ("%n", "store[4] %p, %f"), ("%n", LOAD + "\n%any: i1 = own_vote %c")],
    ids=["constant bounds", "no load", "items meet"],
)
def test_other_loops_stay(limit, work):
    check_unchanged(mark_unrolling, counted_loop("0:i64", limit, work))
