"""Remembers the math functions that a loop computes alike for every gang, such as `math.cos(angles[k])`.

The n-th call of a gang looks at the n-th entry, and takes its result if the arguments there have its bits.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from numba_ka.ir.model import BITS, Block, Instr, operands_first
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes

_ENTRIES = 1024  # later calls share the last
_MOST_MEMOS = 8
_WORD = 8


def worth_a_memo(shapes: Shapes, home: Mapping[Instr, Block]) -> list[Instr]:
    """LLVM takes out of a loop those that do not follow its rounds."""
    flow = shapes.divergence.flow

    def follows_rounds(call: Instr) -> bool:
        header = flow.loop_of[home[call]].header
        steps = operands_first(call, (), lambda step: step.op != "phi")
        return any(step.op == "phi" and home[step] is header for step in steps)

    calls = [
        instr
        for instr, block in home.items()
        if instr.operation in LIBRARY_MATH and block in flow.loop_of and shapes.is_uniform(instr)
    ]
    return list(filter(follows_rounds, calls)) if shapes.gang.lanes > 1 and len(calls) <= _MOST_MEMOS else []


class Memo:
    """It is made where a gang starts."""

    def __init__(self, context: Context) -> None:
        self.context, self.calls = context, context.code.initialised(constant("i64", 0))
        self.filled = context.code.static("i64")
        self.entries: Reg | None = None

    def call(self, operands: list[Reg], compute: Callable[[], Reg]) -> Reg:
        code, element, size = self.context.code, operands[0].element, _WORD * (len(operands) + 1)
        self.entries = self.entries or self.context.reserve(_ENTRIES * size)
        number = code.intrinsic("umin", code.get(self.calls), _ENTRIES - 1)
        code.set(self.calls, following := code.binary("add", number, 1))
        entry = code.offset(self.entries, code.binary("mul", number, size))
        keys = {
            code.offset(entry, _WORD * place): code.cast("bitcast", operand, f"i{BITS[element]}")
            for place, operand in enumerate(operands, 1)
        }
        same = (code.compare("eq", code.load(key.element, 0, place), key) for place, key in keys.items())

        def fill() -> Reg:
            result = compute()
            for place, value in {entry: result, **keys}.items():
                code.store(value, place)
            code.set(self.filled, code.intrinsic("umax", code.get(self.filled), following))
            return result

        known = code.both(code.compare("ult", number, code.get(self.filled)), *same)
        return code.either(known, lambda: code.load(element, 0, entry), fill)
