"""NVIDIA GPUs. The PTX comes from llvmlite; devices, arrays, libdevice and the linker from numba.cuda."""

from numba_ka.targets.cuda.backend import CudaBackend as BACKEND

__all__ = ["BACKEND"]
