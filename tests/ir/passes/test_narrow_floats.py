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
