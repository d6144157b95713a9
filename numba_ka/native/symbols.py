"""What an object file needs from outside, and where this process has it. LLVM names nothing missing."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

_ELF_SYMBOL_TABLE, _MACH_SYMBOL_TABLE, _MACH_UNDEFINED = 2, 2, 1


def undefined(image: bytes) -> list[str]:
    """The names as C spells them. llvmlite makes Mach-O on macOS, and ELF elsewhere, even on Windows."""
    if image.startswith(b"\x7fELF"):
        return [_string(image, place) for place in _elf_names(image)]
    return [_string(image, place).removeprefix("_") for place in _mach_names(image)]


def _string(image: bytes, start: int) -> str:
    return image[start : image.index(0, start)].decode()


def _elf_names(image: bytes) -> Iterator[int]:
    start, count = struct.unpack_from("<40xQ12xH", image)
    sections = [struct.unpack_from("<4xI16xQQI", image, start + 64 * number) for number in range(count)]
    for kind, offset, size, names in sections:
        if kind == _ELF_SYMBOL_TABLE:
            for name, section in struct.iter_unpack("<I2xH16x", image[offset : offset + size]):
                if name and not section:
                    yield sections[names][1] + name


def _mach_names(image: bytes) -> Iterator[int]:
    place, (commands,) = 32, struct.unpack_from("<16xI", image)
    for _ in range(commands):
        kind, size = struct.unpack_from("<II", image, place)
        if kind == _MACH_SYMBOL_TABLE:
            offset, count, names = struct.unpack_from("<8xIII", image, place)
            for name, flags in struct.iter_unpack("<IB11x", image[offset : offset + 16 * count]):
                if flags == _MACH_UNDEFINED:
                    yield names + name
        place += size


@cache
def _system_libraries() -> list[Any]:
    if sys.platform == "win32":
        return [ctypes.pythonapi, *map(ctypes.CDLL, ("ucrtbase", "kernel32", "ntdll"))]
    return [ctypes.pythonapi]  # all that the process has loaded globally


def system_address(name: str) -> int | None:
    """Of a function of Python or the system."""
    for library in _system_libraries():
        try:
            return ctypes.cast(library[name], ctypes.c_void_p).value
        except AttributeError:
            continue
    return None
