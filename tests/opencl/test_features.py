"""What the back end makes of each maker's answers, and what it then asks of the device."""

import dataclasses
import re
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

import numba_ka as ka
from numba_ka.targets.opencl import features

from .support import lacking, stand_in

OFFERS = cl.device_atomic_capabilities
LEAST = OFFERS.ORDER_RELAXED | OFFERS.SCOPE_WORK_GROUP
WIDE_ATOMICS = "cl_khr_fp64 cl_khr_int64_base_atomics cl_khr_int64_extended_atomics"


def version_3(atomics=0, fences=0, **changes):
    capabilities = {
        "atomic_memory_capabilities": LEAST | atomics,
        "atomic_fence_capabilities": LEAST | OFFERS.ORDER_ACQ_REL | fences,
    }
    return stand_in(version="OpenCL 3.0", **capabilities, **changes)


def test_apple():
    profile = features.profile_of(stand_in(max_work_item_sizes=[256] * 3, local_mem_size=32768))
    assert (profile.format, profile.group_items, profile.shared_bytes) == ("c", 256, 32768)
    assert not (profile.float64 or profile.atomics64 or profile.device_fences or profile.volatile_is_atomic)


def test_amd_has_larger_groups_than_it_first_says():
    device = stand_in(
        version="OpenCL 2.0",
        opencl_c_version="OpenCL C 2.0",
        extensions=f"{WIDE_ATOMICS} cl_amd_device_attribute_query",
        max_work_group_size_amd=1024,
    )
    profile = features.profile_of(device)
    assert (profile.group_items, profile.device_fences, profile.fence_dialect) == (1024, True, "CL2.0")


@pytest.mark.parametrize(
    ("major", "driver", "architecture"), [(6, "580.1", 60), (9, "580.1", 90), (9, "525.60.13", 89)]
)
def test_nvidia_has_more_than_it_offers(major, driver, architecture):
    answers = {"compute_capability_major_nv": major, "compute_capability_minor_nv": 0}
    device = version_3(platform=SimpleNamespace(name="NVIDIA CUDA"), driver_version=driver, **answers)
    profile = features.profile_of(device)
    assert (profile.format, profile.architecture, profile.has_warps) == ("c", architecture, major > 6)
    assert profile.device_fences and profile.device_atomics


def test_what_version_3_makes_optional_is_asked_for():
    def model(device):
        profile = features.profile_of(device)
        return profile.sequential_consistency, profile.device_atomics, profile.device_fences

    more, spirv = OFFERS.ORDER_SEQ_CST | OFFERS.SCOPE_DEVICE, {"il_version": "SPIR-V_1.2"}
    assert model(version_3(**spirv)) == (False, False, False)
    assert model(version_3(fences=more, **spirv)) == (True, False, True)
    assert model(version_3(atomics=more, **spirv)) == (False, True, False)
    assert model(version_3(fences=more)) == (False, True, False)
    assert model(version_3(more, more)) == (True, True, True)


def test_the_format(monkeypatch):
    both, only_c = stand_in(il_version="SPIR-V_1.0 SPIR-V_1.2"), stand_in(il_version="SPIR-V_1.0")
    monkeypatch.delenv("KA_OPENCL_FORMAT", raising=False)
    assert [features.profile_of(device).format for device in (both, only_c)] == ["spirv", "c"]
    monkeypatch.setenv("KA_OPENCL_FORMAT", "c")
    assert features.profile_of(both).format == "c"
    monkeypatch.setenv("KA_OPENCL_FORMAT", "spirv")
    with pytest.raises(ka.BackendUnavailable, match=r"does not take SPIR-V 1\.2.*unset"):
        features.profile_of(only_c)
    monkeypatch.setenv("KA_OPENCL_FORMAT", "ptx")
    with pytest.raises(ka.BackendUnavailable, match="'spirv' or 'c', but is 'ptx'"):
        features.profile_of(both)


@ka.kernel(groupsize=4)
def publish(x, flag):
    x[ka.index()] = 1
    ka.synchronize()
    ka.fence()
    ka.atomic.add(flag, 0, 1)


def arguments():
    return np.zeros(8, np.int32), np.zeros(1, np.int32)


@pytest.mark.parametrize("sequential", [False, True])
def test_barriers_and_fences_have_an_order_that_the_device_offers(cpu_device, sequential):
    spirv, c = (
        lacking(cpu_device, format=name, sequential_consistency=sequential) for name in ("spirv", "c")
    )
    text = publish.inspect(*arguments(), ndrange=8, backend=spirv).llvm
    orders = re.findall(r"call .*__spirv_\w+Barrier.*i32 (\d+)\)", text)
    assert orders == [str(0x300 | (0x10 if sequential else 0x8))] * 2
    assert ("seq_cst" in publish.inspect(*arguments(), ndrange=8, backend=c).asm) == sequential
    for backend in (spirv, c):
        x, flag = arguments()
        publish(x, flag, ndrange=8, backend=backend)
        assert x.all() and flag[0] == 8


@pytest.mark.parametrize(
    ("feature", "line", "remedy"),
    [("device_fences", "fence", "launch another"), ("device_atomics", "atomic", "KA_OPENCL_FORMAT=c")],
)
def test_what_is_not_offered_is_refused(cpu_device, feature, line, remedy):
    with pytest.raises(ka.CompileError, match=f"device-wide {line}.*lacks.*{remedy}") as caught:
        publish(*arguments(), ndrange=8, backend=lacking(cpu_device, **{feature: False}))
    assert f"ka.{line}" in str(caught.value.location[-1])


@pytest.mark.parametrize(
    ("exact_division", "float64", "type"),
    [(True, True, "float"), (False, True, "double"), (False, False, "float")],
)
def test_a_ratio_is_narrowed_only_if_it_keeps_its_bits_or_must_be(
    cpu_device, monkeypatch, exact_division, float64, type
):
    @ka.kernel(cache=False)
    def scale(pixels, out):
        out[ka.index()] = pixels[ka.index()] / 255

    profile = dataclasses.replace(
        cpu_device.profile, gpu=True, runtime="other", exact_division=exact_division, float64=float64
    )
    monkeypatch.setattr(features, "profile_of", lambda device: profile)
    code = scale.inspect(
        np.zeros(1, np.uint8), np.zeros(1, np.float32), ndrange=1, backend=lacking(cpu_device)
    )
    assert set(re.findall(r"(\w+) = fdiv", code.ir)) == {type}
