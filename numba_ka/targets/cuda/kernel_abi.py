"""What the host must know of a compiled kernel. A launch from the disk cache needs only this."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from numba_ka.ir.reports.buffer_layout import BUFFER, TAG
from numba_ka.specialization import Parameter
from numba_ka.targets.gpu.grid import Arrangement

if TYPE_CHECKING:
    from numba_ka.ir.passes.host_code import HostValues


class KernelAbi(NamedTuple):
    """The kernel takes FIRST_BLOCK, `parameters` and `computed`. Those that `varies` picks end the second."""

    symbol: str
    parameters: tuple[Parameter, ...]
    arrangement: Arrangement
    shared_bytes: int
    dynamic_shared_bytes: int
    computed: tuple[Parameter, ...]
    host: HostValues | None  # which gives them


def varies(parameter: Parameter) -> bool:
    """Whether a parameter can differ between launches of one ndrange on arrays of one shape."""
    return parameter.role in ("data", "value", "narrowed", "real", "imag") and parameter not in (BUFFER, TAG)
