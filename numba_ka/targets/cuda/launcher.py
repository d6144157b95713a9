"""Launches a kernel that one string of bytes describes.

Passing `cuLaunchKernel` its eleven arguments from Python would take as long as the launch itself.
"""

from __future__ import annotations

import ctypes
import struct
from ctypes import c_char_p, c_int, c_void_p
from functools import cache

from numba_ka.native.loader import Library
from numba_ka.targets.cuda import driver, native
from numba_ka.targets.gpu.grid import XYZ

_HEADER = struct.Struct(f"<{native.HEADER_WORDS}Q")
_LIBRARY = Library((native.__name__,), ("fire", "fire_and_record"), c_functions=native.DRIVER_FUNCTIONS)


def header(function: int, context: int, grid: XYZ, block: XYZ, shared_bytes: int, parameters: int) -> bytes:
    """An order is this, and then an 8-byte slot for each parameter."""
    return _HEADER.pack(function, context, *grid, *block, shared_bytes, parameters)


class Launcher:
    """The functions of `native`, bound to the driver."""

    def __init__(self) -> None:
        functions = {name: getattr(driver.library(), name) for name in native.DRIVER_FUNCTIONS}
        addresses = _LIBRARY.load(
            {name: ctypes.cast(f, c_void_p).value or 0 for name, f in functions.items()}
        )
        self.fire = ctypes.CFUNCTYPE(c_int, c_char_p, c_void_p)(addresses["fire"])
        self.fire_and_record = ctypes.CFUNCTYPE(c_int, c_char_p, c_void_p, c_void_p)(
            addresses["fire_and_record"]
        )


launcher = cache(Launcher)  # first called while a kernel loads, which holds the compiler's lock
