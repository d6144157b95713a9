"""NVIDIA's driver library, called directly where numba.cuda's wrappers would cost more than the call."""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from typing import Any

from numba_ka.errors import BackendUnavailable, LaunchError

_OUT = c_void_p  # a place for a result
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuGetErrorName": (c_int, _OUT),
    "cuDriverGetVersion": (_OUT,),
    "cuDeviceGetCount": (_OUT,),
    "cuDeviceGetName": (c_char_p, c_int, c_int),
    "cuDeviceGetAttribute": (_OUT, c_int, c_int),
    "cuDeviceTotalMem_v2": (_OUT, c_int),
    "cuDevicePrimaryCtxRetain": (_OUT, c_int),
    "cuMemAlloc_v2": (_OUT, c_size_t),
    "cuMemFree_v2": (c_void_p,),
    "cuPointerGetAttribute": (_OUT, c_int, c_void_p),
    "cuCtxPushCurrent_v2": (c_void_p,),
    "cuCtxPopCurrent_v2": (_OUT,),
    "cuCtxGetCurrent": (_OUT,),
    "cuCtxSetCurrent": (c_void_p,),
    "cuCtxSynchronize": (),
    "cuThreadExchangeStreamCaptureMode": (_OUT,),
    "cuModuleLoadData": (_OUT, c_char_p),
    "cuModuleGetFunction": (_OUT, c_void_p, c_char_p),
    "cuFuncSetAttribute": (c_void_p, c_int, c_int),
    "cuMemcpyHtoDAsync_v2": (c_void_p, c_void_p, c_size_t, c_void_p),
    "cuMemcpyDtoHAsync_v2": (c_void_p, c_void_p, c_size_t, c_void_p),
    "cuMemcpyDtoDAsync_v2": (c_void_p, c_void_p, c_size_t, c_void_p),
    "cuMemsetD8Async": (c_void_p, ctypes.c_ubyte, c_size_t, c_void_p),
    "cuStreamCreate": (_OUT, c_uint),
    "cuStreamGetFlags": (c_void_p, _OUT),
    "cuStreamIsCapturing": (c_void_p, _OUT),
    "cuStreamSynchronize": (c_void_p,),
    "cuStreamWaitEvent": (c_void_p, c_void_p, c_uint),
    "cuEventCreate": (_OUT, c_uint),
    "cuEventRecord": (c_void_p, c_void_p),
    "cuEventSynchronize": (c_void_p,),
    "cuEventQuery": (c_void_p,),
    "cuEventElapsedTime": (_OUT, c_void_p, c_void_p),
    "cuEventDestroy_v2": (c_void_p,),
}

NON_BLOCKING = 1  # a stream that is not ordered with the default one
_RELAXED_CAPTURE = 2
_POINTER_DEVICE = 9
_CRASHED = (
    "a kernel has crashed, and CUDA cannot be used again in this process. "
    "Look for a bad index with boundscheck=True or backend='debug'"
)
_REMEDIES = {
    2: "free some GPU memory, or make the ka.private arrays smaller",
    400: "check that the stream still exists and belongs to the arrays' device",
    **dict.fromkeys((700, 714, 715, 716, 717, 718, 719), _CRASHED),
    **dict.fromkeys((900, 901, 906), "a stream is being captured: pass device arrays, and do not wait"),
}

_forked = False


def _note_fork() -> None:
    global _forked
    _forked = _forked or library.cache_info().currsize > 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


@cache
def library() -> ctypes.CDLL:
    try:
        found = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        for name, arguments in _SIGNATURES.items():
            getattr(found, name).argtypes = arguments
    except (OSError, AttributeError) as error:
        raise BackendUnavailable(
            f"back end 'cuda' needs an NVIDIA GPU and its driver ({error}): install the driver from "
            "nvidia.com/drivers, or use backend='cpu'"
        ) from None
    if status := found.cuInit(0):
        raise BackendUnavailable(
            f"NVIDIA's driver finds no usable GPU ({_status_name(found, status)}): check `nvidia-smi` and "
            "$CUDA_VISIBLE_DEVICES. A process that was forked after it used CUDA needs the 'spawn' method"
        )
    return found


def _status_name(loaded: ctypes.CDLL, status: int) -> str:
    name = c_char_p()
    loaded.cuGetErrorName(status, ctypes.byref(name))
    return name.value.decode() if name.value else f"error {status}"


def failure(status: int, action: str, kernel: str | None = None) -> LaunchError:
    remedy = _REMEDIES.get(status)
    if _forked:
        remedy = "CUDA does not survive fork; start processes with the 'spawn' method"
    text = f"{action} failed with {_status_name(library(), status)}"
    return LaunchError(f"{text}: {remedy}" if remedy else text, kernel=kernel)


def call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*arguments):
        raise failure(status, name.removesuffix("_v2"))


def fetch(name: str, *arguments: Any, last: bool = False) -> int:
    """The integer or handle that a function leaves in its first argument, or its `last`."""
    result = ctypes.c_uint64()
    place = ctypes.byref(result)
    call(name, *((*arguments, place) if last else (place, *arguments)))
    return result.value


@cache
def device_count() -> int:
    return fetch("cuDeviceGetCount")


def device_name(index: int) -> str:
    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), index)
    return name.value.decode()


def device_of(address: int) -> int:
    return fetch("cuPointerGetAttribute", _POINTER_DEVICE, address)


class Working:
    """Within `with`, calls go to this context, and do not disturb the capture of a stream into a graph."""

    def __init__(self, context: int) -> None:
        self._context, self._mode = context, (c_int * 1)(_RELAXED_CAPTURE)

    def __enter__(self) -> None:
        call("cuCtxPushCurrent_v2", self._context)
        library().cuThreadExchangeStreamCaptureMode(self._mode)

    def __exit__(self, *_: object) -> None:
        library().cuThreadExchangeStreamCaptureMode(self._mode)
        library().cuCtxPopCurrent_v2((c_void_p * 1)())
