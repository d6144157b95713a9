"""What a writer must know of a kernel, besides its function."""

from __future__ import annotations

import re
from typing import NamedTuple

from numba_ka.ir.model import Instr, Param


class Heading(NamedTuple):
    symbol: str
    local: tuple[int, ...] | None  # the group size, if all launches have the same
    unaliased: list[Param]
    read_only: list[Param]
    native_subgroups: bool  # Intel's
    scalar: bool  # the driver is to run the items one by one, which a hint of a vector type asks for
    volatile: set[Instr]
    may_fuse: bool


def symbol_for(name: str) -> str:
    """The prefix keeps a kernel named `sin` or `barrier` apart from OpenCL's own."""
    return "ka_" + re.sub(r"[^A-Za-z0-9]+", "_", name)[:40]
