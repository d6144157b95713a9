"""What each module in `benchmarks.applications` provides."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from benchmarks.problem import Problem


class Kind(Enum):
    """What application code has and textbook kernels lack."""

    PRIVATE = "private arrays"
    SMALL_INTEGERS = "small integers"
    SCATTER = "scatter-add"
    DATA_DEPENDENT = "data-dependent loops"
    SHORT_ROWS = "short rows"
    PERIODIC = "periodic indices"
    PYTHON_FLOATS = "Python floats"
    TABLE = "constant tables"


@dataclass(frozen=True)
class Application:
    """One kernel as a user would write it, and its twins as an expert in each language would.

    The twins take the kernel's arguments, with arrays as pointers and `int` as 32 bits, then the
    problem's `extents`. Each defines a function called `name`.
    """

    name: str
    kinds: tuple[Kind, ...]
    kernel: Any
    loop: Callable[..., None]
    """The `@njit` loop that the kernel replaces."""
    cpp: str
    cuda: str
    ispc: str
    build: Callable[..., Problem]
    sizes: Mapping[str, tuple[int, ...]]
    """The arguments of `build` for "tiny" (tests), "cpu" and "gpu"."""
    common: str = ""
    """Comes before `cpp` and `cuda`. Its functions start with `DEVICE`, and its tables with `TABLE`."""
    constants: Mapping[str, int | str] = field(default_factory=dict)
    """Macros for all three twins."""
    groupsize: tuple[int, ...] | None = None
    """Set where the algorithm has barriers. Otherwise CUDA C gets its best of several."""
    prange: Callable[..., None] | None = None
    """For scatter-add: a parallel loop with a grid for each thread."""

    def problem(self, size: str) -> Problem:
        return self.build(*self.sizes[size])
