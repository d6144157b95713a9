"""An op's operand and result types, as the table writes them: `(update ptr, W) -> W`.

A capital letter stands for one type throughout. A pointer operand must say what the op does with it.
`...` lets the last operand come any number of times, and several results stand in parentheses.
"""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from numba_ka.ir.model import BITS, FLOATS, INTEGERS, result_types

_SCALARS = frozenset(BITS)
_VARIABLES = {
    **dict.fromkeys("IJ", INTEGERS),
    **dict.fromkeys("FG", FLOATS),
    "N": INTEGERS | FLOATS,
    "W": frozenset({"i32", "i64", "float", "double"}),
    **dict.fromkeys("TU", _SCALARS),
}
_ANY = "any"  # need not match another; as a result, also none or several
_READS, _WRITES = ("read ptr", "update ptr"), ("write ptr", "update ptr")
_POINTERS = ("read ptr", "write ptr", "update ptr", "address ptr")
_SHAPE = re.compile(r"\((.*?)(\.\.\.)?\)(?: -> \(?(.*?)\)?)?")


class Signature(NamedTuple):
    text: str
    operands: tuple[str, ...]
    variadic: bool
    results: tuple[str, ...]
    reads: tuple[int, ...]  # the positions of the pointers that it reads through
    writes: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> Signature:
        match = _SHAPE.fullmatch(text)
        if match is None:
            raise ValueError(f"{text!r} is no signature; write one like '(read ptr, i64) -> N'")
        operands, results = (tuple(part.split(", ")) if part else () for part in (match[1], match[3]))
        if "ptr" in operands or (match[2] and operands[-1] in _POINTERS):
            raise ValueError(f"{text!r} must give each pointer as one of: {', '.join(_POINTERS)}")
        if unknown := {*operands, *results} - {*_SCALARS, *_VARIABLES, *_POINTERS, _ANY}:
            raise ValueError(f"{text!r} has the unknown type {min(unknown)!r}")
        reads, writes = (
            tuple(n for n, operand in enumerate(operands) if operand in kinds) for kinds in (_READS, _WRITES)
        )
        types = tuple("ptr" if operand in _POINTERS else operand for operand in operands)
        return cls(text, types, bool(match[2]), results, reads, writes)

    @cache  # noqa: B019 - signatures live as long as the op table
    def admits(self, operands: tuple[str, ...], result: str) -> bool:
        wanted = self.operands
        if self.variadic:
            wanted = wanted[:-1] + wanted[-1:] * (len(operands) - len(wanted) + 1)
        results = () if self.results == (_ANY,) else result_types(result)
        if len(operands) != len(wanted) or (self.results != (_ANY,) and len(results) != len(self.results)):
            return False
        bound: dict[str, str] = {}
        for pattern, type in zip(wanted + self.results, (*operands, *results), strict=False):
            if pattern in _VARIABLES:
                if type not in _VARIABLES[pattern] or bound.setdefault(pattern, type) != type:
                    return False
            elif pattern not in (type, _ANY):
                return False
        return True
