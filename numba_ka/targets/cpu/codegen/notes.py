"""The text of `inspect(...).report`."""

from __future__ import annotations

import linecache
import os

from numba_ka.errors import user_frames
from numba_ka.lowering.ssa.model import Instr
from numba_ka.source import Location


def _line_of(location: Location) -> tuple[str, int] | None:
    frames = user_frames(location)
    return (frames[-1].filename, frames[-1].line) if frames else None


def describe(location: Location) -> str:
    line = _line_of(location)
    return f"{os.path.basename(line[0])}:{line[1]}" if line else "compiler's own code"


class Notes:
    def __init__(self) -> None:
        self.summary: list[str] = []
        self.muted = False  # while a second version of the same code is written
        self._lines: dict[tuple[str, int], dict[str, None]] = {}

    def add(self, instr: Instr, remark: str) -> None:
        if not self.muted and (line := _line_of(instr.location)):
            self._lines.setdefault(line, {})[remark] = None

    def text(self) -> str:
        lines = list(self.summary)
        for (filename, number), found in sorted(self._lines.items()):
            remarks = list(found)
            if any(remark.startswith("vectorised") for remark in remarks):
                remarks = [remark for remark in remarks if not remark.startswith("once")]
            source = linecache.getline(filename, number).strip()
            lines += ["", f"{os.path.basename(filename)}:{number}: {source}".rstrip()]
            lines += [f"    {remark}" for remark in remarks]
        return "\n".join(lines) + "\n"
