"""Moves divisions and square roots down, past the instructions that do not need them.

Each hides a branch, across which the assembler moves nothing. A load that follows one would start only after
those before it have arrived.
"""

from __future__ import annotations

from collections.abc import Container

from numba_ka.ir.analysis.code_size import size_of
from numba_ka.ir.model import Function, Instr, Value, byte_size, operands_first
from numba_ka.ir.ops import PURE, can_speculate

# Each takes a place in a register: the bytes that a stretch starts from, and those of the loads that pass it.
_MOST_BYTES, _MOST_LOADED = 128, 80
_MOST_SLOW, _MOST_USERS = 12, 96
_LONGEST_CHAIN = 24  # instructions between slow ones, which the rare path repeats


def delay_divisions(function: Function, slow: Container[Value]) -> list[list[Instr]]:
    """Gives the stretches in which the `slow` instructions then stand, with the arithmetic between them."""
    stretches: list[list[Instr]] = []
    for block in function.blocks:
        queue = _Queue(stretches)
        for instr in block.instrs:
            queue.add(instr, instr in slow)
        block.instrs = queue.placed
    return stretches


class _Queue:
    def __init__(self, stretches: list[list[Instr]]) -> None:
        self.stretches, self.placed = stretches, list[Instr]()
        self._clear()

    def _clear(self) -> None:
        self.stretch: dict[Instr, None] = {}
        self.users: dict[Instr, None] = {}  # which no slow instruction needs so far
        self.inputs: set[Value] = set()
        self.slow = self.loaded = 0

    def add(self, instr: Instr, is_slow: bool) -> None:
        waits = any(arg in self.stretch or arg in self.users for arg in instr.args)
        if is_slow:
            self._extend(instr)
        elif waits and can_speculate(instr) and len(self.users) < _MOST_USERS:
            self.users[instr] = None
        else:
            if instr.op == "load" and self.stretch:
                self.loaded += max(byte_size(instr.type), 4)
            if waits or self.loaded > _MOST_LOADED or (instr.op not in PURE and instr.op != "load"):
                self._flush()
            self.placed.append(instr)

    def _extend(self, instr: Instr) -> None:
        behind = operands_first(instr, self.stretch, lambda step: step is instr or step in self.users)
        steps = [step for step in behind if step is instr or step in self.users]
        inputs = self.inputs.union(behind).difference(steps)
        is_far = sum(map(size_of, steps[:-1])) >= _LONGEST_CHAIN
        if self.stretch and (
            is_far or self.slow >= _MOST_SLOW or sum(byte_size(v.type) for v in inputs) > _MOST_BYTES
        ):
            self._flush()
            self._extend(instr)
            return
        for step in steps:
            self.users.pop(step, None)
            self.stretch[step] = None
        self.inputs, self.slow = inputs, self.slow + 1

    def _flush(self) -> None:
        if self.stretch:
            self.stretches.append(list(self.stretch))
            self.placed += [*self.stretch, *self.users]
            self._clear()
