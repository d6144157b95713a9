"""Masks in whole lanes give what `<N x i1>` gives."""

import ctypes
import re

import numpy as np
import pytest

from numba_ka.native import jit
from numba_ka.targets.cpu.codegen.emit.wide_masks import widen_masks

# Every kind of step in one web, with a loop, and sources and uses of several widths.
WEB = """
define void @f(ptr %p, ptr %q, ptr %out, i1 %flag) {{
start:
  %a = load <16 x {one}>, ptr %p, align 1
  %b = load <16 x {other}>, ptr %q, align 1
  %negative = icmp slt <16 x {one}> %a, zeroinitializer
  %0 = icmp sgt <16 x {other}> %b, zeroinitializer
  %odd = trunc <16 x {one}> %a to <16 x i1>
  %first = insertelement <16 x i1> poison, i1 %flag, i64 0
  %all = shufflevector <16 x i1> %first, <16 x i1> poison, <16 x i32> zeroinitializer
  br label %loop
loop:
  %m = phi <16 x i1> [ <{alternate}>, %start ], [ %next, %loop ]
  %round = phi i32 [ 0, %start ], [ %following, %loop ]
  %flipped = xor <16 x i1> %m, splat (i1 true)
  %chosen = select <16 x i1> %negative, <16 x i1> %flipped, <16 x i1> %0
  %both = select <16 x i1> %odd, <16 x i1> %all, <16 x i1> zeroinitializer
  %either = or disjoint <16 x i1> %both, zeroinitializer
  %next = xor <16 x i1> %chosen, %either
  %following = add i32 %round, 1
  %again = icmp slt i32 %following, 3
  br i1 %again, label %loop, label %end
end:
  %kept = select <16 x i1> %next, <16 x {one}> %a, <16 x {one}> zeroinitializer
  %dropped = select <16 x i1> %next, <16 x {one}> zeroinitializer, <16 x {one}> splat ({one} 5)
  %blended = select <16 x i1> %flipped, <16 x {one}> %kept, <16 x {one}> %dropped
  %ones = zext <16 x i1> %chosen to <16 x {one}>
  %minus = sext <16 x i1> %0 to <16 x {one}>
  %some = add <16 x {one}> %blended, %ones
  %sum = add <16 x {one}> %some, %minus
  store <16 x {one}> %sum, ptr %out, align 1
  %bits = bitcast <16 x i1> %next to i16
  store i16 %bits, ptr %p, align 1
  ret void
}}
"""


@pytest.mark.parametrize(("one", "other"), [(32, 32), (8, 64), (64, 16), (16, 8)])
def test_a_web_keeps_its_meaning(one, other):
    alternate = ", ".join(["i1 true", "i1 false"] * 8)
    text = widen_masks(WEB.format(one=f"i{one}", other=f"i{other}", alternate=alternate))
    assert not re.search(r"(phi|xor|or disjoint) <16 x i1>", text)
    loaded = jit.Loaded(jit.compile_object(text, jit.host(), 0), ["f"])
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_bool)(loaded.addresses["f"])
    rng = np.random.default_rng(0)
    for flag in (False, True) * 4:
        a, b = (rng.integers(-9, 9, 16).astype(f"int{bits}") for bits in (one, other))
        mask = np.arange(16) % 2 == 0
        for _ in range(3):
            flipped = ~mask
            chosen = np.where(a < 0, flipped, b > 0)
            mask = chosen ^ ((a % 2 == 1) & flag)
        expected = np.where(flipped, a * mask, 5 * ~mask) + chosen - (b > 0)
        out = np.empty_like(a)
        run(a.ctypes.data, b.ctypes.data, out.ctypes.data, flag)
        assert out.tolist() == expected.tolist()
        assert a.tobytes()[:2] == np.packbits(mask, bitorder="little").tobytes()


def test_logic_on_a_parameter_is_left_alone():
    text = """define <8 x i1> @f(<8 x i1> %m, <8 x i32> %a) {
  %zero = icmp eq <8 x i32> %a, zeroinitializer
  %both = and <8 x i1> %zero, %m
  ret <8 x i1> %both
}"""
    assert widen_masks(text) == text
