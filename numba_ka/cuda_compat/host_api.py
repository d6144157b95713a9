"""What stands in for each host call of `numba.cuda`, or else refuses it by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from numba_ka.cuda_compat import allocation, devices
from numba_ka.cuda_compat.arrays import DeviceArray, DeviceRecord, MemoryPointer
from numba_ka.cuda_compat.devices import CONTEXT, GPUS

_ALLOCATING = (
    *("to_device", "device_array", "device_array_like", "pinned_array", "pinned_array_like", "mapped"),
    *("mapped_array", "mapped_array_like", "is_cuda_array", "as_cuda_array", "from_cuda_array_interface"),
)
_NO_IPC = "memory cannot be shared with other processes. Send the array's copy_to_host() instead."
_NO_RAW_MEMORY = "there is no GPU memory to manage. Use cuda.device_array or cuda.to_device."

REFUSED = {
    **dict.fromkeys(("open_ipc_array", "IpcHandle"), _NO_IPC),
    **dict.fromkeys(
        ("launchconfig.ensure_current_launch_config", "launchconfig.capture_compile_config"),
        "the compiler is not told of the launch. Read cuda.blockDim and cuda.gridDim in the kernel.",
    ),
    **dict.fromkeys(("MemoryPointer", "MappedMemory", "PinnedMemory"), _NO_RAW_MEMORY),
    **dict.fromkeys(
        (f"driver.{name}" for name in ("host_to_device", "device_to_host", "device_to_device")),
        "it copies raw GPU memory. Use the array's copy_to_device or copy_to_host.",
    ),
}


def _refusing(name: str, reason: str) -> type:
    """A class, since annotations and `isinstance` name some of these."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"numba-ka does not serve cuda.{name}: {reason}")

    return type(name, (), {"__new__": refuse})


def _start_driver(*_: Any) -> NoReturn:
    raise NotImplementedError(
        "this call needs NVIDIA's driver, which is not used while numba-ka serves numba.cuda. Either "
        "numba-ka does not serve the call, or it was imported before the switch: then use `pytest --ka-cuda` "
        "or `python -m numba_ka run`, which switch first."
    )


def _pointer(devmem: Any) -> Any:
    return devmem if isinstance(devmem, MemoryPointer) else allocation.as_cuda_array(devmem).as_cuda_arg()


class _AllocationStats(NamedTuple):
    """Of the kernels' heap, which does not exist."""

    alloc: int = 0
    free: int = 0
    mi_alloc: int = 0
    mi_free: int = 0


def _constant(value: Any) -> Callable[[], Any]:
    return lambda: value


STAND_INS: dict[str, Any] = {
    **{name: _refusing(name, reason) for name, reason in REFUSED.items()},
    **{name: getattr(allocation, name) for name in _ALLOCATING},
    **{name: getattr(devices, name) for name in ("select_device", "current_context", "detect")},
    **dict.fromkeys(("pinned", "defer_cleanup", "profiling"), devices.no_effect),
    **dict.fromkeys(("synchronize", "close", "profile_start", "profile_stop"), devices.synchronize),
    **dict.fromkeys(("is_available", "is_supported_version", "is_float16_supported"), _constant(True)),
    **dict.fromkeys(("is_bfloat16_supported", "is_fp8_supported"), _constant(False)),
    "managed_array": allocation.mapped_array,
    "set_memory_manager": lambda mm_plugin: None,  # it only says where a GPU's memory comes from
    "stream": CONTEXT.create_stream,
    "external_stream": CONTEXT.create_external_stream,
    "default_stream": CONTEXT.get_default_stream,
    "legacy_default_stream": CONTEXT.get_legacy_default_stream,
    "per_thread_default_stream": CONTEXT.get_per_thread_default_stream,
    "event": devices.Event,
    "event_elapsed_time": lambda evtstart, evtend: evtstart.elapsed_time(evtend),
    "gpus": GPUS,
    "list_devices": _constant(GPUS),
    "get_current_device": _constant(CONTEXT.device),
    "require_context": lambda fn: fn,
    "cuda_error": _constant(None),
    "runtime": devices.Runtime(),
    "devicearray.DeviceNDArray": DeviceArray,
    "devicearray.DeviceRecord": DeviceRecord,
    "devicearray.auto_device": allocation.auto_device,
    "driver.is_available": True,
    "driver.start": _start_driver,
    "driver.device_memset": lambda dst, val, size, stream=0: _pointer(dst).memset(val, size),
    "driver.device_memory_size": lambda devmem: _pointer(devmem).size,
    "driver.get_device_count": _constant(len(GPUS)),
    "driver.get_version": _constant(devices.VERSION),
    "rtsys.switch_stats": devices.no_effect,
    "rtsys.get_allocation_stats": lambda stream=None: _AllocationStats(),
}
