from numba_ka.ir.passes.float_shortcuts import clamp_before_converting, shorten_fmod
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
