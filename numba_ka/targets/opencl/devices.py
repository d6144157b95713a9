"""Finds OpenCL devices, and numbers them."""

from __future__ import annotations

import ctypes
import importlib.metadata
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import pyopencl as cl

from numba_ka.errors import BackendUnavailable
from numba_ka.targets.opencl.features import defect, describe, is_gpu, takes_spirv

_LOADER_VARIABLE = "OCL_ICD_FILENAMES"
_INTEL_LIBRARIES = ("libintelocl.so", "intelocl64.dll")
_GET_A_RUNTIME = (
    'for a CPU, pip install "numba-ka[opencl-intel]" or "numba-ka[opencl-pocl]"; '
    "for a GPU, install its maker's OpenCL driver"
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
    """Those that take SPIR-V, the others that can be used, then the rest. Among each, GPUs come first."""
    check_process()
    found = []
    for platform in platforms():
        with suppress(cl.Error):
            found += platform.get_devices()
    return sorted(dict.fromkeys(found), key=_rank)


def _rank(device: Any) -> tuple[bool, bool, bool, str]:
    """It depends neither on the loader's order nor on the format that is asked for."""
    return bool(defect(device)), not takes_spirv(device), not is_gpu(device), device.platform.name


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
    if problem := defect(devices[index]):
        raise BackendUnavailable(f"OpenCL device {describe(devices[index])} {problem}: {_GET_A_RUNTIME}")
    return devices[index]
