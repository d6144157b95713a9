"""The CPU target: `codegen` makes the code, and the other modules load and run it."""

from numba_ka.targets.cpu.backend import CpuBackend

BACKEND = CpuBackend
