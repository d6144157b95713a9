"""What the runtime asks of the `cpu` back end, so that `@njit` code can launch without the interpreter."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from numba_ka.interface.base import Executable
from numba_ka.interface.launch import Launch, Path


class Places(NamedTuple):
    """Where a call's words are. What has no place is the same at each call.

    An array's words are its address, shape, strides in bytes, and its owner: a NumPy array, `OWN_MEMORY`
    or 0. A number's are an integer extended to 64 bits or a float's bits, then those of any imaginary part.
    """

    arguments: Mapping[Path, int]  # the first word of each
    extents: Mapping[int, int]  # by axis
    starts: Mapping[int, int]
    constants: Mapping[int, int]  # the words that compiled code depends on, and their values


class NativeSite(Protocol):
    """The launches that one place in machine code can make. With or without the GIL, any thread may call

        int64 function(int64 address, const int64 *words, int64 failure[3])

    Zero means launched. Above zero nothing has run, and the launch is left to Python. Below zero,
    `raise_failure` must be called once.
    """

    function: int
    address: int

    def install(self, head: int) -> None:
        """Write `function` and `address` at `head`, so that a thread that sees the first sees the second."""

    def refresh(self) -> None:
        """Take in the environment as it is now. Until then, a change of it leaves each launch to Python."""

    def wants(self, status: int) -> bool:
        """Whether the launch that got this status should be added."""

    def add(self, executable: Executable, launch: Launch, places: Places) -> None:
        """From now on, run the launches that fit the same code."""

    def repeat(self, bound: Callable[[], None]) -> None:
        """From now on, run what `Executable.bind` gave."""

    def raise_failure(self, status: int, failure: int) -> None: ...
