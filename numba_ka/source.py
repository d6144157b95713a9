"""Places in the user's source."""

from __future__ import annotations

import linecache
import sys
from types import FrameType
from typing import NamedTuple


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


def caller() -> Location:
    """The innermost line outside this package."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in ("numba_ka", "contextlib"):
            return (Frame(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name),)
        frame = frame.f_back
    return ()
