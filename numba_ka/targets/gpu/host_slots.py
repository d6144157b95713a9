"""Computes a launch's host values, and remembers those of its latest arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from numba_ka.native import float_mode
from numba_ka.specialization import Parameter

if TYPE_CHECKING:
    from numba_ka.ir.passes.host_code import HostValues

_REMEMBERED = 8


def host_slots(
    host: HostValues, inputs: Sequence[Parameter], results: Sequence[Parameter]
) -> Callable[[bytes], bytes]:
    """From the slots of the inputs to those of the results."""
    compute = host.function(inputs, results)

    @lru_cache(_REMEMBERED)
    def in_standard_mode(slots: bytes) -> bytes:
        if float_mode.is_standard():
            return compute(slots)
        with float_mode.standard():
            return compute(slots)

    return in_standard_mode
