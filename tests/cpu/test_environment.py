"""Numba's variables for the processor, and a container's CPU quota."""

import platform

import pytest

from numba_ka.native import jit, processor
from numba_ka.targets.cpu import pool
from numba_ka.targets.cpu.codegen import Machine
from numba_ka.targets.cpu.quota import quota_in_cores
from tests.runtime.support import run_script

x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")

ALL = "+avx,+avx2,+fma,+f16c,+avx512f,+avx512bw"


@x86
@pytest.mark.parametrize(
    ("actual", "variables", "bits", "fma"),
    [
        (ALL, {}, 512, True),
        (ALL, {"NUMBA_CPU_NAME": "generic"}, 128, False),
        (ALL, {"NUMBA_CPU_NAME": "haswell"}, 256, True),
        (ALL, {"NUMBA_CPU_NAME": "no such processor"}, 128, False),
        (ALL, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "+avx2"}, 256, False),
        (ALL, {"NUMBA_CPU_FEATURES": "-avx512f"}, 256, True),
        (ALL, {"NUMBA_ENABLE_AVX": "0"}, 128, False),
        ("+avx2,-avx512f", {"NUMBA_CPU_NAME": "znver4", "NUMBA_CPU_FEATURES": "+avx512f"}, 256, True),
    ],
)
def test_the_processor_that_is_asked_for(monkeypatch, actual, variables, bits, fma):
    triple = processor.host().triple
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    machine = Machine(*processor._as_asked(processor.Processor(triple, "skylake-avx512", actual)))
    assert (machine.register_bits, machine.fma) == (bits, fma)


@x86
def test_a_generic_processor_gets_its_own_code_and_cache_entries(tmp_path):
    source = """
        import sys
        import numpy as np
        import numba_ka as ka

        key = ka.backend("cpu").cache_key()
        assert "numba" not in sys.modules

        @ka.kernel
        def grow(x):
            x[ka.index()] = np.exp(x[ka.index()])

        x = np.ones(100, np.float32)
        grow(x, ndrange=100)
        assert np.allclose(x, np.e) and "ymm" not in grow.inspect(x, ndrange=100).asm
        print(key)
    """
    assert "'generic'" in run_script(tmp_path / "main.py", source, NUMBA_CPU_NAME="generic")


@x86
def test_an_unknown_processor_needs_no_library_for_atomics(monkeypatch):
    actual = processor.host()
    monkeypatch.setenv("NUMBA_CPU_NAME", "native")
    text = "define i64 @add(ptr %p) {\n  %old = atomicrmw add ptr %p, i64 1 seq_cst\n  ret i64 %old\n}"
    assert b"__atomic" not in jit.compile_object(text, processor._as_asked(actual))


V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw"


@pytest.mark.parametrize(
    ("group", "root", "source", "files", "cores"),
    [
        ("0::/", "/", V2, {"cpu.max": "150000 100000"}, 2),
        ("0::/", "/", V2, {"cpu.max": "max 100000"}, None),
        ("0::/a/b", "/", V2, {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        ("3:cpu,cpuacct:/pod", "/pod", V1, {"cpu.cfs_quota_us": "5000", "cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu,cpuacct:/a", "/", V1, {"a/cpu.cfs_quota_us": "4000", "a/cpu.cfs_period_us": "1000"}, 4),
        ("3:cpu,cpuacct:/", "/", V1, {"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}, None),
        ("nonsense", "/", V2, {}, None),
    ],
)
def test_the_quota_of_a_control_group(tmp_path, group, root, source, files, cores):
    (tmp_path / "cgroup").write_text(f"{group}\n")
    (tmp_path / "mountinfo").write_text(
        f"20 1 0:5 / /proc rw - proc proc rw\n33 32 0:30 {root} {tmp_path}/groups rw shared:9 - {source}\n"
    )
    for name, text in files.items():
        (tmp_path / "groups" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "groups" / name).write_text(f"{text}\n")
    assert quota_in_cores(tmp_path) == cores


def test_a_quota_limits_the_threads_unless_they_are_set(monkeypatch):
    monkeypatch.setattr(pool, "quota_in_cores", lambda: 1)
    monkeypatch.setattr(pool, "_cores_a_rank", pool._cores_a_rank.__wrapped__)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert pool.thread_count() == 1
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    assert pool.thread_count() == 3
