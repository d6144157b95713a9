import pytest

from numba_ka.errors import CompileError
from numba_ka.ir.passes.declarations import (
    expand_global_ids,
    fix_sizes,
    narrow_on_host,
    number_reports,
    resolve_buffers,
    resolve_geometry,
)
from numba_ka.specialization import Parameter
from tests.ir.passes.support import check, check_unchanged, launch, parse


def test_geometry_becomes_parameters_but_for_a_start_at_zero():
    before = "%a: i64 = range_start[0]\n%b: i64 = range_start[1]\n%e: i64 = ndrange[1]\nexit\nret %a, %b, %e"
    after = "%b: i64 = param range_start axis=1\n%e: i64 = param ndrange axis=1\nret 0:i64, %b, %e"
    check(resolve_geometry, before, after, launch(groupsize=(4, 8), range_signs=(0, -1)))


def test_a_global_id_is_made_of_the_group_and_the_local_id():
    after = """
        %group: i64 = group_id[1]
        %first: i64 = mul %group, 8:i64
        %local: i64 = local_id[1]
        %i: i64 = add %first, %local
        ret %i"""
    check(expand_global_ids, "%i: i64 = global_id[1]\nret %i", after, (4, 8))


def test_only_the_sizes_that_the_launch_fixes_become_constants():
    rows = "%rows: i64 = param shape path=0\n"
    before = rows + "%columns: i64 = param shape path=0 axis=1\n"
    fixed = launch(sizes=((Parameter("shape", "i64", (0,), 1), 3),))
    check(fix_sizes, before + "ret %rows, %columns", before + "ret %rows, 3:i64", fixed)


def test_each_place_or_name_gets_one_buffer():
    before = """
        %a: ptr = private 8:i64, 4:i64, 2:i64, 3:i64
        %b: ptr = private 8:i64, 4:i64, 2:i64, 3:i64
        %d: ptr = shared[dynamic] 1:i64, 1:i64, 5:i64
        %e: ptr = shared[dynamic] 1:i64, 1:i64, 5:i64
        ret %a, %b, %d, %e"""
    after = """
        %a: ptr = buffer private size=24 align=8 shape=2,3
        %b: ptr = buffer private size=24 align=8 shape=2,3
        %d: ptr = buffer shared size=5 align=1 shape=5
        ret %a, %b, %d, %d"""
    check(resolve_buffers, before, after)


@pytest.mark.parametrize(
    ("extent", "complaint"), [("%n", "not known at compile time"), ("-1:i64", "negative")]
)
def test_a_buffer_needs_a_constant_shape(extent, complaint):
    with pytest.raises(CompileError, match=complaint):
        resolve_buffers(parse(f"%a: ptr = shared 4:i64, 4:i64, {extent}\nret %a"))


def test_the_host_rounds_an_argument_but_nothing_else():
    declared = "%x: double = param value path=6\n"
    after = declared + "%a: float = param narrowed path=6\nret %a"
    check(narrow_on_host, declared + "%a: float = fptrunc %x\nret %a", after)
    check_unchanged(narrow_on_host, "%x: double = load[8] %p\n%a: float = fptrunc %x\nret %a")


def test_reports_are_numbered_by_site_and_place():
    before = "report 90:i64, %k\ncheck_access 70:i64, %p\nreport 90:i64, %n\nret"
    after = "report[0] %k\ncheck_access[1] %p\nreport[2] %n\nret"
    reports = check(number_reports, before, after, {70: "access", 90: "print"})
    assert [site for site, _ in reports] == ["print", "access", "print"]
