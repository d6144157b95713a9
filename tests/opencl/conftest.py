"""The `device` fixture gives each OpenCL back end. With $CI set, Intel's runtime and PoCL must be there."""

import importlib.util
import os

import pytest

import numba_ka as ka
from numba_ka.interface import registry

if importlib.util.find_spec("pyopencl") is None and not os.environ.get("CI"):
    collect_ignore_glob = ["test_*.py"]


def opencl_names():
    names = []
    for index in range(registry.family("opencl").device_count()):
        try:
            names.append(ka.backend(f"opencl:{index}").name)
        except ka.BackendUnavailable:
            continue
    return names


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", opencl_names(), indirect=True)


@pytest.fixture
def device(request):
    with ka.use(request.param) as chosen:
        yield chosen


@pytest.fixture
def any_device():
    """For a test that no runtime can change."""
    if not (names := opencl_names()):
        pytest.skip("no OpenCL device")
    with ka.use(names[0]) as chosen:
        yield chosen


@pytest.fixture
def cpu_device():
    """One that takes both formats, and has every optional feature."""
    found = [device for device in map(ka.backend, opencl_names()) if device.profile.format == "spirv"]
    if not (found := [device for device in found if not device.capabilities.gpu]):
        pytest.skip("no CPU runtime that takes SPIR-V")
    with ka.use(found[0]) as chosen:
        yield chosen
