"""The errors that numba-ka raises."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from numba_ka.numba_bridge.library import IMPLEMENTATIONS
from numba_ka.source import Location

_LIBRARY_FOLDERS = (
    os.path.join("numba_ka", "lowering", ""),
    os.path.join("numba_ka", "typing", ""),
    os.path.join("numba_ka", "ir", ""),
    os.path.join("numba_ka", "frameworks", ""),
    os.path.join("numba_ka", "language", ""),
    os.path.join("numba_ka", "cuda_compat", "vocabulary", ""),
    *(os.path.join(os.sep, "numba", part, "") for part in IMPLEMENTATIONS),
)


def user_frames(location: Location) -> Location:
    """`location` without the frames of the compiler's own library, unless those are all it has."""
    frames = (frame for frame in location if not any(part in frame.filename for part in _LIBRARY_FOLDERS))
    return tuple(frames) or tuple(location)


def format_location(location: Location) -> str:
    """The user's frames of `location`, laid out like a traceback."""
    return "\n".join(str(frame) for frame in user_frames(location))


class KernelError(Exception):
    """The base of every error from numba-ka. Further keywords become attributes."""

    def __init__(
        self, message: str, *, kernel: str | None = None, location: Location = (), **fields: Any
    ) -> None:
        super().__init__(message)
        self.message = message
        self.kernel = kernel
        self.location = user_frames(location)
        self.__dict__.update(fields)

    def __str__(self) -> str:
        heading = f"kernel {self.kernel!r}: {self.message}" if self.kernel else self.message
        return f"{heading}\n{format_location(self.location)}" if self.location else heading

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message,), self.__dict__

    if TYPE_CHECKING:

        def __getattr__(self, field: str) -> Any: ...


class CompileError(KernelError):
    """The kernel's code cannot be compiled for these arguments."""


class LaunchError(KernelError):
    """A launch was refused, and has written nothing."""


class BackendUnavailable(KernelError):
    """A back end cannot run on this machine. The message says what to install."""


class BarrierError(KernelError):
    """Items of one group wait at different barriers."""


class RaceError(KernelError):
    """Two items access one element, at least one of them writes, and nothing orders them."""


class UninitializedError(KernelError):
    """An item read shared or private memory that nothing had written."""


class BoundsError(KernelError, IndexError):
    """An index lies outside its array."""


class PortabilityWarning(UserWarning):
    """A kernel runs on this back end, but exceeds a limit of common GPUs, or a rule changes a value."""


class PerformanceWarning(UserWarning):
    """A kernel keeps compiling, because something changes that its code holds as a constant."""
