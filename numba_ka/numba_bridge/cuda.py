"""Recognises the objects and modules of `numba.cuda`, from numba-cuda, Numba itself or their simulators."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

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


def is_ufunc(value: object) -> bool:
    return type(value).__module__ == "numba.cuda.vectorizers"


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


def has_driver() -> bool:
    """Whether `numba.cuda` has found NVIDIA's driver library. Asking does not start it."""
    driver = getattr(sys.modules.get("numba.cuda.cudadrv.driver"), "driver", None)
    return "lib" in getattr(driver, "__dict__", ())


# Where `numba.cuda` keeps what has a stand-in, besides in the package itself and in `api`: a module or an
# object in one, its name there, and the stand-in's.
_ALSO_AT: dict[str, dict[str, str]] = {
    "decorators": {"jit": "jit"},
    "cudadrv.devices": {
        **{name: name for name in ("gpus", "require_context")},
        **{"get_context": "current_context", "reset": "close"},
    },
    "cudadrv.devices:_runtime": dict.fromkeys(("ensure_context", "get_or_create_context"), "driver.start"),
    "cudadrv.devicearray": {
        **dict.fromkeys(("DeviceNDArray", "DeviceNDArrayBase"), "devicearray.DeviceNDArray"),
        **{name: f"devicearray.{name}" for name in ("DeviceRecord", "auto_device")},
    },
    "cudadrv.driver": {
        **{name: name for name in ("set_memory_manager", "profile_start", "profile_stop", "profiling")},
        **{name: f"driver.{name}" for name in ("host_to_device", "device_to_host", "device_to_device")},
        **{name: f"driver.{name}" for name in ("device_memset", "device_memory_size", "get_version")},
        "ExperimentalDevice": "driver.start",  # cuda.core's, which starts the driver by itself
    },
    "cudadrv.driver:Driver": {"is_available": "driver.is_available"},
    "cudadrv.driver:driver": {
        **{name: f"driver.{name}" for name in ("get_device_count", "get_version")},
        **{"get_device": "select_device", "list_devices": "list_devices"},
        "ensure_initialized": "driver.start",
    },
    "launchconfig": {
        name: f"launchconfig.{name}" for name in ("ensure_current_launch_config", "capture_compile_config")
    },
    "memory_management.nrt:rtsys": {
        **dict.fromkeys(("memsys_enable_stats", "memsys_disable_stats"), "rtsys.switch_stats"),
        "get_allocation_stats": "rtsys.get_allocation_stats",
    },
}


def _broadcast(mechanism: Any, operands: list[Any]) -> list[Any]:
    """A ufunc's operands, by NumPy's rule. Numba's own code misplaces one that has fewer axes."""
    cuda, shape = sys.modules["numba.cuda"], np.broadcast_shapes(*(operand.shape for operand in operands))

    def stretched(operand: Any) -> Any:
        if not mechanism.is_device_array(operand):
            return operand if operand.shape == shape else np.broadcast_to(operand, shape)
        array = cuda.as_cuda_array(operand)
        if array.shape == shape:
            return array
        own = [
            0 if extent == 1 else stride for extent, stride in zip(array.shape, array.strides, strict=True)
        ]
        strides = (*[0] * (len(shape) - len(own)), *own)
        return cuda.devicearray.DeviceNDArray(shape, strides, array.dtype, gpu_data=array.gpu_data)

    return list(map(stretched, operands))


def _replacements(stand_ins: Mapping[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each module or object in which to put some of the stand-ins. A name without a dot is a public one."""
    package = importlib.import_module("numba.cuda")
    public = {name: value for name, value in stand_ins.items() if "." not in name}
    yield from ((module, public) for module in (package, sys.modules.get("numba.cuda.api")) if module)
    if ufuncs := sys.modules.get("numba.cuda.deviceufunc"):
        yield ufuncs.UFuncMechanism, {"_broadcast": _broadcast}
    for place, names in _ALSO_AT.items():
        module, _, inner = place.partition(":")
        owner = sys.modules.get(f"numba.cuda.{module}")
        owner = getattr(owner, inner, None) if inner else owner
        members = {name: stand_ins[key] for name, key in names.items() if key in stand_ins}
        if "ensure_initialized" in members:
            members["ensure_initialized"] = partial(_unless_running, owner, members["ensure_initialized"])
        if owner is not None:
            yield owner, members


def _unless_running(driver: Any, refuse: Callable[[], None]) -> None:
    """A driver that was started on purpose must still free its memory."""
    if driver.pid is None:
        refuse()


_originals: list[tuple[Any, dict[str, Any]]] = []


@contextmanager
def _patched(changes: Iterable[tuple[Any, dict[str, Any]]]) -> Iterator[None]:
    from unittest import mock

    with ExitStack() as stack:
        for owner, members in changes:
            if members:
                stack.enter_context(mock.patch.multiple(owner, create=True, **members))
        yield


@contextmanager
def replaced(stand_ins: Mapping[str, Any]) -> Iterator[None]:
    changes, count = list(_replacements(stand_ins)), len(_originals)
    for owner, members in changes:
        _originals.append((owner, {name: getattr(owner, name) for name in members if name in dir(owner)}))
    try:
        with _patched(changes):
            yield
    finally:
        del _originals[count:]


def originals() -> AbstractContextManager[None]:
    """Within the block, `numba.cuda` is itself again, for all threads."""
    return _patched(reversed(_originals))
