import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.passes.promote_elements import promote_elements
from tests.ir.passes.support import launch, transformed

LOOP = """
    br head
  head:
    %j: i64 = phi start 0:i64, latch %next
    %more: i1 = icmp[slt] %j, %n
    br %more, body, end
  body:
    br %c, update, latch
  update:
    %at: ptr = ptradd %p, {index}
    %old: i64 = load[8] %at
    %new: i64 = add %old, %j
    store[8] %at, %new
    {other}
    br latch
  latch:
    %next: i64 = add %j, 1:i64
    br head
  end:
    ret
"""
NEIGHBOUR = "%beside: ptr = ptradd %at, {}:i64\n%x: i32 = load[4] %beside\nstore[4] %shared, %x"


@pytest.mark.parametrize(
    ("index", "other", "disjoint", "leaves"),
    [
        ("%k", "", False, True),
        ("%k", NEIGHBOUR.format(8), True, True),
        ("%k", NEIGHBOUR.format(-4), True, True),
        ("%k", NEIGHBOUR.format(4), True, False),
        ("%k", "own_move 4:i64, %q, %shared", True, True),
        ("%k", "own_move 4:i64, %q, %shared", False, False),
        ("%k", "own_move 4:i64, %p, %shared", True, False),
        ("%k", "fence", True, False),
        ("%k", "barrier", True, False),
        ("%j", "", True, False),
    ],
)
def test_a_store_leaves_its_loop_unless_something_could_tell(index, other, disjoint, leaves):
    function = transformed(promote_elements, LOOP.format(index=index, other=other), launch(disjoint=disjoint))
    (home,) = (b for b in function.blocks for i in b.instrs if i.op == "store" and i.alignment == 8)
    assert (home not in ControlFlow(function).loop_of) == leaves
