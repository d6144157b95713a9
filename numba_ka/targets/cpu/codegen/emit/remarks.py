"""The text of `inspect(...).report`."""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterator
from contextlib import contextmanager

from numba_ka.errors import user_frames
from numba_ka.ir.model import Instr
from numba_ka.source import Location


def _line_of(location: Location) -> tuple[str, int] | None:
    frames = user_frames(location)
    return (frames[-1].filename, frames[-1].line) if frames else None


def describe(location: Location) -> str:
    line = _line_of(location)
    return f"{os.path.basename(line[0])}:{line[1]}" if line else "compiler's own code"


class Remarks:
    def __init__(self) -> None:
        self._summary: dict[str, None] = {}
        self._silent = False
        self._lines: dict[tuple[str, int], dict[str, None]] = {}

    @contextmanager
    def silence(self) -> Iterator[None]:
        """While a second version of the same code is written."""
        before, self._silent = self._silent, True
        yield
        self._silent = before

    def summarise(self, remark: str) -> None:
        if not self._silent:
            self._summary[remark] = None

    def add(self, instr: Instr, remark: str) -> None:
        if not self._silent and (line := _line_of(instr.location)):
            self._lines.setdefault(line, {})[remark] = None

    def text(self) -> str:
        lines = list(self._summary)
        for (filename, number), found in sorted(self._lines.items()):
            remarks = list(found)
            if any(remark.startswith("vectorised") for remark in remarks):
                remarks = [remark for remark in remarks if not remark.startswith("once")]
            source = linecache.getline(filename, number).strip()
            lines += ["", f"{os.path.basename(filename)}:{number}: {source}".rstrip()]
            lines += [f"    {remark}" for remark in remarks]
        return "\n".join(lines) + "\n"
