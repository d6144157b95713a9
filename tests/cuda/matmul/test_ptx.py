"""Which code a product gets, and that it assembles for each architecture. None of this needs a GPU."""

import re
from dataclasses import replace

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.element_types import ELEMENT_TYPES
from numba_ka.targets.cuda import BACKEND, toolkit
from tests.cuda.matmul.kernels import chained, grid, tiled

pytest.importorskip("numba_cuda")

SHARED_KB = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 103: 227, 110: 227, 120: 99, 121: 99}
TILED = {fastmath: tiled(fastmath=fastmath) for fastmath in (False, True)}


def card(capability):
    backend = BACKEND(None)
    backend.compute_capability = divmod(capability, 10)
    backend.limits = replace(backend.limits, shared_bytes=SHARED_KB[capability] * 1024)
    return backend


def inspect(name, capability=90, tile=(128, 128, 256), kernel=TILED[False], **launch):
    a, b, out = np.zeros((3, 512, 512), ELEMENT_TYPES[name].dtype)
    launch = grid(out, *tile) | launch
    return kernel.inspect(a, b, out, *tile[:2], False, **launch, backend=card(capability))


def shared_bytes(found):
    return int(re.search(r"^shared memory: ([\d,]+)", found.report, re.MULTILINE)[1].replace(",", ""))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "fastmath", "turing", "later"),
    [
        ("float16", False, "m16n8k8.row.col.f32.f16.f16", "f32.f16.f16"),
        ("bfloat16", False, "fma.rn.f32", "f32.bf16.bf16"),
        ("int8", False, "m8n8k16.row.col.s32.s8.s8", "s32.s8.s8"),
        ("float32", True, "fma.rn.f32", "f32.tf32.tf32"),
        ("float32", False, "fma.rn.f32", "fma.rn.f32"),
        ("float64", False, "fma.rn.f64", "fma.rn.f64"),
    ],
)
def test_each_architecture_gets_its_own_instructions(name, fastmath, turing, later):
    # Those after Hopper share their PTX, and the rest of the family differs only in its shared memory.
    capabilities = (75, 121) if later == turing else (75, 80, 90)
    for capability in SHARED_KB if name == "float16" else capabilities:
        found = inspect(name, capability, (64, 64, 128), TILED[fastmath])
        wanted = turing if capability == 75 else later
        assert wanted in found.asm and ("mma." in found.asm) != wanted.startswith("fma")
        on_hopper = capability == 90 and not wanted.startswith("fma")
        assert ("wgmma" in found.asm) == (".target sm_90a" in found.asm) == on_hopper
        assert ("cp.async" in found.asm) == (capability > 75)
        assert shared_bytes(found) <= SHARED_KB[capability] * 1024
        assert toolkit.assemble(found.asm, capability).startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("name", "choices", "remark"),
    [
        ("float16", {"tile": (128, 256, 256)}, "(wgmma); tiles of 128 by 256 by 64 on 256 threads, 4 stages"),
        ("float16", {"tile": (60, 100, 100)}, "128 to 512 items; tiles of 64 by 128 by 64 on 64 threads"),
        ("float16", {"tile": (16, 16, 16)}, "portable definition, since a group has fewer than 32 items"),
        ("float16", {"ndrange": (4, 1000)}, "portable definition, since the group size does not divide"),
        ("float32", {"tile": (32, 32, 64)}, "in registers, since float32 keeps all its bits"),
        ("float16", {"tile": (32, 32, 64), "kernel": tiled(fma=False)}, "in registers, unfused"),
        ("complex64", {}, "portable definition, since it has bools or complex numbers"),
    ],
)
@pytest.mark.slow
def test_the_report_says_which_path_runs_and_why(name, choices, remark):
    found = inspect(name, **choices)
    assert remark in found.report and "ka.group.matmul(a[top" in found.report
    assert ("mma." in found.asm) == ("tensor cores (" in found.report)


@pytest.mark.slow
def test_items_that_may_be_absent_get_the_portable_definition():
    @ka.kernel(groupsize=128)
    def multiply(a, out, count):
        if ka.index() >= count:
            return
        ka.group.matmul(a, a, out)

    a, out = np.zeros((2, 64, 64), np.float16)
    found = multiply.inspect(a, out, 100, ndrange=128, backend="cuda")
    assert "since some items of a group may return" in found.report and "mma." not in found.asm


@pytest.mark.slow
def test_products_in_shared_memory_share_their_staging():
    a, out = np.zeros((64, 128), np.float16), np.zeros((64, 64), np.float32)
    found = chained().inspect(a, a.T, out, np.float32, ndrange=128, groupsize=128, backend="cuda")
    stagings = [int(size.replace(",", "")) for size in re.findall(r"in ([\d,]+) bytes", found.report)]
    assert len(stagings) == 3 and shared_bytes(found) == max(stagings) + 64 * 80 * 2 + 64 * 65 * 4
    assert toolkit.assemble(found.asm, 90).startswith(b"\x7fELF")


@pytest.mark.slow
def test_staging_shrinks_to_what_the_kernel_leaves_and_counts_towards_the_limit():
    @ka.kernel(groupsize=256)
    def multiply(a, out, kilobytes: ka.Static):
        own = ka.shared(kilobytes * 512, np.float16)
        own[ka.index()] = ka.group.sum(a[0, ka.index()])
        ka.group.matmul(a, a, out)
        out[0, ka.index()] = own[255 - ka.index()]

    a, out = np.zeros((2, 512, 512), np.float16)
    for kilobytes, remark in [(100, "2 stages"), (220, "too short for wgmma")]:
        found = multiply.inspect(a, out, kilobytes, ndrange=256, backend="cuda")
        assert remark in found.report and (kilobytes + 4) * 1024 < shared_bytes(found) <= 227 * 1024
    assert shared_bytes(multiply.inspect(a, out, 226, ndrange=256, backend="cuda")) > 227 * 1024
