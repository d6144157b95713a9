"""Numba's IR for a function, with exact source positions and the syntax that Numba's own reader refuses."""

from __future__ import annotations

import dis
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from numba.core import bytecode, errors, interpreter, ir

_HAS_FORMAT_SPECIFICATION = 4
OUTER = object()  # stands for the value of a global, or of a closure's variable

# The function that an instruction stands for, and the constants that follow its operands.
_Meaning = tuple[Callable[..., Any], tuple[Any, ...]]


class Unreadable(Exception):
    def __init__(self, message: str, line: int | None) -> None:
        super().__init__(message)
        self.line = line


class Hooks(NamedTuple):
    """What the reader calls for syntax that Numba lacks."""

    split_starred: Callable[..., Any]
    match_class: Callable[..., Any]


def _position(inst: Any) -> int:
    """An instruction's place in `co_positions`. Numba puts one of its own in front of the code."""
    return max(inst.offset - bytecode._FIXED_OFFSET, 0) // 2


class _Interpreter(interpreter.Interpreter):
    """Gives each location a column that numbers the distinct spans of its line."""

    loc: Any

    def __init__(self, identity: Any, disguised: dict[int, _Meaning]) -> None:
        super().__init__(identity)
        self._disguised = disguised
        self._spans = list(identity.code.co_positions())
        self._columns: dict[int, dict[Any, int]] = {}

    def _dispatch(self, inst: Any, kws: Any) -> Any:
        position = _position(inst)
        span = self._spans[position]
        line = span[0] or self.loc.line
        columns = self._columns.setdefault(line, {})
        column = columns.setdefault(position if span[2] is None else span, len(columns) + 1)
        self.loc = ir.Loc(self.loc.filename, line, column)
        return super()._dispatch(inst, kws)

    def get_global_value(self, name: str) -> Any:
        return OUTER

    def get_closure_value(self, index: int) -> Any:
        return OUTER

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
        # `with` is refused, and looking for its traces takes a seventh of the time.
        needed = [peephole for peephole in peepholes if peephole.__name__ != "peep_hole_delete_with_exit"]
        return super().post_process(needed, function_ir)

    def _store_meaning(self, inst: Any, operands: list[str], result: str) -> None:
        function, constants = self._disguised[inst.offset]
        callee, *extra = (
            self.store(ir.Global("", value, loc=self.loc), f"{result}.part{place}")
            for place, value in enumerate((function, *constants))
        )
        self.store(ir.Expr.call(callee, [*map(self.get, operands), *extra], (), loc=self.loc), result)

    def op_BUILD_SLICE(self, inst: Any, start: str, stop: str, step: Any, res: str, slicevar: str) -> None:
        if inst.offset in self._disguised:
            self._store_meaning(inst, [start, stop, step][: inst.arg], res)
        else:
            super().op_BUILD_SLICE(inst, start, stop, step, res, slicevar)

    def op_DUP_TOP(self, inst: Any, orig: list[str], duped: list[str]) -> None:
        self._store_meaning(inst, orig, duped[0])

    def op_UNPACK_SEQUENCE(self, inst: Any, iterable: str, stores: list[str], tupleobj: str) -> None:
        if inst.offset in self._disguised:
            self._store_meaning(inst, [iterable], f"{tupleobj}.split")
            iterable = f"{tupleobj}.split"
        super().op_UNPACK_SEQUENCE(inst, iterable, stores, tupleobj)

    def op_MAKE_FUNCTION(self, inst: Any, **operands: Any) -> None:
        """Numba drops the annotations, which may say `ka.Const`."""
        if operands["kwdefaults"]:
            raise NotImplementedError("a default for a nested function's keyword-only parameter")
        super().op_MAKE_FUNCTION(inst, **operands)
        annotations = operands["annotations"] or operands["annotate"]
        self.definitions[self.get(operands["res"]).name][-1].annotations = annotations and self.get(
            annotations
        )

    def op_CALL_FUNCTION_EX(self, inst: Any, func: str, vararg: str, varkwarg: Any, res: str) -> None:
        """Numba cannot read `f(*items, key=value)`. Its keywords come as a dict that was just built."""
        built = self.current_block.body[-1].value if varkwarg and self.current_block.body else None
        if not (isinstance(built, ir.Expr) and built.op == "build_map" and built.items):
            super().op_CALL_FUNCTION_EX(inst, func, vararg, varkwarg, res)
            return
        self.current_block.body.pop()
        keywords = [(self._constant(key), value) for key, value in built.items]
        self.store(ir.Expr.call(self.get(func), [], keywords, loc=self.loc, vararg=self.get(vararg)), res)

    def _constant(self, value: Any) -> Any:
        while isinstance(value, ir.Var):
            value = self.definitions[value.name][0]
        return value.value


def _disguise(code: Any, hooks: Hooks) -> Iterator[tuple[int, _Meaning]]:
    """Show Numba, for each instruction that it refuses, another with the same effect on the stack."""
    for inst in code:
        name, argument = inst.opname, inst.arg
        if name == "FORMAT_WITH_SPEC" or (name == "FORMAT_VALUE" and argument & _HAS_FORMAT_SPECIFICATION):
            inst.opname, inst.arg = "BUILD_SLICE", 2
            yield inst.offset, (format, ())
        elif name == "FORMAT_VALUE":
            inst.arg = 0
        elif name == "CONVERT_VALUE":
            inst.opname = "NOP"
        elif name == "MATCH_CLASS":
            inst.opname, inst.arg = "BUILD_SLICE", 3
            yield inst.offset, (hooks.match_class, (argument,))
        elif name in ("MATCH_SEQUENCE", "GET_LEN"):
            inst.opname = "DUP_TOP"
            yield inst.offset, (len, ()) if name == "GET_LEN" else (isinstance, ((tuple, range),))
        elif name == "UNPACK_EX":
            after, before = divmod(argument, 256)
            inst.opname, inst.arg = "UNPACK_SEQUENCE", before + 1 + after
            yield inst.offset, (hooks.split_starred, (before, after))


def _drop_causes(code: Any, source: CodeType) -> None:
    """`raise error from None` is `raise error`, since a kernel catches nothing."""
    for cause, inst in pairwise(code):
        if inst.opname != "RAISE_VARARGS" or inst.arg != 2:
            continue
        if (
            cause.opname != "LOAD_CONST"
            or source.co_consts[cause.arg] is not None
            or inst.offset in code.labels
        ):
            raise Unreadable("an exception in a kernel has no cause. Remove the `from`.", inst.lineno)
        cause.opname, inst.arg = "NOP", 1


def _keep_generator_calls(code: Any) -> None:
    """From 3.14 `any(... for ...)` is a loop if `any` is the built-in, and else a call. Take the call."""
    instructions = [inst for inst in code if inst.opname not in ("CACHE", "EXTENDED_ARG")]
    for copy, load, test, jump in zip(*(instructions[start:] for start in range(4)), strict=False):
        if (copy.opname, load.opname, test.opname) == ("COPY", "LOAD_COMMON_CONSTANT", "IS_OP"):
            _jump_instead(copy, jump.get_jump_target())


def _jump_instead(inst: Any, target: int) -> None:
    inst.opname, inst.opcode = "JUMP_FORWARD", dis.opmap["JUMP_FORWARD"]
    inst.arg = (target - inst.next) // 2


def _share_endings(code: Any) -> None:
    """From 3.12 CPython copies a short ending into each branch, which would keep their types from merging."""
    spans = list(code.func_id.code.co_positions())
    instructions = [inst for inst in code if inst.opname != "CACHE"]
    starts: dict[tuple[Any, ...], int] = {}  # an ending is an instruction, and where the rest starts
    for last in reversed(range(len(instructions))):
        if instructions[last].opname not in ("RETURN_VALUE", "RETURN_CONST"):
            continue
        start = copy = None
        for inst in map(instructions.__getitem__, range(last, 0, -1)):
            if start is not None and (inst.is_jump or inst.is_terminator):
                break
            ending: tuple[Any, ...] = inst.opname, inst.arg, spans[_position(inst)], start
            if (start := starts.setdefault(ending, inst.offset)) != inst.offset:
                copy = inst, start
            if inst.offset in code.labels:
                break
        if copy:
            _jump_instead(*copy)
            code.labels.append(copy[1])


def interpret(code: CodeType, hooks: Hooks) -> Any:
    """Numba's untyped IR, which depends on nothing but the code."""
    bare = FunctionType(code, {"__name__": __name__}, closure=tuple(CellType() for _ in code.co_freevars))
    identity = bytecode.FunctionIdentity.from_function(bare)
    reader = None
    try:
        instructions = bytecode.ByteCode(identity)
        instructions.exception_entries = ()  # nothing is caught, but a comprehension has a handler
        _share_endings(instructions)
        _drop_causes(instructions, code)
        _keep_generator_calls(instructions)
        reader = _Interpreter(identity, dict(_disguise(instructions, hooks)))
        return reader.interpret(instructions)
    except (errors.NumbaError, errors.UnsupportedBytecodeError, NotImplementedError) as error:
        cause, _, place = str(error).strip().partition(". Raised from ")
        numbered = re.search(r"\((\d+)[:\d]*\)", place)
        line = int(numbered[1]) if numbered else reader and reader.loc.line
        raise Unreadable(f"this syntax cannot run in a kernel: {cause.splitlines()[0]}", line) from error
