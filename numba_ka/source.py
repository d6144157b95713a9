"""Places in the user's source."""

from __future__ import annotations

import linecache
import sys
from types import FrameType
from typing import NamedTuple

_GO_BETWEENS = ("numba_ka", "contextlib", "torch", "jax")


class Frame(NamedTuple):
    """One line of one function. `column` only tells apart the calls on that line."""

    filename: str
    line: int
    function: str
    column: int = 0

    def __str__(self) -> str:
        heading = f'  File "{self.filename}", line {self.line}, in {self.function}'
        text = linecache.getline(self.filename, self.line).strip()
        return f"{heading}\n    {text}" if text else heading


# A place and the calls that led there, the kernel's own frame first. Empty when unknown.
Location = tuple[Frame, ...]


def _outside(frame: FrameType | None) -> tuple[FrameType | None, int]:
    """The innermost frame outside this package and its go-betweens, and how many frames up it is."""
    steps = 0
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _GO_BETWEENS:
        frame, steps = frame.f_back, steps + 1
    return frame, steps


def caller() -> Location:
    """The innermost line outside this package."""
    frame, _ = _outside(sys._getframe())
    return (Frame(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name),) if frame else ()


def caller_level() -> int:
    """The `stacklevel` that puts a warning at that line."""
    return _outside(sys._getframe())[1]
