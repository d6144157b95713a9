"""What is particular to the `python` back end. The conformance suite covers the language."""

import ctypes
import math
import pdb
import subprocess
import sys

import numba.extending
import numpy as np
import pytest
from llvmlite import ir
from numba.core import cgutils

import numba_ka as ka

from ..conformance.support import check_expressions, kernel_from


@pytest.mark.parametrize("call", ["breakpoint()", "pdb.set_trace()"])
def test_a_compiled_back_end_refuses_to_stop_and_names_the_remedy(call):
    with pytest.raises(ka.CompileError, match=r'(?s)backend="python".*line 3'):
        kernel_from("", [call], {"pdb": pdb})(ndrange=1, backend="cpu")


def test_breakpoint_uses_the_current_hook_in_the_items_frame(monkeypatch):
    seen = []
    monkeypatch.setattr(
        sys, "breakpointhook", lambda: seen.append((sys._getframe(1).f_locals["i"], ka.indices()))
    )
    kernel_from("", ["if i % 4 == 1: breakpoint()"])(ndrange=(range(5, 7), 3))
    assert seen == [(1, (5, 1)), (5, (6, 2))]


def test_a_prompt_can_ask_for_the_position(monkeypatch):
    def hook():
        seen.append((ka.subgroup.size(), ka.subgroup.index(), ka.subgroup.lane(), ka.index(ka.Local)))
        seen.append((ka.ndrange(), ka.groupsize(), ka.num_groups(), ka.index(scope=ka.Group)))

    seen = []
    monkeypatch.setattr(sys, "breakpointhook", hook)
    kernel_from("", ["if i == 75: breakpoint()"], groupsize=40)(ndrange=90)
    assert seen == [(32, 1, 3, 35), ((90,), (40,), (3,), 1)]


def test_a_false_constant_hides_a_breakpoint_from_compiled_back_ends():
    x = np.zeros(2)
    kernel_from("x, stop: ka.Static", ["if stop: breakpoint()", "x[i] = 1"])(
        x, False, ndrange=2, backend="cpu"
    )
    assert x.all()


def test_lanes_that_wait_at_different_places_are_an_error():
    lines = ["if i == 35: ka.synchronize()", "else: ka.subgroup.ballot(True)"]
    with pytest.raises(ka.BarrierError, match=r"(?s)Item 32.*line 4.*item 35.*line 3"):
        kernel_from("", lines, groupsize=64)(ndrange=64)


def test_without_greenlet_the_error_says_what_to_install():
    program = "import sys; sys.modules['greenlet'] = None; import numba_ka; numba_ka.backend('python')"
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "BackendUnavailable" in error and 'pip install "numba-ka[python]"' in error


def test_inspect_gives_the_python_text():
    inspection = kernel_from("x", ["total = x[i] + 1", "x[i] = total"]).inspect(np.zeros(1), ndrange=1)
    assert "total" in inspection.typed and "define" in inspection.llvm
    assert "total" in compile(inspection.asm, "<asm>", "exec").co_consts[0].co_varnames


def test_lines_are_printed_in_the_order_in_which_items_run(capsys):
    kernel_from("", ["print('a', i)", "ka.synchronize()", "print('b', i)"], groupsize=2)(ndrange=3)
    assert capsys.readouterr().out.splitlines() == ["a 0", "a 1", "b 0", "b 1", "a 2", "b 2"]


def test_conversions_to_float32_round_once():
    above_a_tie = 2**60 + 2**36 + 1  # through float64 it would become a tie, and round down
    arguments = {"s": np.array([above_a_tie, -above_a_tie]), "u": np.uint64([8 * above_a_tie, 3])}
    up = 2.0**60 + 2.0**37
    check_expressions({"np.float32(s[i])": [up, -up], "np.float32(u[i])": [8 * up, 3.0]}, arguments, 2)


def test_math_gives_inf_and_nan_where_python_raises():
    inf, nan = math.inf, math.nan
    expected = {
        "math.gamma(x[i])": [inf, -inf, nan, inf, nan],
        "math.lgamma(x[i] * 1e305)": [inf, inf, inf, inf, inf],
        "math.remainder(1.0, x[i])": [nan, nan, 1.0, 1.0, 1.0],
        "math.nextafter(np.float32(0), np.float32(x[i]))": [0.0, -0.0, -(2.0**-149), 2.0**-149, -(2.0**-149)],
    }
    check_expressions(expected, {"x": np.array([0.0, -0.0, -2.0, 200.0, -inf])}, 5)


def lowered_by(build):
    """A Numba intrinsic whose result has the type of its first argument."""

    @numba.extending.intrinsic
    def extension(typing_context, a, b, c):
        return a(a, b, c), lambda context, builder, signature, args: build(builder, *args)

    return extension


def through_memory(builder, a, b, c):
    cells = cgutils.alloca_once(builder, ir.ArrayType(a.type, 2))
    builder.store(cgutils.pack_array(builder, [a, b]), cells)
    return builder.load(builder.gep(cells, [c.type(0), builder.and_(c, c.type(1))]))


def test_low_level_extensions():
    names = {
        "pick": lowered_by(through_memory),
        "swap": lowered_by(lambda builder, a, b, c: builder.bswap(a)),
        "mirror": lowered_by(lambda builder, a, b, c: builder.bitreverse(a)),
        "zeros": lowered_by(lambda builder, a, b, c: builder.cttz(a, cgutils.false_bit)),
        "fused": lowered_by(lambda builder, a, b, c: builder.fma(a, b, c)),
    }
    # In float32 the exact result lies just above a tie, which a plain float64 sum would lose.
    f, d = np.float32([1 + 2**-12, 2**-80]), np.array([1 + 2**-30, -1 - 2**-29])
    expected = {
        "pick(i + 5, i + 7, i)": [5, 8],
        "swap(np.int32(i + 255), 0, 0)": [ctypes.c_int32(0xFF000000).value, 0x10000],
        "mirror(np.uint8(i + 1), 0, 0)": [128, 64],
        "zeros(i * 8, 0, 0)": [64, 3],
        "fused(f[0], f[0], f[1])": 1 + 2**-11 + 2**-23,
        "fused(d[0], d[0], d[1])": 2.0**-60,
    }
    check_expressions(expected, {"f": f, "d": d}, 2, names=names)
