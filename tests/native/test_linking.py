"""What object files need from outside, on each system, and the error when it is missing."""

import ctypes

import pytest

import numba_ka as ka
from numba_ka.native import jit, symbols

CALLER = """
declare i64 @nonesuch(i64)
declare i64 @_nor_this(i64)
declare i64 @llabs(i64)
define i64 @f(i64 %a) {
  %b = call i64 @nonesuch(i64 %a)
  %c = call i64 @llabs(i64 %b)
  %d = call i64 @_nor_this(i64 %c)
  ret i64 %d
}
"""


@pytest.mark.parametrize(
    "triple",
    ["x86_64-pc-linux-gnu", "aarch64-unknown-linux-gnu", "x86_64-pc-windows-msvc-elf", "arm64-apple-darwin"],
)
def test_undefined_symbols_are_read_from_each_format(triple):
    image = jit.compile_object(CALLER, jit.Processor(triple, "", ""), 0)
    assert sorted(symbols.undefined(image)) == ["_nor_this", "llabs", "nonesuch"]


def test_a_failure_to_link_names_the_missing_symbols_only():
    with pytest.raises(ka.CompileError, match="cannot be linked") as caught:
        jit.Loaded(jit.compile_object(CALLER, jit.host(), 0), ["f"])
    assert [name in str(caught.value) for name in ("'nonesuch'", "'_nor_this'", "llabs")] == [
        True,
        True,
        False,
    ]


def test_imports_are_linked_beside_the_system_functions():
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
    given = {"nonesuch": signature(lambda a: a - 10), "_nor_this": signature(lambda a: 2 * a)}
    imports = {name: ctypes.cast(function, ctypes.c_void_p).value for name, function in given.items()}
    loaded = jit.Loaded(jit.compile_object(CALLER, jit.host(), 0), ["f"], imports)
    assert signature(loaded.addresses["f"])(3) == 14
