"""Moves divisions and square roots down, past the instructions that do not need them.

Each hides a branch, across which the assembler moves nothing. A load that follows one would start only after
those before it have arrived.
"""

from __future__ import annotations

from numba_ka.ir.analysis.launch_constants import launch_constants
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Function, Instr, Value, byte_size
from numba_ka.ir.ops import PURE

_MOST_BYTES = 32  # of results that wait together
_MOST_LOADED = 80  # bytes that pass them, each of which takes a place in a register


@ir_pass
def delay_divisions(function: Function) -> None:
    """Independent ones end up side by side."""
    if not any(map(_branches, function.instructions())):
        return
    constants = launch_constants(function)
    for block in function.blocks:
        queue = _Queue()
        for instr in block.instrs:
            queue.add(instr, _branches(instr) and instr not in constants)
        block.instrs = queue.placed


def _branches(instr: Instr) -> bool:
    return instr.operation in ("fdiv", "sqrt")


class _Queue:
    def __init__(self) -> None:
        self.placed: list[Instr] = []
        self.divisions: list[Instr] = []
        self.users: list[Instr] = []
        self.waiting: set[Value] = set()
        self.loaded = 0

    def add(self, instr: Instr, is_division: bool) -> None:
        waits = not self.waiting.isdisjoint(instr.args)
        if is_division:
            if waits or sum(byte_size(division.type) for division in self.divisions) >= _MOST_BYTES:
                self.flush()
            self.divisions.append(instr)
            self.waiting.add(instr)
        elif waits and instr.op in PURE:
            self.users.append(instr)
            self.waiting.add(instr)
        else:
            if instr.op == "load" and self.divisions:
                self.loaded += max(byte_size(instr.type), 4)
            if waits or self.loaded > _MOST_LOADED or (instr.op not in PURE and instr.op != "load"):
                self.flush()
            self.placed.append(instr)

    def flush(self) -> None:
        self.placed += self.divisions + self.users
        self.divisions, self.users, self.waiting, self.loaded = [], [], set(), 0
