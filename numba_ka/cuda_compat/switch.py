"""Serves `numba.cuda`'s `jit` and host calls from numba-ka, for as long as it is asked to."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from numba_ka.cuda_compat import arrays, devices
from numba_ka.cuda_compat.kernel import CudaKernel
from numba_ka.interface import registry
from numba_ka.numba_bridge import cuda

_SIMULATOR = "NUMBA_ENABLE_CUDASIM"
_DEFAULT_STREAM = devices.Stream()
_GPUS = devices.Devices([devices.Context.device])


def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Any:
    """`numba.cuda.jit`. Compilation waits for the first launch, even with a signature."""
    from numba_ka.numba_bridge.types import is_signature, parse_signature

    has_signatures = isinstance(func_or_sig, list) or is_signature(func_or_sig)
    written = (func_or_sig if isinstance(func_or_sig, list) else [func_or_sig]) if has_signatures else []
    signatures = list(map(parse_signature, written))
    if not device and any(str(signature.return_type).lower() != "none" for signature in signatures):
        raise TypeError("CUDA kernel must have void return type.")

    def decorate(function: Any) -> CudaKernel:
        if not callable(function):
            raise TypeError(f"cuda.jit takes a function or a signature, not a {type(function).__name__}")
        return CudaKernel(getattr(function, "py_func", function), {**options, "device": device}, signatures)

    return decorate if has_signatures or func_or_sig is None else decorate(func_or_sig)


_HOST_CALLS: dict[str, Any] = {
    **{
        name: getattr(arrays, name)
        for name in ("to_device", "device_array", "device_array_like", "is_cuda_array", "as_cuda_array")
    },
    **dict.fromkeys(("pinned_array", "mapped_array", "managed_array"), arrays.host_array),
    **dict.fromkeys(("pinned_array_like", "mapped_array_like"), arrays.host_array_like),
    **dict.fromkeys(("pinned", "defer_cleanup", "profiling"), devices.no_effect),
    **dict.fromkeys(("synchronize", "close", "profile_start", "profile_stop"), devices.synchronize),
    **dict.fromkeys(
        ("default_stream", "legacy_default_stream", "per_thread_default_stream"), lambda: _DEFAULT_STREAM
    ),
    **dict.fromkeys(("is_available", "is_supported_version", "is_float16_supported"), lambda: True),
    **dict.fromkeys(("is_bfloat16_supported", "is_fp8_supported"), lambda: False),
    "mapped": arrays.mapped,
    "stream": devices.Stream,
    "event": devices.Event,
    "event_elapsed_time": devices.Event.elapsed_time,
    "gpus": _GPUS,
    "list_devices": lambda: _GPUS,
    "get_current_device": lambda: devices.Context.device,
    "current_context": lambda devnum=None: devices.Context(),
    "select_device": devices.select_device,
    "require_context": lambda function: function,
    "cuda_error": lambda: None,
    "detect": devices.detect,
}


@contextmanager
def serving(backend: str) -> Iterator[None]:
    """Within the block, `@cuda.jit` makes kernels for `backend`, which is also the default for all others."""
    with ExitStack() as stack:
        if "numba" not in sys.modules and _SIMULATOR in os.environ:
            stack.enter_context(_variable(_SIMULATOR, "0"))
        is_cuda = registry.backend(backend).name.partition(":")[0] == "cuda"
        stack.enter_context(_variable(registry.VARIABLE, backend))
        # On a GPU, the real arrays and streams are the right ones.
        host_calls = None if is_cuda else (_HOST_CALLS, arrays.DeviceArray)
        for module, replacements in cuda.replacements(jit, host_calls):
            stack.enter_context(mock.patch.multiple(module, create=True, **replacements))
        yield


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        os.environ.pop(name, None)
        if before is not None:
            os.environ[name] = before
