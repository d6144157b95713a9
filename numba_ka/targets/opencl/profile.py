"""What the compiler needs to know of a device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

SUBGROUP_SIZE = 32
_FIRST_WITH_WARP_SYNC = 70

Format = Literal["spirv", "c"]


@dataclass(frozen=True)
class Profile:
    """The defaults describe a plain GPU."""

    name: str = "a GPU"
    runtime: Literal["pocl", "intel-cpu", "nvidia", "other"] = "other"
    format: Format = "spirv"
    gpu: bool = True
    architecture: int = 0  # NVIDIA's compute capability, such as 90
    float64: bool = True
    atomics64: bool = True
    exact_division: bool = False  # it can round float32 `/` and `sqrt` correctly
    native_subgroups: bool = False  # of SUBGROUP_SIZE items, with Intel's shuffle
    # What OpenCL 3.0 makes optional.
    sequential_consistency: bool = True
    device_atomics: bool = True  # those of OpenCL C 1.2 need not ask
    device_fences: bool = True
    fence_dialect: str = "CL2.0"  # the OpenCL C that has them
    group_extents: tuple[int, ...] = (1024, 1024, 64)  # in OpenCL's order, the fastest first
    group_items: int = 1024
    shared_bytes: int = 48 * 1024
    parameter_bytes: int = 1024
    constant_bytes: int = 64 * 1024

    @property
    def has_warps(self) -> bool:
        """Whether kernels take the same passes as on `cuda`, and use NVIDIA's warps through inline PTX."""
        return self.runtime == "nvidia" and self.architecture >= _FIRST_WITH_WARP_SYNC

    @property
    def volatile_is_atomic(self) -> bool:
        """Elsewhere such a load may come from a stale cache."""
        return self.runtime == "nvidia" or not self.gpu
