"""Numba's IR for a function, with exact source positions and f-string formats."""

from __future__ import annotations

import dis
import inspect
import re
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from numba.core import bytecode, errors, interpreter, ir

from numba_ka.source import Frame
from numba_ka.typing.types import Refusal, heap_refusal

_HAS_FORMAT_SPECIFICATION = 4
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_REFUSED = {
    "IMPORT_NAME": "`import` cannot run in a kernel. Move it to the top of the module.",
    "DICT_MERGE": "a call in a kernel cannot use `**`. Name each argument.",
    "UNPACK_EX": "a starred name cannot be assigned in a kernel. Slice the tuple instead.",
    "LOAD_FAST_AND_CLEAR": heap_refusal("a comprehension").message,
    "LOAD_BUILD_CLASS": "a class cannot be defined in a kernel. Move it to the top of the module.",
}


def _position(inst: Any) -> int:
    """An instruction's place in `co_positions`. Numba puts one of its own in front of the code."""
    return max(inst.offset - bytecode._FIXED_OFFSET, 0) // 2


class _Interpreter(interpreter.Interpreter):
    """Gives each location a `span`, and a column that numbers the distinct spans of its line."""

    loc: Any

    def __init__(self, identity: Any, formats: set[int]) -> None:
        super().__init__(identity)
        self._formats = formats
        self._spans = list(identity.code.co_positions())
        self._columns: dict[int, dict[Any, int]] = {}

    def _dispatch(self, inst: Any, kws: Any) -> Any:
        position = _position(inst)
        span = self._spans[position]
        line = span[0] or self.loc.line
        columns = self._columns.setdefault(line, {})
        column = columns.setdefault(position if span[2] is None else span, len(columns) + 1)
        self.loc = ir.Loc(self.loc.filename, line, column)
        self.loc.span = span
        return super()._dispatch(inst, kws)

    def get(self, name: str) -> Any:
        """In a loop, a variable may be read on a line above its only assignment."""
        if name in self.code_locals or name in self.code_cellvars:
            self.current_scope.get_or_define(name, loc=self.loc)
        return super().get(name)

    def _remove_unused_temporaries(self) -> None:
        """Numba's clean-up drops a temporary that `a + (a := b)` still needs. Copies cost nothing here."""

    def post_process(self, peepholes: Any, function_ir: Any) -> Any:
        """What fails here is a call with `**`, and Numba does not say where."""
        calls = (call for block in self.blocks.values() for call in block.find_exprs("call"))
        self.loc = next((call.loc for call in calls if call.varkwarg), self.first_loc)
        return super().post_process(peepholes, function_ir)

    def op_BUILD_SLICE(self, inst: Any, start: str, stop: str, step: Any, res: str, slicevar: str) -> None:
        if inst.offset not in self._formats:
            super().op_BUILD_SLICE(inst, start, stop, step, res, slicevar)
            return
        arguments = self.get(start), self.get(stop)
        self.store(ir.Global("format", format, loc=self.loc), slicevar)
        self.store(ir.Expr.call(self.get(slicevar), arguments, (), loc=self.loc), res)


def _disguise_formats(code: Any) -> Iterator[int]:
    """Numba refuses `f"{x:.2f}"`, so show it a two-operand slice, which has the same effect on the stack."""
    for inst in code:
        if inst.opname == "FORMAT_WITH_SPEC" or (
            inst.opname == "FORMAT_VALUE" and inst.arg & _HAS_FORMAT_SPECIFICATION
        ):
            inst.opname, inst.arg = "BUILD_SLICE", 2
            yield inst.offset
        elif inst.opname == "FORMAT_VALUE":
            inst.arg = 0
        elif inst.opname == "CONVERT_VALUE":
            inst.opname = "NOP"


def _share_endings(code: Any) -> None:
    """From 3.12 CPython copies a short ending into each branch, which would keep their types from merging."""
    spans = list(code.func_id.code.co_positions())
    instructions = [inst for inst in code if inst.opname != "CACHE"]
    starts: dict[tuple[Any, ...], int] = {}
    for last in reversed(range(len(instructions))):
        if instructions[last].opname not in ("RETURN_VALUE", "RETURN_CONST"):
            continue
        ending: tuple[Any, ...] = ()
        copy = None
        for inst in reversed(instructions[1 : last + 1]):
            if ending and (inst.is_jump or inst.is_terminator):
                break
            ending += ((inst.opname, inst.arg, spans[_position(inst)]),)
            if (start := starts.setdefault(ending, inst.offset)) != inst.offset:
                copy = inst, start
            if inst.offset in code.labels:
                break
        if copy:
            inst, start = copy
            inst.opname, inst.opcode = "JUMP_FORWARD", dis.opmap["JUMP_FORWARD"]
            inst.arg = (start - inst.next) // 2
            code.labels.append(start)


def _refusal(code: CodeType, line: int | None, message: str) -> Refusal:
    return Refusal(message, (Frame(code.co_filename, line or code.co_firstlineno, code.co_name),))


def _check_statements(code: CodeType) -> None:
    if code.co_flags & _SUSPENDS:
        raise _refusal(code, None, "generators and coroutines cannot run in a kernel. Write a plain loop.")
    if code.co_flags & inspect.CO_VARKEYWORDS:
        raise _refusal(code, None, "a kernel or helper cannot take **keywords. Name each parameter.")
    for inst in dis.get_instructions(code):
        line = inst.positions.lineno if inst.positions else None
        if inst.opname == "PUSH_EXC_INFO":
            start = dis.Bytecode(code).exception_entries[0].start  # type: ignore[attr-defined]
            line = list(code.co_positions())[start // 2][0]
            raise _refusal(code, line, "`try` and `with` cannot run in a kernel. Test with `if` instead.")
        if inst.opname == "STORE_GLOBAL" or (
            inst.opname == "STORE_DEREF" and inst.argval in code.co_freevars
        ):
            message = f"`{inst.argval}` belongs to an outer scope, so it cannot be assigned here. "
            raise _refusal(code, line, message + "Return the value, or write it to an array.")
        if inst.opname == "RAISE_VARARGS" and inst.arg == 2:
            raise _refusal(code, line, "an exception in a kernel has no cause. Remove the `from`.")
        if inst.opname in _REFUSED:
            raise _refusal(code, line, _REFUSED[inst.opname])


def read_function(function: FunctionType) -> Any:
    """Numba's untyped IR for `function`, with the values that its globals have now."""
    code = function.__code__
    _check_statements(code)
    # A bare copy has no `__wrapped__` or `__signature__` to misdescribe the code.
    bare = FunctionType(code, function.__globals__, closure=function.__closure__)
    identity = bytecode.FunctionIdentity.from_function(bare)
    reader = None
    try:
        instructions = bytecode.ByteCode(identity)
        _share_endings(instructions)
        reader = _Interpreter(identity, set(_disguise_formats(instructions)))
        return reader.interpret(instructions)
    except (errors.NumbaError, errors.UnsupportedBytecodeError, NotImplementedError) as error:
        cause, _, place = str(error).strip().partition(". Raised from ")
        numbered = re.search(r"\((\d+)[:\d]*\)", place)
        line = int(numbered[1]) if numbered else reader and reader.loc.line
        raise _refusal(code, line, f"this syntax cannot run in a kernel: {cause.splitlines()[0]}") from error
