"""All that this target asks of numba.cuda, and the only part of it that knows its internals."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import sys
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from numba_ka.errors import BackendUnavailable, CompileError, LaunchError
from numba_ka.numba_bridge.cuda import originals

_INSTALL = 'pip install "numba-ka[cuda]"'

# Where an array's memory is, as the text of an expression, for code that must not pay for a call.
ADDRESS_EXPRESSION = "({0}.gpu_data.device_ctypes_pointer.value or 0)"


def require_package() -> None:
    """Numba has an older `numba.cuda` of its own, which the numba-cuda package replaces."""
    if importlib.util.find_spec("numba_cuda") is None:
        raise BackendUnavailable(f"back end 'cuda' needs the numba-cuda package: {_INSTALL}")


@cache
def numba_cuda() -> Any:
    require_package()
    try:
        cuda = importlib.import_module("numba.cuda")
    except (ImportError, OSError) as error:
        raise BackendUnavailable(f"numba.cuda cannot be imported ({error}): {_INSTALL}") from error
    with originals():
        is_simulated = not hasattr(cuda, "gpus") or cuda.gpus.__class__.__name__ != "_DeviceList"
    if is_simulated:
        raise BackendUnavailable(
            "back end 'cuda' cannot run on numba.cuda's simulator: unset NUMBA_ENABLE_CUDASIM, "
            "or use backend='debug' or 'python'"
        )
    if "row_stack" not in vars(np):
        # NumPy 2.5 dropped this name. numba.cuda reads it once, and without it cannot compile anything,
        # not even the kernel behind `array[:] = 0`.
        vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
        try:
            importlib.import_module("numba.cuda.np.arrayobj")
        finally:
            del vars(np)["row_stack"]
    return cuda


def version() -> str:
    return importlib.metadata.version("numba-cuda")


def primary_context(index: int) -> Any:
    """numba.cuda's context of a device, which CuPy, torch and JAX share."""
    cuda = numba_cuda()
    try:
        with originals():  # a program whose host calls are served may still bring arrays from CuPy
            return cuda.gpus[index].get_primary_context()
    except Exception as error:
        raise BackendUnavailable(f"numba.cuda cannot use GPU {index}: {error}") from error


class _Token:
    pass


def on_reset(context: Any, action: Callable[[], None]) -> None:
    """Call `action` once, when `cuda.close()` or `context.reset()` empties the context.

    numba.cuda has no hook for that, but it drops the context's modules while the context still works.
    """
    token = _Token()
    context.modules[token] = token
    weakref.finalize(token, action).atexit = False


def is_freed(array: Any) -> bool:
    """Whether the array's memory went with its context."""
    try:
        context = getattr(array.gpu_data, "context", None)
        if context is None:
            return False
        current = context.device.primary_context
        return current is None or current.modules is not context.modules  # `context` may be a proxy
    except ReferenceError:
        return True


def is_array(x: object) -> bool:
    module = sys.modules.get("numba.cuda.cudadrv.devicearray")
    return module is not None and isinstance(x, module.DeviceNDArray)


def array_address(array: Any) -> int:
    return array.gpu_data.device_ctypes_pointer.value or 0


def array_device(array: Any) -> int:
    """The device that was current when the array was made."""
    return int(array.gpu_data.context.device.id)


def new_array(shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """In the current context."""
    module = numba_cuda().cudadrv
    try:
        with originals():
            return module.devicearray.DeviceNDArray(shape, strides, dtype)
    except module.driver.CudaAPIError as error:
        raise LaunchError(
            f"the GPU cannot allocate an array of shape {shape}, dtype {dtype}: {error}"
        ) from error


@cache
def libdevice() -> bytes:
    numba_cuda()
    from numba.cuda.cudadrv import libs

    if not libs.get_libdevice():
        raise BackendUnavailable(f"NVIDIA's math library, libdevice, is missing: {_INSTALL}")
    return bytes(libs.open_libdevice())


def assemble(ptx: str, capability: int) -> bytes:
    """A cubin. This needs no GPU."""
    numba_cuda()
    from numba.cuda.cudadrv.driver import _Linker

    only_this_card = f".target sm_{capability}a" in ptx
    linker = _Linker(cc=(*divmod(capability, 10), *"a" * only_this_card))
    linker.add_ptx(ptx.encode())
    try:
        return bytes(linker.complete().code)
    except Exception as error:
        raise CompileError(f"NVIDIA's assembler refused this kernel for sm_{capability}: {error}") from error
