"""Writes the model as LLVM text, for targets whose code runs one item."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable

from numba_ka.ir.model import FLOATS, Block, Const, Flags, Function, Instr, Value, byte_size
from numba_ka.ir.ops import CASTS, FLOAT_BINARY, INTEGER_BINARY, accessed_type
from numba_ka.ir.variants import EXACT_MATH, INTEGER_MATH

_INTRINSIC_NAMES = {name: name for name in (*EXACT_MATH, *INTEGER_MATH)} | {
    "fmin": "minnum",
    "fmax": "maxnum",
}
_TAKE_POISON_FLAG = ("abs", "ctlz", "cttz")
COMBINATION_NAMES = {"smin": "min", "smax": "max"}  # where LLVM's differs from the variant
_TYPE_SUFFIXES = {"float": "f32", "double": "f64", "ptr": "p0"}


def literal(type: str, value: float) -> str:
    if type in FLOATS:
        return "0x" + struct.pack(">d", value).hex().upper()
    if type == "i1":
        return "true" if value else "false"
    return "null" if type.startswith("ptr") else str(value)


def byte_string(data: bytes) -> str:
    """The type and initialiser of a constant table."""
    return f'[{len(data)} x i8] c"' + "".join(f"\\{byte:02X}" for byte in data) + '"'


def type_suffix(type: str) -> str:
    return _TYPE_SUFFIXES.get(type, type)


def intrinsic_for(name: str) -> tuple[str, list[str]] | None:
    """LLVM's own function for a `math` variant, without its type suffix, and any further operands."""
    if name not in _INTRINSIC_NAMES:
        return None
    return f"llvm.{_INTRINSIC_NAMES[name]}", ["i1 false"] * (name in _TAKE_POISON_FLAG)


def operation(instr: Instr, type: str, operands: list[tuple[str, str]]) -> str | None:
    """The text of a plain arithmetic instruction over (type, name) operands, scalar or vector."""
    op, typed = instr.op, [f"{operand_type} {name}" for operand_type, name in operands]
    if op in INTEGER_BINARY or op in FLOAT_BINARY:
        return f"{op} {instr.flags} {typed[0]}, {operands[1][1]}"
    if op in ("icmp", "fcmp"):
        return f"{op} {instr.attr} {typed[0]}, {operands[1][1]}"
    if op in CASTS:
        return f"{op} {typed[0]} to {type}"
    if op in ("select", "fneg", "freeze"):
        return f"{op} {', '.join(typed)}"
    if op == "ptradd":
        return f"getelementptr i8, {', '.join(typed)}"
    return None


def atomic_access(instr: Instr, typed: list[str], ordering: str, temporary: Callable[[str], str]) -> str:
    """The text of an atomic op over typed operands. `temporary` writes an instruction and gives its name."""
    alignment = f"align {byte_size(accessed_type(instr))}"
    if instr.op == "atomic_load":
        return f"load atomic {instr.type}, {typed[0]} {ordering}, {alignment}"
    if instr.op == "atomic_store":
        return f"store atomic {typed[1]}, {typed[0]} {ordering}, {alignment}"
    if instr.op == "atomic_cas":
        outcome = temporary(f"cmpxchg {', '.join(typed)} {ordering} monotonic")
        return f"extractvalue {{{instr.type}, i1}} {outcome}, 0"
    assert instr.op == "atomic", f"the target's traits list `{instr.op}`, but its writer lacks it"
    return f"atomicrmw {COMBINATION_NAMES.get(instr.variant, instr.variant)} {', '.join(typed)} {ordering}"


class Writer:
    """A target overrides `primitive`, and puts its names for parameters and buffers in `names`."""

    def __init__(self) -> None:
        self.names: dict[Value | Block, str] = {}
        self.declarations: dict[str, str] = {}
        self.lines: list[str] = []
        self._count = 0

    def name(self, item: Value | Block) -> str:
        if isinstance(item, Const):
            return literal(item.type, item.value)
        if item not in self.names:
            self.names[item] = f"%{'b' if isinstance(item, Block) else 'v'}{len(self.names)}"
        return self.names[item]

    def typed(self, value: Value) -> str:
        return f"{value.type} {self.name(value)}"

    def temporary(self, text: str) -> str:
        """Write a helper instruction, and give its name."""
        self._count += 1
        self.lines.append(f"  %t{self._count} = {text}")
        return f"%t{self._count}"

    def call(
        self, callee: str, type: str, operands: list[str], attributes: str = "", flags: Flags = Flags.NONE
    ) -> str:
        """The text of a call with typed operands. The callee is declared."""
        types = ", ".join(operand.rsplit(" ", 1)[0] for operand in operands)
        self.declarations[callee] = f'declare {type} @"{callee}"({types}) {attributes}'
        return f'call {flags} {type} @"{callee}"({", ".join(operands)})'

    def primitive(self, instr: Instr) -> str:
        """The text of an instruction that LLVM lacks. An override passes on those that it does not know."""
        raise AssertionError(f"the target's traits list `{instr.op}`, but its writer lacks it")

    def instruction(self, instr: Instr) -> str:
        op, typed = instr.op, [self.typed(arg) for arg in instr.args]
        if text := operation(instr, instr.type, [(arg.type, self.name(arg)) for arg in instr.args]):
            return text
        if op == "phi":
            pairs = zip(instr.args, instr.blocks, strict=True)
            return f"phi {instr.type} " + ", ".join(f"[{self.name(v)}, {self.name(b)}]" for v, b in pairs)
        if op == "load":
            return f"load {instr.type}, {typed[0]}, align {instr.alignment}"
        if op == "store":
            return f"store {typed[1]}, {typed[0]}, align {instr.alignment}"
        if op == "br":
            return "br " + ", ".join(typed + [f"label {self.name(block)}" for block in instr.blocks])
        if op == "ret":
            return "ret void"
        if op == "result":
            return f"extractvalue {typed[0]}, {instr.number}"
        if op == "math" and (intrinsic := intrinsic_for(instr.variant)):
            callee = f"{intrinsic[0]}.{type_suffix(instr.type)}"
            return self.call(callee, instr.type, typed + intrinsic[1], flags=instr.flags)
        return self.primitive(instr)

    def body(self, function: Function) -> str:
        """The function's blocks, with the source line noted wherever it changes."""
        self.lines, line = [], None
        for block in function.blocks:
            self.lines.append(f"{self.name(block)[1:]}:")
            for instr in block.instrs:
                if instr.location and instr.location[-1][:2] != line:
                    line = instr.location[-1][:2]
                    self.lines.append(f"  ; {os.path.basename(line[0])!a}:{line[1]}")
                text = self.instruction(instr)
                self.lines.append(f"  {text}" if instr.type == "void" else f"  {self.name(instr)} = {text}")
        return "\n".join(self.lines)
