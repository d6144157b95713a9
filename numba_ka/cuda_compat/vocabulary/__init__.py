"""The vocabulary of `numba.cuda`, in terms of the kernel language. Nothing here imports `numba.cuda`."""

from numba_ka.cuda_compat.vocabulary import atomics, libdevice, memory, scalars, threads, warps
from numba_ka.cuda_compat.vocabulary.typer import CudaTyper, DebugTyper

__all__ = ["CudaTyper", "DebugTyper", "atomics", "libdevice", "memory", "scalars", "threads", "warps"]
