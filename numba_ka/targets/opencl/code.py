"""A compiled kernel, as the disk cache keeps it."""

from __future__ import annotations

from dataclasses import dataclass

from numba_ka.ir.passes.host_code import HostValues
from numba_ka.specialization import Parameter
from numba_ka.targets.opencl.work_sizes import Layout


@dataclass
class KernelCode:
    symbol: str
    parameters: tuple[Parameter, ...]  # an array's data takes two arguments: the buffer and an offset
    host: HostValues
    tables: dict[Parameter, bytes]  # the contents of the buffers that no launch gives
    layout: Layout
    options: tuple[str, ...]  # for the driver's compiler
    source: bytes | str  # SPIR-V, or OpenCL C
