import pytest

from numba_ka.ir.verify import verify
from numba_ka.targets.cpu.codegen.passes.tabulate import tabulate
from tests.ir.passes.support import LAUNCH, find, parse


def channel(name, loaded="i8", call="math[pow] %real{0}, %f"):
    return f"""
        %at{name}: ptr = ptradd %q, %{name}
        %pixel{name}: {loaded} = load[1] %at{name}
        %whole{name}: i32 = sext %pixel{name}
        %real{name}: float = sitofp %whole{name}
        %result{name}: float = {call.format(name)}
        store[4] %p, %result{name}"""


def tabulated(*channels):
    function = parse(f"%i: i64 = global_id[0]\n%j: i64 = add %i, 1:i64{''.join(channels)}\nret")
    fillings = tabulate(function, LAUNCH)
    for each in (function, *(filling.function for filling in fillings)):
        verify(each)
    return [filling.entries for filling in fillings], len(find(function, "math"))


def test_equal_formulas_share_a_table():
    assert tabulated(channel("i"), channel("j")) == ([256], 0)
    assert tabulated(channel("i"), channel("j", call="math[pow] %f, %real{0}")) == ([256, 256], 0)


@pytest.mark.parametrize("body", [channel("i", "i16"), channel("n"), channel("i", call="math[exp] %real{0}")])
def test_no_table_for_what_is_wide_uniform_or_cheap(body):
    assert tabulated(body) == ([], 1)


def test_no_table_for_two_sources():
    assert tabulated(channel("i", call="fneg %real{0}"), channel("j", call="math[pow] %reali, %realj")) == (
        [],
        1,
    )
