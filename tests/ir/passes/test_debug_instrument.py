import pytest

from numba_ka.errors import CompileError
from numba_ka.ir.model import constant_of
from numba_ka.ir.program import Facts, Program
from numba_ka.ir.reports.check_sites import AccessSite
from numba_ka.ir.verify import verify
from numba_ka.targets.debug.instrument import instrument
from numba_ka.targets.debug.native import records
from tests.ir.passes.support import LAUNCH, find, parse

SITES = ((AccessSite((), writes=True, size=16), ()),)


def instrumented(lines):
    """Only `%p` counts as written."""
    facts = Facts((), {(0,): ()}, SITES, False, 0, 0)
    program, tables = instrument(Program("f", LAUNCH, parse(lines + "\nret"), facts, ""), ())
    verify(program.function)
    return find(program.function, "call"), tables


@pytest.mark.parametrize(
    ("line", "kind", "size"),
    [
        ("check_access[0] %at", records.WRITE, 16),
        ("store[4] %at, %f", records.WRITE, 4),
        ("%a: i16 = own_fetch %at", records.READ, 2),
        ("%a: i64 = atomic[add] %at, %k", records.ATOMIC_WRITE, 8),
        ("%a: i32 = atomic_load %at", records.ATOMIC_READ, 4),
    ],
)
def test_the_checker_hears_of_each_access(line, kind, size):
    (call,), tables = instrumented(f"%at: ptr = ptradd %p, 24:i64\n{line}")
    number, offset, told_size = map(constant_of, call.args[2:5])
    root = tables.roots[number]
    assert (call.callee, root.path, root.kinds, offset, told_size) == ("ka_touch", (0,), 1 << kind, 24, size)


@pytest.mark.parametrize(
    ("lines", "hooks"),
    [
        ("barrier\nsubgroup_barrier", ["ka_barrier", "ka_subgroup_barrier"]),
        ("%a: i64 = load[8] %q", []),  # cannot race
        ("fence", []),  # nothing could acquire what it publishes
        ("fence\n%a: i64 = atomic_load %p\nreport[0] %a", ["ka_fence", "ka_touch"]),
        ("%a: i64 = shuffle %k, %n\n%b: i64 = add %a, %k", []),
        ("%a: i64 = shuffle %k, %n\n%at: ptr = ptradd %q, %a\n%b: i64 = own_fetch %at", ["ka_absent_lane"]),
    ],
)
def test_the_checker_is_called_only_where_it_could_find_a_fault(lines, hooks):
    assert [call.callee for call in instrumented(lines)[0]] == hooks


@pytest.mark.parametrize("line", ["own_move 4:i64, %q, %p", "%at: ptr = own_align %p"])
def test_an_op_that_it_cannot_follow_is_refused_by_name(line):
    with pytest.raises(CompileError, match=r"`own_(move|align)`"):
        instrumented(line)
