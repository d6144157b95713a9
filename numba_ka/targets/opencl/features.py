"""Asks a device what it can do."""

from __future__ import annotations

import os
import re
from typing import Any

import pyopencl as cl

from numba_ka.errors import BackendUnavailable
from numba_ka.targets.opencl.profile import Format, Profile

FORMAT_VARIABLE = "KA_OPENCL_FORMAT"
_NVIDIA_OWN_BYTES = 16  # its compiler puts a byte of its own before a kernel's shared arrays
_FIRST_HOPPER_DRIVER = 535  # earlier ones lack the PTX for vector atomics


def describe(device: Any) -> str:
    return f"{device.name.strip()!r} ({device.platform.name.strip()})"


def is_gpu(device: Any) -> bool:
    return bool(device.type & cl.device_type.GPU)


def _query(device: Any, name: str, default: Any) -> Any:
    """An older runtime refuses newer questions."""
    try:
        return getattr(device, name)
    except (cl.Error, AttributeError):
        return default


def _versions(text: str) -> list[tuple[int, int]]:
    return [(int(major), int(minor)) for major, minor in re.findall(r"(\d+)\.(\d+)", text)]


def takes_spirv(device: Any) -> bool:
    listed = [entry for entry in _query(device, "il_version", "").split() if entry.startswith("SPIR-V_")]
    return any(version >= (1, 2) for version in _versions(" ".join(listed)))


def _takes_c(device: Any) -> bool:
    version = _versions(_query(device, "opencl_c_version", ""))[:1]
    return bool(_query(device, "compiler_available", False)) and version >= [(1, 2)]


def defect(device: Any) -> str | None:
    """Why the back end cannot use it."""
    if not (takes_spirv(device) or _takes_c(device)):
        return "takes neither SPIR-V 1.2 nor OpenCL C 1.2"
    if device.address_bits != 64 or not device.endian_little:
        return "is not a 64-bit, little-endian device"
    return None


def _format_for(device: Any) -> Format:
    takes: dict[Format, bool] = {"spirv": takes_spirv(device), "c": _takes_c(device)}
    asked = os.environ.get(FORMAT_VARIABLE)
    if asked and asked not in takes:
        raise BackendUnavailable(f"${FORMAT_VARIABLE} must be 'spirv' or 'c', but is {asked!r}")
    for format, taken in takes.items():
        if taken and format == (asked or format):
            return format
    raise BackendUnavailable(
        f"OpenCL device {describe(device)} does not take {'SPIR-V' if asked == 'spirv' else 'OpenCL C'} 1.2, "
        f"which ${FORMAT_VARIABLE} asks for; unset that variable"
    )


def _runtime_of(device: Any) -> Any:
    platform = device.platform.name
    if is_gpu(device):
        return "nvidia" if platform.startswith("NVIDIA") else "other"
    if platform.startswith("Portable Computing Language"):
        return "pocl"
    return "intel-cpu" if platform.startswith("Intel") else "other"


def _memory_model(device: Any, format: Format) -> dict[str, Any]:
    """OpenCL 2 has all of it. In 1.2 a barrier is sequentially consistent, and a fence is a group's."""
    version = _versions(device.version)[0]
    if version < (3, 0):
        has_c2 = _versions(device.opencl_c_version)[0] >= (2, 0)
        return {"device_fences": has_c2 if format == "c" else version >= (2, 0)}
    atomics, fences = device.atomic_memory_capabilities, device.atomic_fence_capabilities
    if format == "c":  # which has names only for the orders and scopes of its atomics
        fences &= atomics
    offered = cl.device_atomic_capabilities
    return {
        "sequential_consistency": bool(fences & offered.ORDER_SEQ_CST),
        "device_atomics": format == "c" or bool(atomics & offered.SCOPE_DEVICE),
        "device_fences": bool(fences & offered.SCOPE_DEVICE),
        "fence_dialect": "CL3.0",
    }


def _architecture(device: Any) -> int:
    capability = 10 * device.compute_capability_major_nv + device.compute_capability_minor_nv
    is_recent = _versions(device.driver_version)[0][0] >= _FIRST_HOPPER_DRIVER
    return int(capability if is_recent else min(capability, 89))


def profile_of(device: Any) -> Profile:
    extensions, runtime, format = set(device.extensions.split()), _runtime_of(device), _format_for(device)
    is_nvidia = runtime == "nvidia"
    group_items = device.max_work_group_size
    if "cl_amd_device_attribute_query" in extensions:  # the usual query gives only the size that it prefers
        group_items = max(group_items, _query(device, "max_work_group_size_amd", 0))
    return Profile(
        name=describe(device),
        runtime=runtime,
        format=format,
        gpu=is_gpu(device),
        architecture=_architecture(device) if is_nvidia else 0,
        float64="cl_khr_fp64" in extensions,
        atomics64={"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"} <= extensions,
        exact_division=bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
        # Intel's devices all offer subgroups of 32. PoCL lacks the first extension.
        native_subgroups={"cl_intel_spirv_subgroups", "cl_intel_required_subgroup_size"} <= extensions,
        group_extents=tuple(device.max_work_item_sizes[:3]),
        group_items=min(group_items, device.max_work_item_sizes[0]),
        shared_bytes=device.local_mem_size - _NVIDIA_OWN_BYTES * is_nvidia,
        parameter_bytes=device.max_parameter_size,
        constant_bytes=device.max_constant_buffer_size,
        **({} if is_nvidia else _memory_model(device, format)),  # inline PTX has what NVIDIA does not offer
    )
