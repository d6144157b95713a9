"""Recognises code that an analysis has seen, since most passes change nothing and many work on copies."""

from __future__ import annotations

from collections.abc import Hashable

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.model import Instr, Slot, Value


def fingerprint(flow: ControlFlow) -> tuple[Hashable, list[Instr]]:
    """A key that is equal only for the same code, and the instructions in an order that suits all such."""
    instrs = [instr for block in flow.order for instr in block.instrs]
    numbers: dict[Value, object] = {instr: number for number, instr in enumerate(instrs)}
    rows = [
        (
            instr.op,
            instr.type,
            (instr.attr, instr.attr.interval) if isinstance(instr.attr, Slot) else instr.attr,
            instr.flags.value,
            *map(numbers.get, instr.args, instr.args),
            *map(flow.position.get, instr.blocks),
        )
        for instr in instrs
    ]
    return tuple(rows), instrs
