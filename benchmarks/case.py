"""What each module in `benchmarks.kernels` provides."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numba

from benchmarks.problem import Problem

# Like kernels, the `prange` loops may fuse multiply-add and do not test for division by zero.
serial = numba.njit(error_model="numpy", fastmath={"contract"})
parallel = numba.njit(parallel=True, error_model="numpy", fastmath={"contract"})
# Where the kernel sums as a tree, the loop may choose its order too.
parallel_any_order = numba.njit(parallel=True, error_model="numpy", fastmath={"contract", "reassoc"})


@dataclass(frozen=True)
class Case:
    """One algorithm, written for each contestant. All versions take the same arguments."""

    name: str
    kernel: Any
    c_source: str
    """OpenCL C with a kernel called `name`; `benchmarks.c_dialects` also makes CUDA C of it."""
    prange: Callable[..., None]
    build: Callable[..., Problem]
    sizes: Mapping[str, tuple[int, ...]]
    """The arguments of `build` for "tiny" (tests), "cpu" and "gpu"."""
    groupsize: tuple[int, ...] | None = None
    """Set where the algorithm has barriers. Otherwise each peer gets its best of several."""
    constants: Mapping[str, int | str] = field(default_factory=dict)
    """Macros for `c_source`."""
    numba_cuda: Callable[[Any], Any] | None = None
    """Makes the `@cuda.jit` kernel, given the `numba.cuda` module."""
    compute_bound: bool = False

    @property
    def barrier_free(self) -> bool:
        return self.groupsize is None

    def problem(self, size: str) -> Problem:
        return self.build(*self.sizes[size])
