import pytest

from numba_ka.ir.model import i64
from numba_ka.ir.verify import verify
from numba_ka.targets.cpu.codegen.passes.position_tables import tabulate_positions
from tests.ir.passes.support import LAUNCH, find, parse


def window(axis=0, stride=4, condition="1:i1", work="math[cos] %entry"):
    """`if condition: p[0] = work(q[position * stride])`"""
    return f"""
        %x: i64 = global_id[{axis}]
        %offset: i64 = mul %x, {stride}:i64
        %at: ptr = ptradd %q, %offset
        br {condition}, then, end
    then:
        %entry: float = load[4] %at
        %result: float = {work}
        store[4] %p, %result
        br end
    end:
        ret""".replace("br 1:i1, then, end", "br then")


@pytest.mark.parametrize(
    ("changes", "tabulated"),
    [
        ({}, True),
        ({"work": "fneg %entry", "stride": 12}, True),
        ({"work": "fneg %entry"}, False),
        ({"axis": 1}, False),
        ({"condition": "%c"}, False),
    ],
)
def test_a_table_takes_what_is_costly_and_sure_to_be_loaded(changes, tabulated):
    function = parse(window(**changes))
    filling = tabulate_positions(function, LAUNCH, ("global_id", 0), 64, i64(0))
    assert bool(filling) == bool(function.buffers("shared")) == tabulated
    if filling:
        verify(function)
        verify(filling)
        assert len(find(filling, "math", "fneg")) == 1 and not find(function, "math", "fneg")


@pytest.mark.parametrize(
    ("test", "tabulated"),
    [("icmp[slt] %x, %n", True), ("icmp[eq] %x, %n", False), ("icmp[slt] %entry, %n", False)],
)
def test_no_table_for_what_few_items_may_need(test, tabulated):
    function = parse(f"""
        %x: i64 = global_id[0]
        %entry: i64 = load[8] %q
        %enters: i1 = {test}
        br %enters, then, end
    then:
        %real: float = sitofp %x
        %result: float = math[cos] %real
        store[4] %p, %result
        br end
    end:
        ret""")
    assert bool(tabulate_positions(function, LAUNCH, ("global_id", 0), 64, i64(0))) == tabulated
