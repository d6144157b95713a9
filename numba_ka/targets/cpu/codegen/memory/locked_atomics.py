"""One atomic on memory that other threads may use."""

from __future__ import annotations

from numba_ka.ir.edit import Cursor
from numba_ka.ir.expansions.atomics import compare_and_swap_loop
from numba_ka.ir.llvm.writer import Writer, atomic_access
from numba_ka.ir.model import Block, Function, Instr, Param
from numba_ka.specialization import Parameter
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg

_EXTREMES = ("fmin", "fmax", "smin", "smax", "umin", "umax")  # LLVM's own loop writes even when they lose


def locked(code: Code, instr: Instr, address: Reg, *operands: Reg) -> Reg | None:
    if instr.attr in _EXTREMES:
        text = f"call {instr.type} {_define_loop(code, instr)}({address}, {operands[0]})"
    else:
        typed = [str(operand) for operand in (address, *operands)]
        text = atomic_access(instr, typed, "monotonic", lambda pair: code.let("pair", 0, pair).name)
    if instr.type != "void":
        return code.let(instr.type, 0, text)
    code.do(text)
    return None


class _LoopWriter(Writer):
    def instruction(self, instr: Instr) -> str:
        return f"ret {self.typed(instr.args[0])}" if instr.op == "ret" else super().instruction(instr)

    def primitive(self, instr: Instr) -> str:
        return atomic_access(instr, [self.typed(arg) for arg in instr.args], "monotonic", self.temporary)


def _define_loop(code: Code, atomic: Instr) -> str:
    """A function for one lane. Expanded in the kernel, a vector's lanes would spin against each other."""
    name = f"@atomic.{atomic.variant}.{atomic.type}"
    if name not in code.globals:
        params = [Param(Parameter("data", "ptr")), Param(Parameter("value", atomic.type))]
        cursor, writer = Cursor(Function(params, []), Block()), _LoopWriter()
        cursor.move_to(cursor.new_block())
        cursor.emit("ret", "void", compare_and_swap_loop(cursor, atomic.variant, *params))
        heading = f"define internal {atomic.type} {name}({', '.join(map(writer.typed, params))}) alwaysinline"
        code.globals[name] = f"{heading} nounwind {{\n{writer.body(Function(params, cursor.added))}\n}}"
        code.globals.update(writer.declarations)
    return name
