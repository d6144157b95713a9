import pytest

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.verify import verify
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes
from numba_ka.targets.cpu.codegen.passes.packets import form_packets
from tests.ir.passes.support import LAUNCH, find, parse

GANG = Gang.of_row(1, 8)


def walk(index):
    """`for k in range(p[index], ...): q[item] = p[k]`"""
    return f"""
        %item: i64 = global_id[0]
        %own: i64 = mul %item, 8:i64
        %at: ptr = ptradd %p, %own
        %owner: i64 = load[8] %at
        %entry: ptr = ptradd %p, {index}
        %first: i64 = load[8] %entry
        br test
    test:
        %i: i64 = phi start %first, round %next
        %more: i1 = icmp[slt] %i, %n
        br %more, round, end
    round:
        %cell: ptr = ptradd %p, %i
        %value: i64 = load[8] %cell
        %out: ptr = ptradd %q, %own
        store[8] %out, %value
        %next: i64 = add %i, 8:i64
        br test
    end:
        ret"""


@pytest.mark.parametrize(("index", "shared"), [("%owner", True), ("%own", False)])
def test_only_a_list_that_items_may_share_loses_its_gather(index, shared):
    function = parse(walk(index))
    assert form_packets(function, LAUNCH, GANG) == shared
    verify(function)
    assert Shapes(ControlFlow(function), GANG).is_uniform(find(function, "load")[-1]) == shared
