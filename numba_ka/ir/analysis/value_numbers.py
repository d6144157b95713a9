"""Value numbering: values have equal numbers if they are computed alike, wherever they stand."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.model import Instr, Value


class ValueNumbers:
    """A value's number is the first of its kind. Only the instructions that `admits` passes share one."""

    def __init__(self, flow: ControlFlow, admits: Callable[[Instr], bool]) -> None:
        self.numbers: dict[Value, Value] = {}
        self.forms: dict[Hashable, Instr] = {}
        for block in flow.order:
            for instr in filter(admits, block.instrs):
                self.numbers[instr] = self.forms.setdefault(self.form(instr, {}), instr)

    def of(self, value: Value) -> Value:
        return self.numbers.get(value, value)

    def form(self, instr: Instr, given: Mapping[Value, Value]) -> Hashable:
        """The key of an instruction in `forms`, were some values to have the `given` numbers."""
        return instr.op, instr.type, instr.attr, *[given.get(arg) or self.of(arg) for arg in instr.args]
