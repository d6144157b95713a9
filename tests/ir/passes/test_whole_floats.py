import pytest

from numba_ka.ir.passes.narrow_roots import narrow_roots
from numba_ka.ir.passes.whole_floats import compute_wholes_as_integers
from tests.ir.passes.support import LAUNCH, find, transformed

PIXEL = "%byte: i8 = load[1] %q\n%pixel: i64 = zext %byte\n%real: double = sitofp %pixel\n"


@pytest.mark.parametrize(
    ("start", "rounds", "stays"),
    [(0.0, "9:i64", False), (0.5, "9:i64", True), (-0.0, "9:i64", True), (0.0, "%n", True)],
)
def test_a_bounded_sum_of_pixels_is_an_integer(start, rounds, stays):
    body = f"""
        br test
    test:
        %i: i64 = phi start 0:i64, round %next
        %total: double = phi start {start}:double, round %sum
        %more: i1 = icmp[slt] %i, {rounds}
        br %more, round, end
    round:
        {PIXEL}
        %sum: double = fadd %total, %real
        %next: i64 = add %i, 1:i64
        br test
    end:
        store[8] %p, %total
        ret"""
    assert bool(find(transformed(compute_wholes_as_integers, body, LAUNCH), "fadd")) == stays


@pytest.mark.parametrize(
    ("use", "type"),
    [
        ("i64 = fptosi %root", "float"),
        ("float = fptrunc %root", "float"),
        ("i1 = fcmp[olt] %root, 7.0:double", "float"),
        ("i1 = fcmp[olt] %root, 7.1:double", "double"),
        ("double = fadd %root, 0.5:double", "double"),
    ],
)
def test_a_root_is_narrowed_where_no_use_can_tell(use, type):
    body = f"{PIXEL}%root: double = math[sqrt] %real\n%result: {use}\nstore[1] %p, %result\nret"
    assert [root.type for root in find(transformed(narrow_roots, body, LAUNCH), "math")] == [type]
