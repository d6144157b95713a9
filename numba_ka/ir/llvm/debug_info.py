"""Source locations from LLVM's debug metadata."""

from __future__ import annotations

import os
import re

from numba_ka.ir.llvm.syntax import unescape
from numba_ka.source import Frame, Location

_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]+)')


class DebugInfo:
    def __init__(self, nodes: dict[str, str]) -> None:
        self._nodes = nodes
        self._locations: dict[str, Location] = {}

    def _fields(self, node: str) -> dict[str, str]:
        return dict(_FIELD.findall(self._nodes.get(node, "")))

    def location(self, node: str | None) -> Location:
        calls = []
        while node is not None and node not in self._locations:
            calls.append((node, fields := self._fields(node)))
            node = fields.get("inlinedAt")
        location = () if node is None else self._locations[node]
        for node, fields in reversed(calls):
            location = self._locations[node] = location + self._frame(fields)
        return location

    def _frame(self, location: dict[str, str]) -> Location:
        line = int(location.get("line", 0))
        if line == 0:  # LLVM merged code from several lines
            return ()
        scope = self._fields(location["scope"])
        file = self._fields(scope.get("file", ""))
        while "name" not in scope and "scope" in scope:
            scope = self._fields(scope["scope"])
        filename, directory = _text(file.get("filename")), _text(file.get("directory"))
        if not filename.startswith("<"):
            filename = os.path.join(directory, filename)
        return (Frame(filename, line, _text(scope.get("name")), int(location.get("column", 0))),)


def _text(quoted: str | None) -> str:
    return unescape(quoted).decode(errors="replace") if quoted else ""
