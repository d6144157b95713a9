"""Finds OpenCL devices, and reads what each can do."""

from __future__ import annotations

import ctypes
import importlib.metadata
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import pyopencl as cl

from numba_ka.errors import BackendUnavailable
from numba_ka.targets.opencl.profile import Profile

_LOADER_VARIABLE = "OCL_ICD_FILENAMES"
_INTEL_LIBRARIES = ("libintelocl.so", "intelocl64.dll")
_GET_A_RUNTIME = (
    'for a CPU, pip install "numba-ka[opencl-intel]" or install pocl-cpu 7 from conda-forge; '
    "for a GPU, install a driver that takes SPIR-V"
)


def intel_libraries() -> list[str]:
    """Where the `intel-opencl-rt` wheel has put its runtime. Its own `.icd` files name a wrong path."""
    try:
        files = importlib.metadata.files("intel-opencl-rt") or []
    except importlib.metadata.PackageNotFoundError:
        return []
    paths = (os.path.abspath(str(file.locate())) for file in files if file.name in _INTEL_LIBRARIES)
    return [path for path in paths if os.path.exists(path)]


@contextmanager
def _announcing(libraries: list[str]) -> Iterator[None]:
    """The loader reads its variable once, when it is first asked for platforms."""
    before = os.environ.get(_LOADER_VARIABLE)
    if libraries:
        known = filter(None, (before or "").split(os.pathsep))
        os.environ[_LOADER_VARIABLE] = os.pathsep.join(dict.fromkeys([*known, *libraries]))
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(_LOADER_VARIABLE, None)
        else:
            os.environ[_LOADER_VARIABLE] = before


def _load_triton_first() -> None:
    """PoCL makes its LLVM's symbols global, and a Triton that is loaded after that crashes on them."""
    if not hasattr(ctypes.pythonapi, "LLVMContextCreate"):  # else it is too late already
        with suppress(ImportError):
            importlib.import_module("triton")


def platforms() -> list[Any]:
    _load_triton_first()
    with _announcing(intel_libraries()), suppress(cl.Error):
        return list(cl.get_platforms())
    return []


@cache
def _first_process() -> int:
    return os.getpid()


def check_process() -> None:
    """A runtime's threads are missing from a forked child, where a launch would wait for ever."""
    if os.getpid() != _first_process():
        raise BackendUnavailable(
            "OpenCL does not survive a fork, and this process's parent had already opened it; "
            "start workers with multiprocessing's 'spawn' or 'forkserver' method"
        )


@cache
def all_devices() -> list[Any]:
    """GPUs first, and those that cannot be used last. The order does not depend on the loader's."""
    check_process()
    found = []
    for platform in platforms():
        with suppress(cl.Error):
            found += platform.get_devices()
    return sorted(dict.fromkeys(found), key=lambda d: (bool(_defect(d)), not _is_gpu(d), d.platform.name))


def usable_device(index: int) -> Any:
    devices = all_devices()
    if not devices:
        late = "; Intel's is installed, so call ka.backends() before pyopencl first looks for platforms"
        raise BackendUnavailable(
            "no OpenCL runtime was found" + (late if intel_libraries() else f": {_GET_A_RUNTIME}")
        )
    if index >= len(devices):
        names = ", ".join(f"{number} is {describe(device)}" for number, device in enumerate(devices))
        raise BackendUnavailable(f"there is no OpenCL device {index}; {names}")
    if defect := _defect(devices[index]):
        raise BackendUnavailable(f"OpenCL device {describe(devices[index])} {defect}: {_GET_A_RUNTIME}")
    return devices[index]


def describe(device: Any) -> str:
    return f"{device.name.strip()!r} ({device.platform.name.strip()})"


def _is_gpu(device: Any) -> bool:
    return bool(device.type & cl.device_type.GPU)


def _query(device: Any, name: str, default: Any) -> Any:
    """An older runtime refuses newer questions."""
    try:
        return getattr(device, name)
    except (cl.Error, AttributeError):
        return default


def _defect(device: Any) -> str | None:
    versions = re.findall(r"SPIR-V_(\d+)\.(\d+)", _query(device, "il_version", ""))
    if not any((int(major), int(minor)) >= (1, 2) for major, minor in versions):
        return "does not take SPIR-V 1.2"
    if device.address_bits != 64 or not device.endian_little:
        return "is not a 64-bit, little-endian device"
    return None


def rounds_division_correctly(device: Any) -> bool:
    return bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)


def profile_of(device: Any) -> Profile:
    extensions, platform = set(device.extensions.split()), device.platform.name
    gpu = _is_gpu(device)
    runtime: Any = "other"
    if platform.startswith("Portable Computing Language") and not gpu:
        runtime = "pocl"
    elif platform.startswith("Intel") and not gpu:
        runtime = "intel-cpu"
    # Intel's devices all offer subgroups of 32. PoCL lacks the first extension.
    intel_subgroups = {"cl_intel_spirv_subgroups", "cl_intel_required_subgroup_size"} <= extensions
    return Profile(
        name=describe(device),
        runtime=runtime,
        gpu=gpu,
        float64="cl_khr_fp64" in extensions,
        atomics64={"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"} <= extensions,
        native_subgroups=intel_subgroups,
        group_extents=tuple(device.max_work_item_sizes[:3]),
        group_items=min(device.max_work_group_size, device.max_work_item_sizes[0]),
        shared_bytes=device.local_mem_size,
        parameter_bytes=device.max_parameter_size,
        constant_bytes=device.max_constant_buffer_size,
    )
