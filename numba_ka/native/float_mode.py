"""Keeps the caller's floating-point mode out of what Python computes for a launch.

JAX flushes subnormal numbers to zero around its callbacks, as does `torch.set_flush_denormal`, and C code can
change the rounding. That would reach folded constants, fingerprints, and arguments narrowed to float32.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

# From their bits, since the mode in force could spoil a literal too.
_SUBNORMAL, _NEGLIGIBLE = struct.unpack("2d", struct.pack("2q", 1, 1 << 60))

# `is_standard` for generated code, where a call would cost more than the test.
PROBES = {"subnormal": _SUBNORMAL, "negligible": _NEGLIGIBLE}
TEST = "subnormal + subnormal > 0.0 and 1.0 + negligible == 1.0 - negligible"


def is_standard() -> bool:
    """Whether this thread rounds to nearest and keeps subnormal numbers."""
    return _SUBNORMAL + _SUBNORMAL > 0.0 and 1.0 + _NEGLIGIBLE == 1.0 - _NEGLIGIBLE


@contextmanager
def standard() -> Iterator[None]:
    if is_standard():
        yield
        return
    swap = _swapper()
    mode = swap(0)
    try:
        yield
    finally:
        swap(mode)


@cache
def _swapper() -> Callable[[int], int]:
    from numba_ka.interface.compile_lock import compiling
    from numba_ka.native.loader import Library

    with compiling:
        (address,) = Library(("numba_ka.native.float_controls",), ("swap_float_mode",)).load().values()
    return ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)


def call_in_standard(function: Callable[[], None]) -> None:
    """For repeated launches, which a context manager would slow down."""
    if is_standard():
        function()
    else:
        with standard():
            function()
