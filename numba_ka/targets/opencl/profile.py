"""What the compiler needs to know of a device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

SUBGROUP_SIZE = 32


@dataclass(frozen=True)
class Profile:
    """The defaults describe a plain GPU."""

    name: str = "a GPU"
    runtime: Literal["pocl", "intel-cpu", "other"] = "other"
    gpu: bool = True
    float64: bool = True
    atomics64: bool = True
    native_subgroups: bool = False  # of SUBGROUP_SIZE items, with Intel's shuffle
    group_extents: tuple[int, ...] = (1024, 1024, 64)  # in OpenCL's order, the fastest first
    group_items: int = 1024
    shared_bytes: int = 48 * 1024
    parameter_bytes: int = 1024
    constant_bytes: int = 64 * 1024
