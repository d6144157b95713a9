"""What the code for Windows and Arm must be like, checked on any host."""

import re

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.native import jit, symbols
from numba_ka.targets.cpu.codegen import Machine

WINDOWS = jit.Processor("x86_64-pc-windows-msvc-elf", "x86-64", "")
LINUX_ARM = jit.Processor("aarch64-unknown-linux-gnu", "neoverse-n1", "")
APPLE_ARM = jit.Processor("arm64-apple-darwin", "apple-m1", "")


def test_a_large_frame_on_windows_calls_the_systems_probe():
    text = f"""define void @f(ptr %use) {Machine(*WINDOWS).attributes} {{
      %frame = alloca [100000 x i8]
      call void %use(ptr %frame)
      ret void
    }}"""
    assert symbols.undefined(jit.compile_object(text, WINDOWS)) == ["__chkstk"]


def test_a_switch_on_apples_arm_reaches_no_data_by_distance():
    cases = " ".join(f"i64 {n}, label %c{n}" for n in range(20))
    blocks = "\n".join(f"c{n}:\n call void @g{n}()\n ret void" for n in range(20))
    text = "".join(f"declare void @g{n}()\n" for n in range(20))
    text += f"define void @f(i64 %n) {Machine(*APPLE_ARM).attributes} {{\n"
    text += f"switch i64 %n, label %c0 [{cases}]\n{blocks}\n}}"
    machine = jit.target_machine(APPLE_ARM)
    with jit.optimized(text, machine) as module:
        assert not re.search(r"@PAGE\b", machine.emit_assembly(module))


@ka.kernel
def follow(links, weights, out):
    place = ka.index()
    while links[place] >= 0:
        place = links[place]
        out[ka.index()] += weights[place]


@pytest.mark.parametrize("processor", [LINUX_ARM, APPLE_ARM], ids=["linux", "apple"])
def test_versions_are_timed_by_a_real_clock_on_arm(monkeypatch, processor):
    ka.backend("cpu")
    monkeypatch.setattr(jit, "host", lambda: processor)
    asm = follow.inspect(np.full(64, -1), np.ones(64), np.ones(64), ndrange=64, backend="cpu").asm
    assert "CNTVCT_EL0" in asm


@pytest.mark.parametrize("processor", [LINUX_ARM, APPLE_ARM], ids=["linux", "apple"])
def test_unoptimised_code_on_arm_reaches_no_constant_by_distance(processor):
    text = "define void @f(ptr %p) {\n store <4 x i32> <i32 1, i32 20, i32 300, i32 7>, ptr %p\n ret void\n}"
    machine = jit.target_machine(processor, 0)
    with jit.optimized(text, machine, 0) as module:
        assert not re.search(r"adrp(?!.*GOT)", machine.emit_assembly(module))
