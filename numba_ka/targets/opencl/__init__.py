"""The OpenCL target: SPIR-V from llvmlite, run by pyopencl."""

from numba_ka.targets.opencl.backend import OpenCLBackend as BACKEND

__all__ = ["BACKEND"]
