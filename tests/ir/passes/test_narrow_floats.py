import pytest

from numba_ka.ir.passes.narrow_floats import narrow_floats
from tests.ir.passes.support import check, find, transformed


def summing(start):
    return f"""
        br round
    round:
        %total: double = phi start {start}:double, round %wide
        %old: float = fptrunc %total
        %new: float = fadd %old, %f
        %wide: double = fpext %new
        br %c, round, end
    end:
        %scaled: double = fmul %total, 3.0:double
        %result: float = fptrunc %scaled
        store[4] %p, %result
        ret"""


def test_a_float64_that_only_holds_float32_values():
    after = """
        br round
    round:
        %total: float = phi start 0.5:float, round %new
        %new: float = fadd %total, %f
        br %c, round, end
    end:
        %result: float = fmul %total, 3.0:float
        store[4] %p, %result
        ret"""
    check(narrow_floats, summing(0.5), after)


def test_a_start_that_float32_lacks_keeps_its_digits():
    assert [i.type for i in find(transformed(narrow_floats, summing(0.1)), "phi", "fmul")] == ["double"] * 2


@pytest.mark.parametrize(
    ("loaded", "extension", "cast", "divisor", "type"),
    [
        ("i8", "zext", "uitofp", 255.0, "float"),
        ("i16", "sext", "sitofp", 3.0, "float"),
        ("i16", "sext", "uitofp", 3.0, "double"),
        ("i32", "sext", "sitofp", 3.0, "double"),
        ("i8", "zext", "sitofp", 0.1, "double"),
    ],
)
def test_a_short_integer_is_a_float32(loaded, extension, cast, divisor, type):
    body = f"""
        %pixel: {loaded} = load[1] %q
        %whole: i64 = {extension} %pixel
        %real: double = {cast} %whole
        %ratio: double = fdiv %real, {divisor}:double
        %result: float = fptrunc %ratio
        store[4] %p, %result
        ret"""
    assert [division.type for division in find(transformed(narrow_floats, body), "fdiv")] == [type]
