"""Recognises the objects and modules of `numba.cuda`, from numba-cuda, Numba itself or their simulators."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

# The modules of `numba.cuda` that declare its device API, and how their names start.
_HOMES = {
    **dict.fromkeys(("stubs", "intrinsics", "intrinsic_wrapper", "cache_hints", "misc.special"), ""),
    **{module: f"{module}." for module in ("libdevice", "cg", "fp16", "bf16", "fp8")},
    "_internal.cuda_fp16": "fp16.",
    "_internal.cuda_bf16": "bf16.",
    "_internal.cuda_fp8": "fp8.",
}


def device_api_prefix(module: str) -> str | None:
    """What comes between `cuda.` and the names that this module declares, if it is part of the device API."""
    return _HOMES.get(module.removeprefix("numba.cuda.")) if module.startswith("numba.cuda.") else None


def is_dispatcher(value: object) -> bool:
    return hasattr(type(value), "forall") and hasattr(value, "py_func")


def is_declared_device_function(value: object) -> bool:
    return type(value).__name__ == "ExternFunction"


def is_intrinsic(value: object) -> bool:
    return type(value).__name__ == "_Intrinsic" and type(value).__module__.startswith("numba.cuda")


def transfer_of(argument: object) -> str | None:
    """The name of the hint that wraps an argument: "In", "Out" or "InOut"."""
    kind = type(argument)
    is_hint = kind.__name__ in ("In", "Out", "InOut") and kind.__module__.startswith("numba.cuda")
    return kind.__name__ if is_hint else None


def simulated_memory(array: Any) -> Any:
    """The NumPy array behind a device array of the simulator, or None."""
    return array._ary if type(array).__name__ == "FakeCUDAArray" else None


def holds_device_memory(array: object) -> bool:
    """A view of a managed array does not: only the array that was allocated does."""
    return hasattr(array, "gpu_data")


def wait_for(array: Any) -> None:
    """Wait for the work on the stream of an array that holds device memory. ReferenceError: it is freed."""
    context = array.gpu_data.context
    context.push()  # each context has a default stream of its own
    try:
        (array.stream or context.get_default_stream()).synchronize()
    finally:
        context.pop()


def replacements(
    jit: Callable[..., Any], host: tuple[dict[str, Any], type] | None
) -> Iterator[tuple[ModuleType, dict[str, Any]]]:
    """Where to put stand-ins for `jit` and, if given, for the host calls and the class of device arrays.

    A program may import the same things from the modules that define them.
    """
    wanted: list[tuple[str, dict[str, Any]]] = [("", {"jit": jit}), (".decorators", {"jit": jit})]
    if host:
        calls, array = host
        wanted += [
            ("", calls),
            (".api", calls),
            (".cudadrv.devices", {"get_context": calls["current_context"]}),
            (".cudadrv.devicearray", {"DeviceNDArray": array, "is_cuda_ndarray": calls["is_cuda_array"]}),
        ]
    importlib.import_module("numba.cuda")
    for name, members in wanted:
        if (module := sys.modules.get(f"numba.cuda{name}")) is not None:
            yield module, members
