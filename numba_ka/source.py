"""Places in the user's source."""

from __future__ import annotations

import linecache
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
