"""The `select` by which a negative index counts from the end."""

from __future__ import annotations

from numba_ka.ir.model import Instr, defined_by, i64


def is_wraparound(instr: Instr) -> bool:
    test = defined_by(instr.args[0], "icmp") if instr.op == "select" else None
    compares_index = test is not None and test.predicate == "slt" and test.args == [instr.args[2], i64(0)]
    return compares_index and defined_by(instr.args[1], "add") is not None
