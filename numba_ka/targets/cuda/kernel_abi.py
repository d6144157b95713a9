"""What the host must know of a compiled kernel. A launch from the disk cache needs only this."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.reports.buffer_layout import BUFFER, TAG
from numba_ka.specialization import Parameter
from numba_ka.targets.gpu.grid import Arrangement


class KernelAbi(NamedTuple):
    """The kernel takes FIRST_BLOCK and then `parameters`, of which those that `varies` picks come last."""

    symbol: str
    parameters: tuple[Parameter, ...]
    arrangement: Arrangement
    shared_bytes: int
    dynamic_shared_bytes: int


def varies(parameter: Parameter) -> bool:
    """Whether a parameter can differ between launches of one ndrange on arrays of one shape."""
    return parameter.role in ("data", "value", "narrowed", "real", "imag") and parameter not in (BUFFER, TAG)
