"""The IR as text, which `text_reader` reads back. docs/ir.md has the format."""

from __future__ import annotations

import math
import os
import struct

from numba_ka.ir.model import (
    FLOATS,
    Attr,
    Block,
    Buffer,
    Const,
    Function,
    Instr,
    Param,
    Reduction,
    Slot,
    Value,
)

_COMMENT_COLUMN = 56


def write_text(function: Function, lines: bool = True) -> str:
    """With `lines`, a comment gives the source line wherever it changes."""
    return TextWriter(function).text(lines)


def _constant(constant: Const) -> str:
    if constant.type in FLOATS and math.isnan(constant.value):  # its sign and payload would be lost
        return f"0x{struct.pack('>d', constant.value).hex()}:{constant.type}"
    return f"{constant.value!r}:{constant.type}"


def _numbers(word: str, numbers: tuple[int, ...]) -> str:
    return f" {word}={','.join(map(str, numbers))}" if numbers else ""


class TextWriter:
    """Names follow the order of the text, so functions that are alike read the same. It takes invalid IR."""

    def __init__(self, function: Function) -> None:
        self.function = function
        instrs = list(function.instructions())
        attrs = list(dict.fromkeys(instr.attr for instr in instrs))
        self.slots = [attr for attr in attrs if isinstance(attr, Slot)]
        self.reductions = [attr for attr in attrs if isinstance(attr, Reduction)]
        roots = (root for slot in self.slots for root in slot.roots if isinstance(root, Buffer))
        self.buffers = list(dict.fromkeys([*function.buffers(), *roots]))
        self.names: dict[object, str] = {}
        for prefix, things in (
            ("%p", function.params),
            ("%m", self.buffers),
            ("$s", self.slots),
            ("$r", self.reductions),
            ("b", function.blocks),
            ("%", [instr for instr in instrs if instr.type != "void"]),
        ):
            self.names.update((thing, f"{prefix}{number}") for number, thing in enumerate(things))

    def name(self, thing: Value | Block | Attr) -> str:
        if isinstance(thing, Const):
            return _constant(thing)
        return str(thing) if isinstance(thing, str | int) else self.names.get(thing, "?")

    def text(self, lines: bool = True) -> str:
        text = [*map(self._param, self.function.params), *map(self._buffer, self.buffers)]
        text += map(self._slot, self.slots)
        text += [f"{self.name(r)}: {r.type} = reduction {r.operation}" for r in self.reductions]
        place = None
        for block in self.function.blocks:
            text.append(f"{self.name(block)}:")
            for instr in block.instrs:
                text.append(f"  {self.instruction(instr)}")
                if lines and instr.location and instr.location[-1][:2] != place:
                    place = instr.location[-1][:2]
                    text[-1] = f"{text[-1]:{_COMMENT_COLUMN}} # {os.path.basename(place[0])}:{place[1]}"
        return "\n".join(text) + "\n"

    def instruction(self, instr: Instr) -> str:
        operands, blocks = list(map(self.name, instr.args)), list(map(self.name, instr.blocks))
        if instr.op == "phi":
            operands, blocks = [f"{b} {operand}" for b, operand in zip(blocks, operands, strict=False)], []
        op = instr.op if instr.attr is None else f"{instr.op}[{self.name(instr.attr)}]"
        text = " ".join(filter(None, [op, str(instr.flags), ", ".join(operands + blocks)]))
        return text if instr.type == "void" else f"{self.name(instr)}: {instr.type} = {text}"

    def _param(self, param: Param) -> str:
        role, type, path, axis = param.parameter
        details = _numbers("path", path) + _numbers("axis", (axis,) if axis else ())
        return f"{self.name(param)}: {type} = param {role}{details}"

    def _buffer(self, buffer: Buffer) -> str:
        details = f" size={buffer.size} align={buffer.alignment}{_numbers('shape', buffer.shape)}"
        details += f" data={buffer.data.hex()}" if buffer.data else ""
        return f"{self.name(buffer)}: ptr = buffer {buffer.space}{details}"

    def _slot(self, slot: Slot) -> str:
        details = _numbers("range", slot.interval or ())
        details += f" roots={','.join(sorted(map(self.name, slot.roots)))}" if slot.roots else ""
        return f"{self.name(slot)}: {slot.type} = slot {'uniform' if slot.uniform else 'varying'}{details}"
