"""Follows each pointer as a root's number and a byte offset, since private memory has no usable address."""

from __future__ import annotations

from collections.abc import Mapping

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Function, Instr, Value, i64
from numba_ka.targets.debug.tables import UNCHECKED

DERIVATIONS = ("phi", "ptradd", "select", "freeze", "addrspacecast")  # the ops that it can follow


class Pointers:
    """Adds the instructions that compute both. Those that stay unused are dead code."""

    def __init__(self, function: Function, numbers: Mapping[Value, int]) -> None:
        self._numbers = numbers
        self._derived: dict[Value, tuple[Value, Value]] = {}
        phis: list[tuple[Instr, Instr, Instr]] = []
        for block in function.blocks:  # in reverse postorder
            instrs, block.instrs = block.instrs, []
            for instr in instrs:
                block.instrs.append(instr)
                if instr.type != "ptr":
                    continue
                if instr.op == "phi":
                    root, offset = (Instr("phi", "i64", blocks=instr.blocks) for _ in range(2))
                    block.instrs += [root, offset]
                    self._derived[instr] = root, offset
                    phis.append((instr, root, offset))
                else:
                    self._derive(instr, Builder(block.instrs, instr.location))
        for phi, root, offset in phis:
            root.args = [self.of(arg)[0] for arg in phi.args]
            offset.args = [self.of(arg)[1] for arg in phi.args]

    def of(self, pointer: Value) -> tuple[Value, Value]:
        return self._derived.get(pointer) or (i64(self._numbers.get(pointer, UNCHECKED)), i64(0))

    def _derive(self, instr: Instr, builder: Builder) -> None:
        if instr.op == "ptradd":
            root, offset = self.of(instr.args[0])
            self._derived[instr] = root, builder.binary("add", offset, instr.args[1])
        elif instr.op == "select":
            condition, first, second = instr.args
            pairs = zip(self.of(first), self.of(second), strict=True)
            root, offset = (builder.select(condition, *pair) for pair in pairs)
            self._derived[instr] = root, offset
        elif instr.op in DERIVATIONS:
            self._derived[instr] = self.of(instr.args[0])
