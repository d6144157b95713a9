"""A compiled kernel, as the disk cache keeps it."""

from __future__ import annotations

from dataclasses import dataclass

from numba_ka.lowering.transforms.host_values import HostValues
from numba_ka.specialization import Parameter
from numba_ka.targets.opencl.layout import Layout


@dataclass
class Code:
    symbol: str
    parameters: tuple[Parameter, ...]  # an array's data takes two arguments: the buffer and an offset
    host: HostValues
    layout: Layout
    spirv: bytes = b""
