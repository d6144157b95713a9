"""The vocabulary of `numba.cuda`, in terms of the kernel language. Nothing here imports `numba.cuda`."""

from numba_ka.lowering.frontend.cuda import atomics, libdevice, memory, scalars, threads, warps  # noqa: F401
from numba_ka.lowering.frontend.cuda.typer import CudaTyper

__all__ = ["CudaTyper"]
