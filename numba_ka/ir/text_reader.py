"""Reads what `text_writer` writes. Any names will do, and each line's place in the text is its location."""

from __future__ import annotations

import re
import struct
from typing import Any

from numba_ka.ir.model import (
    BITS,
    FLOATS,
    Attr,
    Block,
    Buffer,
    Const,
    Flags,
    Function,
    Instr,
    Param,
    Reduction,
    Slot,
    Value,
)
from numba_ka.ir.verify import InvalidIR, verify
from numba_ka.source import Frame, Location
from numba_ka.specialization import Parameter

_LINE = re.compile(r"(?:([%$][\w.]+): (\S+) = )?(\w+)(?:\[(\S+)\])?(?: (.*))?")
_INTEGER = re.compile(r"-?\d+")
_DECLARATIONS = ("param", "buffer", "slot", "reduction")


def read_text(text: str) -> Function:
    """The result has been verified."""
    reader = _Reader()
    try:
        function = reader.read(text)
    except (KeyError, ValueError, IndexError, TypeError) as error:
        raise InvalidIR(f"line {reader.number} cannot be read ({error!r}): {reader.line}") from None
    verify(function)
    return function


def _constant(token: str) -> Const:
    number, type = token.split(":")
    if type not in BITS:
        raise ValueError(f"there is no type {type}")
    if type not in FLOATS:
        return Const(type, int(number, 0))
    return Const(type, struct.unpack(">d", bytes.fromhex(number[2:]))[0] if "x" in number else float(number))


class _Reader:
    def __init__(self) -> None:
        self.function = Function([], [])
        self.named: dict[str, Any] = {}
        self.number, self.line = 0, ""

    def read(self, text: str) -> Function:
        unfinished: list[tuple[int, str, Instr, str]] = []
        for self.number, line in enumerate(text.splitlines(), 1):
            self.line = line.partition("#")[0].strip()
            if self.line.endswith(":"):
                self.function.blocks.append(self._name(self.line[:-1], Block()))
            elif self.line:
                match = _LINE.fullmatch(self.line)
                if match is None:
                    raise ValueError("it is neither a label, a declaration nor an instruction")
                name, type, op, attr, rest = match.groups("")
                location = (Frame("<ir>", self.number, ""),)
                if op in _DECLARATIONS:
                    self._name(name, self._declared(op, type, rest, location))
                    continue
                instr = Instr(op, type or "void", (), self._attr(attr), location)
                self.function.blocks[-1].instrs.append(self._name(name, instr) if name else instr)
                unfinished.append((self.number, self.line, instr, rest))
        for self.number, self.line, instr, rest in unfinished:
            for token in rest.replace(",", " ").split():
                if token.upper() in Flags.__members__:
                    instr.flags |= Flags[token.upper()]
                elif isinstance(operand := _constant(token) if ":" in token else self.named[token], Value):
                    instr.args.append(operand)
                else:
                    instr.blocks.append(operand)
        return self.function

    def _name(self, name: str, thing: Any) -> Any:
        if self.named.setdefault(name, thing) is not thing:
            raise ValueError(f"{name} is defined twice")
        return thing

    def _attr(self, text: str) -> Attr:
        if text.startswith("$"):
            return self.named[text]
        return int(text) if _INTEGER.fullmatch(text) else text or None

    def _declared(self, what: str, type: str, rest: str, location: Location) -> object:
        kind: Any
        kind, *pairs = rest.split()
        details = dict(pair.split("=") for pair in pairs)

        def numbers(key: str) -> Any:
            return tuple(map(int, _INTEGER.findall(details.get(key, ""))))

        if what == "param":
            self.function.params.append(
                Param(Parameter(kind, type, numbers("path"), int(details.get("axis", 0))))
            )
            return self.function.params[-1]
        if what == "buffer":
            size, alignment, data = int(details["size"]), int(details["align"]), details.get("data", "")
            return Buffer(kind, size, alignment, location, numbers("shape"), bytes.fromhex(data))
        if what == "slot":
            # "?" is a pointer of unknown origin, made in another state.
            names = filter(None, details.get("roots", "").split(","))
            roots = frozenset(Instr("inttoptr", "ptr") if n == "?" else self.named[n] for n in names)
            return Slot(type, kind == "uniform", numbers("range") or None, roots)
        return Reduction(kind, type, location)
