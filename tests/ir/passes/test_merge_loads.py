import pytest

from numba_ka.targets.cpu.codegen.passes.merge_loads import merge_chosen_loads
from tests.ir.passes.support import transformed

CHOICE = """
    %i: i64 = global_id[0]
    %own: ptr = ptradd %p, %i
    %node: i64 = load[8] %own
    %low: i1 = icmp[slt] %node, %k
    br %low, left, right
  left:
    %at: ptr = ptradd %p, {index}
    %a: i32 = load[4] %at
    br join
  right:
    %other: ptr = ptradd %q, {index}
    %b: i32 = load[2] %other
    {effect}
    br join
  join:
    %child: i32 = phi left %a, right %b
    store[4] %shared, %child
    ret
"""


def test_two_gathers_become_one_with_the_lesser_alignment():
    function = transformed(merge_chosen_loads, CHOICE.format(index="%node", effect=""))
    _, merged = (instr for instr in function.instructions() if instr.op == "load")
    assert (merged.args[0].op, merged.alignment) == ("select", 2)


@pytest.mark.parametrize(("index", "effect"), [("%i", ""), ("%node", "store[4] %q, %f")])
def test_contiguous_loads_and_arms_with_effects_stay(index, effect):
    function = transformed(merge_chosen_loads, CHOICE.format(index=index, effect=effect))
    assert sum(instr.op == "load" for instr in function.instructions()) == 3
