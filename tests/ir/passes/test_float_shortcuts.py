from numba_ka.ir.passes.float_shortcuts import clamp_before_converting, shorten_fmod, shorten_half_powers
from tests.ir.passes.support import check_unchanged, find, transformed

CLAMPED = """
    %cast: i64 = fptosi %f
    %whole: i64 = freeze %cast
    %above: i64 = math[smax] %whole, 0:i64
    %within: i64 = math[smin] %above, {}
    store[8] %p, %within
    ret"""


def test_a_conversion_between_constant_limits_takes_32_bits():
    function = transformed(clamp_before_converting, CLAMPED.format("255:i64"))
    assert [cast.type for cast in find(function, "fptosi")] == ["i32"] and not find(function, "math")
    check_unchanged(clamp_before_converting, CLAMPED.format("%n"))


def test_the_library_is_called_only_behind_a_test():
    function = transformed(shorten_fmod, "%r: float = math[fmod] %f, 3.0:float\nstore[4] %p, %r\nret")
    assert [any(i.operation == "fmod" for i in block.instrs) for block in function.blocks] == [
        False,
        True,
        False,
    ]


def test_only_some_constant_powers_come_from_a_square_root():
    power = "%r: float = math[pow] %f, {}\nstore[4] %p, %r\nret"
    first, *_ = transformed(shorten_half_powers, power.format("-1.5:float")).blocks
    assert {"sqrt", "pow"} & {instr.operation for instr in first.instrs} == {"sqrt"}
    for exponent in ("%f", "2.2:float"):
        check_unchanged(shorten_half_powers, power.format(exponent))
