"""Serves `numba.cuda`'s `jit` and host calls from numba-ka, for as long as it is asked to."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from numba_ka.cuda_compat import host_api
from numba_ka.cuda_compat.kernel import CudaKernel
from numba_ka.interface import registry
from numba_ka.numba_bridge import cuda

_SIMULATOR = "NUMBA_ENABLE_CUDASIM"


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


@contextmanager
def serving(backend: str, host_calls: bool = True) -> Iterator[None]:
    """Within the block, `@cuda.jit` makes kernels for `backend`, which is also the default for all others.

    Without `host_calls`, and on the back end `cuda`, the real arrays and streams stay.
    """
    with ExitStack() as stack:
        if "numba" not in sys.modules and _SIMULATOR in os.environ:
            stack.enter_context(_variable(_SIMULATOR, "0"))
        is_cuda = registry.backend(backend).name.partition(":")[0] == "cuda"
        stack.enter_context(_variable(registry.VARIABLE, backend))
        stand_ins = host_api.STAND_INS if host_calls and not is_cuda else {}
        stack.enter_context(cuda.replaced({"jit": jit, **stand_ins}))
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
