import pytest

from numba_ka.targets.cpu.codegen.passes.sink_stores import sink_stores
from tests.ir.passes.support import transformed

SIDES = """
    %i: i64 = global_id[0]
    %low: i1 = icmp[slt] %i, %k
    br %low, left, right
  left:
    %at: ptr = ptradd %p, %i
    store[4] %at, 1:i32
    {after}
    br join
  right:
    %again: ptr = ptradd %p, {index}
    store[4] %again, {value}
    br join
  join:
    %x: i32 = phi left %seen, right 0:i32
    store[4] %shared, %x
    ret
"""


@pytest.mark.parametrize(
    ("change", "disjoint", "stores"),
    [
        ({}, True, 2),
        ({}, False, 3),
        ({"after": "%seen: i32 = load[4] %p"}, True, 3),
        ({"after": "fence\n%seen: i32 = load[4] %q"}, True, 3),
        ({"after": "%seen: i32 = trunc %k\nstore[4] %q, %seen"}, True, 3),
        ({"after": "%seen: i32 = trunc %k\nstore[4] %q, %seen"}, False, 4),
        ({"after": "%seen: i32 = trunc %k\nstore[4] %p, %seen"}, True, 4),
        ({"index": "%n"}, True, 3),
        ({"value": "%f"}, True, 3),
    ],
)
def test_stores_to_one_place_become_one_unless_something_could_tell(change, disjoint, stores):
    text = SIDES.format(**{"after": "%seen: i32 = load[4] %q", "index": "%i", "value": "2:i32", **change})
    function = transformed(sink_stores, text, disjoint)
    assert sum(instr.op == "store" for instr in function.instructions()) == stores


def test_what_comes_before_the_branch_is_not_computed_again(monkeypatch):
    monkeypatch.setattr(f"{sink_stores.__module__}.simplify", lambda function: None)
    text = SIDES.format(after="%seen: i32 = load[4] %q", index="%i", value="2:i32")
    text = text.replace("%i: i64 = global_id[0]", "%id: i64 = global_id[0]\n%i: i64 = mul nsw %id, %n")
    function = transformed(sink_stores, text, True)
    assert sum(instr.op == "mul" for instr in function.instructions()) == 1
    assert sum(instr.op == "store" for instr in function.instructions()) == 2
