"""Versions, devices and limits, and for each missing back end the remedy."""

from __future__ import annotations

import platform
from collections.abc import Iterator
from importlib import metadata

import numba_ka as ka
from numba_ka import disk_cache
from numba_ka.interface import registry

_PACKAGES = ("numba", "llvmlite", "numpy", "numba-cuda", "pyopencl", "intel-opencl-rt", "greenlet")


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _amount(size: int) -> str:
    for unit, factor in (("MiB", 2**20), ("KiB", 2**10)):
        if size % factor == 0:
            return f"{size // factor} {unit}"
    return f"{size:,} bytes"


def _device_names() -> Iterator[str]:
    """A family with no device still gets a name, so that opening it gives the reason."""
    for family in registry.families():
        try:
            count = registry.family(family).device_count()
        except ka.BackendUnavailable:
            count = 0
        yield family
        yield from (f"{family}:{index}" for index in range(1, count))


def _describe(name: str) -> Iterator[str]:
    try:
        backend = ka.backend(name)
    except ka.BackendUnavailable as error:
        yield f"{name}: unavailable"
        yield f"  {error}"
        return
    limits = backend.limits
    features = {"float64": backend.capabilities.float64, "64-bit atomics": backend.capabilities.atomics64}
    yield f"{name}: {backend.platform}, {backend.device}"
    yield f"  a group: {limits.group_items:,} items, {_amount(limits.shared_bytes)} of shared memory"
    yield f"  an item: {_amount(limits.private_bytes)} of private memory"
    yield f"  a subgroup: {backend.subgroup_size} items"
    yield "  " + ", ".join(f"{feature}: {'yes' if has else 'no'}" for feature, has in features.items())
    if threads := getattr(backend, "threads", None):
        yield f"  threads: {threads}"


def show_info() -> None:
    facts = {
        "numba-ka": ka.__version__,
        "Python": f"{platform.python_version()} on {platform.platform()}",
        **{package: _version(package) for package in _PACKAGES},
        "disk cache": disk_cache.folder(),
        "default back end": registry.default_choice(),
    }
    for label, value in facts.items():
        print(f"{label:<18}{value}")
    for name in _device_names():
        print("", *_describe(name), sep="\n")
