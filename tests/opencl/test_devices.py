"""Finding devices, and the errors for those that lack something."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

import numba_ka as ka
from numba_ka.targets.opencl import devices
from tests.conformance.support import marked_line
from tests.product.support import python, require

from .conftest import opencl_names
from .support import lacking, stand_in


def run_python(code, **variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("OCL_", "POCL_WORK"))}
    result = subprocess.run(
        [sys.executable, "-c", code], env=kept | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def install(monkeypatch):
    def install(*found):
        monkeypatch.setattr(devices, "platforms", lambda: [SimpleNamespace(get_devices=lambda: found)])
        monkeypatch.setattr(devices, "all_devices", devices.all_devices.__wrapped__)
        monkeypatch.setattr(devices, "intel_libraries", list)

    return install


@pytest.mark.skipif(not os.environ.get("CI"), reason="only CI must have both")
def test_both_runtimes_are_there():
    assert {ka.backend(name).profile.runtime for name in opencl_names()} >= {"intel-cpu", "pocl"}


@pytest.mark.parametrize(
    "code",
    [
        "ka.backends(); import triton",
        "import pyopencl; [platform.get_devices() for platform in pyopencl.get_platforms()]; ka.backends()",
    ],
)
def test_triton_and_the_runtimes_share_a_process(code):
    require("triton")
    assert python("-c", f"import numba_ka as ka; {code}; print('alive')").endswith("alive\n")


@pytest.mark.skipif(not devices.intel_libraries(), reason="needs the extra opencl-intel")
def test_intel_runtime_is_found_with_nothing_set_and_leaves_nothing_set():
    code = """import os, numba_ka as ka
before = dict(os.environ)
family = type(ka.backend("opencl"))
print([ka.backend(f"opencl:{n}").platform for n in range(family.device_count())], os.environ == before)"""
    output = run_python(code)
    assert "Intel" in output and output.endswith("True\n")


def test_devices_that_take_spirv_come_first_then_gpus_and_unusable_devices_last(install, monkeypatch):
    monkeypatch.setenv("KA_OPENCL_FORMAT", "c")  # which changes no name
    cpu = stand_in(type=cl.device_type.CPU, il_version="SPIR-V_1.0 SPIR-V_1.2")
    old = stand_in(name="old gpu", opencl_c_version="OpenCL C 1.1")
    gpu, c_cpu, c_gpu = stand_in(il_version="SPIR-V_1.4"), stand_in(type=cl.device_type.CPU), stand_in()
    install(c_cpu, cpu, old, c_gpu, gpu)
    assert [devices.usable_device(index) for index in range(4)] == [gpu, cpu, c_gpu, c_cpu]
    with pytest.raises(ka.BackendUnavailable, match=r"'old gpu' \(Vendor\) takes neither.*opencl-pocl"):
        devices.usable_device(4)
    with pytest.raises(ka.BackendUnavailable, match="no OpenCL device 5; 0 is 'gpu'"):
        devices.usable_device(5)


def test_no_runtime(install):
    install()
    with pytest.raises(ka.BackendUnavailable, match=r"no OpenCL runtime.*numba-ka\[opencl-intel\]"):
        devices.usable_device(0)


def test_device_without_float64(any_device):
    @ka.kernel
    def ramp(x, n):
        scale = 2.5 * n
        x[ka.index()] = ka.index() / scale  # here

    with pytest.raises(ka.CompileError, match=r"float64.*lacks.*np\.float32") as caught:
        ramp(np.zeros(4, np.float32), 4, ndrange=4, backend=lacking(any_device, float64=False))
    assert any_device.device in str(caught.value) and caught.value.location[-1].line == marked_line("here")


def test_device_without_64_bit_atomics(any_device):
    @ka.kernel
    def count(total):
        ka.atomic.add(total, 0, 1)  # here
        assert total.size == 1

    small, total = lacking(any_device, atomics64=False, architecture=0), np.zeros(1, np.int32)
    count(total, ndrange=100, backend=small)
    assert total[0] == 100
    with pytest.raises(ka.CompileError, match="64-bit atomics") as caught:
        count(np.zeros(1, np.float64), ndrange=100, backend=small)
    assert any_device.device in str(caught.value) and caught.value.location[-1].line == marked_line("here")


def test_too_many_arguments(any_device):
    @ka.kernel
    def total(out, numbers):
        out[0] = numbers[out[0]]

    with pytest.raises(ka.LaunchError, match="bytes for arguments"):
        total(np.zeros(1, int), tuple(range(9)), ndrange=1, backend=lacking(any_device, parameter_bytes=64))


def test_large_private_arrays_run_or_are_refused(device):
    @ka.kernel
    def reverse(out, grouped: ka.Static):
        i = ka.index()
        scratch = ka.private(8000, np.int64)
        for k in range(scratch.size):
            scratch[k] = i + k
        if grouped:
            ka.synchronize()
        out[i] = scratch[out[i]]

    for grouped, groupsize in [(False, None), (True, 32)]:
        out = np.full(640, 7999)
        reverse(out, grouped, ndrange=out.size, groupsize=groupsize)
        np.testing.assert_array_equal(out, np.arange(640) + 7999)
    if not device.capabilities.gpu:
        with pytest.raises(ka.LaunchError, match="private memory a group"):
            reverse(out, True, ndrange=out.size, groupsize=256)


def test_a_forked_child_is_refused_rather_than_left_hanging(any_device, monkeypatch):
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(ka.BackendUnavailable, match="spawn"):
        any_device.zeros(4)
