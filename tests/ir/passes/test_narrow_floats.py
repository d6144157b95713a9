import numpy as np
import pytest

from numba_ka.ir.passes.narrow_floats import narrow_floats
from tests.ir.passes.support import LAUNCH, check, find, transformed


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
    check(narrow_floats, summing(0.5), after, LAUNCH)


def test_a_start_that_float32_lacks_keeps_its_digits():
    assert [i.type for i in find(transformed(narrow_floats, summing(0.1), LAUNCH), "phi", "fmul")] == [
        "double"
    ] * 2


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
    assert [division.type for division in find(transformed(narrow_floats, body, LAUNCH), "fdiv")] == [type]


@pytest.mark.parametrize(("mask", "type"), [(2**24 - 1, "float"), (2**25 - 1, "double")])
def test_a_ratio_of_bounded_integers_is_narrowed_on_its_side_of_a_branch(mask, type):
    body = f"""
        br %c, divide, end
    divide:
        %whole: i64 = and %k, {mask}:i64
        %real: double = sitofp %whole
        %ratio: double = fdiv 3.0:double, %real
        br end
    end:
        %chosen: double = phi start 0.1:double, divide %ratio
        %result: float = fptrunc %chosen
        store[4] %p, %result
        ret"""
    division, phi = find(transformed(narrow_floats, body, LAUNCH), "fdiv", "phi")
    assert (division.type, phi.type, phi.args[0].value) == (type, "float", float(np.float32(0.1)))
