"""Python text with labels and jumps, compiled so that it appears to be the user's own source.

Real jumps keep the line events of the original. A loop over numbered blocks would revisit lines.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterator
from opcode import opmap
from types import CodeType

from numba_ka.targets.python.script import reserved

_PLACEHOLDER = "$jump"  # loading a global and dropping it takes more room than any jump
_BACKWARD_CACHE = bytes(2) if sys.version_info >= (3, 13) else b""
_NO_COLUMNS, _NO_LOCATION = 13, 15  # kinds of entry in a line table
_LONGEST_ENTRY = 8


class Listing:
    """The text of one function, with the line of the source for which each statement stands."""

    def __init__(self, name: str, parameters: list[str], source: CodeType) -> None:
        self.source = source
        self.statements = [f"def {name}({', '.join(parameters)}):"]
        self.lines: list[int | None] = [source.co_firstlineno]
        self.line: int | None = None  # of what is added next; debuggers do not stop at None
        self.labels: dict[Hashable, int] = {}
        self.jumps: dict[int, Hashable] = {}

    @property
    def text(self) -> str:
        statements = list(self.statements)
        for position, label in self.jumps.items():
            statements[position] += f"  # to {self.labels[label]}"
        for position in self.labels.values():
            statements[position] += f"  # {position}"
        return reserved("\n".join(statements))

    def add(self, statement: str, depth: int = 1) -> None:
        self.statements.append("    " * depth + statement)
        self.lines.append(self.line)

    def leave(self, statement: str) -> None:
        """A `return` or `raise`, behind a test so that the compiler keeps the code after it."""
        self.add(f"if $jump: {statement}")

    def label(self, label: Hashable) -> None:
        self.labels[label] = len(self.statements)
        self.add("pass")

    def jump(self, label: Hashable, depth: int = 1) -> None:
        self.jumps[len(self.statements)] = label
        self.add(_PLACEHOLDER, depth)

    def assemble(self) -> CodeType:
        module = compile(self.text + "\n    return", "<numba_ka>", "exec", dont_inherit=True)
        code = next(constant for constant in module.co_consts if isinstance(constant, CodeType))
        # For each two-byte unit of the code, the position of its statement.
        positions: list[int] = []
        for start, stop, number in code.co_lines():
            positions += [number - 1 if number else (positions or [0])[-1]] * ((stop - start) // 2)
        source = self.source
        return code.replace(
            co_code=self._with_jumps(code.co_code, positions),
            co_linetable=bytes(self._line_table(positions)),
            co_name=source.co_name,
            co_qualname=source.co_qualname,
            co_filename=source.co_filename,
            co_firstlineno=source.co_firstlineno,
        )

    def _with_jumps(self, original: bytes, positions: list[int]) -> bytes:
        units: dict[int, list[int]] = {}
        for unit, position in enumerate(positions):
            units.setdefault(position, []).append(unit)
        code = bytearray(original)
        for position, label in self.jumps.items():
            start, size = units[position][0], 2 * len(units[position])
            jump = _jump(start, units[self.labels[label]][0])
            code[2 * start : 2 * start + size] = jump + bytes([opmap["NOP"], 0]) * ((size - len(jump)) // 2)
        return bytes(code)

    def _line_table(self, positions: list[int]) -> Iterator[int]:
        lines = [*self.lines, None]
        for position in sorted(self.labels.values(), reverse=True):
            lines[position] = lines[position + 1]
        previous, unit = self.source.co_firstlineno, 0
        while unit < len(positions):
            line, length = lines[positions[unit]], 1
            while length < _LONGEST_ENTRY and positions[unit + length : unit + length + 1] == [
                positions[unit]
            ]:
                length += 1
            yield 0x80 | (_NO_LOCATION if line is None else _NO_COLUMNS) << 3 | length - 1
            if line is not None:
                yield from _signed_varint(line - previous)
                previous = line
            unit += length


def _jump(start: int, target: int) -> bytes:
    """Three units and any cache. The distance counts from their end."""
    name, cache = ("JUMP_FORWARD", b"") if target > start else ("JUMP_BACKWARD", _BACKWARD_CACHE)
    high, middle, low = abs(target - (start + 3 + len(cache) // 2)).to_bytes(3, "big")
    return bytes([opmap["EXTENDED_ARG"], high, opmap["EXTENDED_ARG"], middle, opmap[name], low]) + cache


def _signed_varint(value: int) -> Iterator[int]:
    rest = -value << 1 | 1 if value < 0 else value << 1
    while rest >= 64:
        yield 64 | rest & 63
        rest >>= 6
    yield rest
