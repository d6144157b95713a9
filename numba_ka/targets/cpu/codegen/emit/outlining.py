"""Moves the regions that `Code.apart` has marked into functions of their own.

In one function, LLVM hoists what a rare path or another version needs into the registers of a hot loop.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

from numba_ka.targets.cpu.codegen.emit.text import LOCAL_NAME, Code, Reg, Variable

_DEFINED = re.compile(rf"(?m)^  ({LOCAL_NAME.pattern}) = ")
_LABEL = re.compile(r"(?m)^(\w+):$")
_TARGET = re.compile(r"label (%\w+)")


def outline_regions(code: Code, formals: Mapping[Reg, str], attributes: str) -> list[str]:
    """Gives the new functions. `formals` spells each parameter of the finished one, with its attributes."""
    mentions = (
        Counter(LOCAL_NAME.findall("\n".join([*code.stack, *code.lines]))) if code.regions else Counter()
    )
    return [_Region(code, lines, mentions).outline(formals, attributes) for lines in reversed(code.regions)]


class _Region:
    def __init__(self, code: Code, lines: slice, mentions: Counter[str]) -> None:
        self.code, self.lines, text = code, lines, "\n".join(code.lines[lines])
        labels, used = {"%" + label for label in _LABEL.findall(text)}, Counter(LOCAL_NAME.findall(text))
        self.exits = [label for label in dict.fromkeys(_TARGET.findall(text)) if label not in labels]
        self.slots = {found[1]: line for line in code.stack if (found := _DEFINED.match(line))}
        self.own_slots = [name for name in used if name in self.slots and mentions[name] == used[name] + 1]
        own = {*labels, *self.exits, *self.own_slots, *_DEFINED.findall(text)}
        self.inputs = [name for name in used if name not in own]

    def outline(self, formals: Mapping[Reg, str], attributes: str) -> str:
        """Variables are copied in and out, so that both functions can keep them in registers."""
        code, callee, name = self.code, Code("own"), self.code.fresh("ka_part")[1:]
        known = {reg.name: reg for reg in formals} | code.named
        inputs = [known.get(each, Reg("ptr", 0, each)) for each in self.inputs]
        copies = {each: code.variable(*each[1:]) for each in inputs if isinstance(each, Variable)}
        operands = [copies[each].pointer if isinstance(each, Variable) else each for each in inputs]
        # A pointer that was made outside may lead into any parameter's array.
        spelt = (
            {}
            if any(reg.element == "ptr" and reg == code.named.get(reg.name) for reg in operands)
            else formals
        )
        callee.stack += [self.slots[each] for each in (*self.own_slots, *(v.pointer.name for v in copies))]
        for variable, copy in copies.items():
            callee.set(variable, callee.get(copy))
        callee.lines += code.lines[self.lines]
        callee.do(f"br label {(end := callee.fresh('end'))}")
        for number, label in enumerate([end, *self.exits]):
            callee.place(label)
            for variable, copy in copies.items():
                callee.set(copy, callee.get(variable))
            callee.do(f"ret i32 {number}")
        self._call(name, operands, copies)
        parameters = ", ".join(spelt.get(reg, str(reg)) for reg in operands)
        return callee.function(f"internal i32 @{name}({parameters}) noinline {attributes}")

    def _call(self, name: str, operands: list[Reg], copies: dict[Variable, Variable]) -> None:
        code, rest = self.code, self.code.lines[self.lines.stop :]
        del code.lines[self.lines.start :]
        for variable, copy in copies.items():
            code.set(copy, code.get(variable))
        way = code.let("i32", 0, f"call i32 @{name}({', '.join(map(str, operands))})")
        for variable, copy in copies.items():
            code.set(variable, code.get(copy))
        for number, label in enumerate(self.exits, 1):
            code.branch(code.compare("eq", way, number), label, likely=False)
        code.lines += rest
