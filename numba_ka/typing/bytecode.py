"""A function's statements from its bytecode, or a refusal of the syntax that no kernel can run."""

from __future__ import annotations

import dis
import inspect
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from numba_ka import limits
from numba_ka.dependencies import observed
from numba_ka.dependencies.descriptions import MISSING
from numba_ka.language._stub import intrinsic
from numba_ka.numba_bridge import statements
from numba_ka.numba_bridge.bytecode import OUTER, Hooks, Unreadable
from numba_ka.source import Frame
from numba_ka.typing.types import Refusal, check_limit, heap_refusal

_REMEMBERED = 256  # functions
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_REFUSED = {
    "IMPORT_NAME": "`import` cannot run in a kernel. Move it to the top of the module.",
    "DICT_MERGE": "a call in a kernel cannot use `**`. Name each argument.",
    "MATCH_MAPPING": "a kernel has no dicts, so no `case` can match one. Use a named tuple.",
    **dict.fromkeys(("SET_ADD", "MAP_ADD"), heap_refusal("a set or dict").message),
    "LOAD_BUILD_CLASS": "a class cannot be defined in a kernel. Move it to the top of the module.",
}


@intrinsic
def split_starred(items: Any, before: int, after: int) -> tuple[Any, ...]:
    """The values for the targets of `first, *rest, last = items`."""
    raise NotImplementedError


@intrinsic
def match_class(subject: Any, cls: type, keywords: tuple[str, ...], count: int) -> tuple[Any, ...] | None:
    """The values for the `count` positional and the keyword patterns of `case cls(...)`, or None."""
    raise NotImplementedError


def is_generator_expression(code: CodeType) -> bool:
    return code.co_name == "<genexpr>"


def _refusal(code: CodeType, line: int | None, message: str) -> Refusal:
    return Refusal(message, (Frame(code.co_filename, line or code.co_firstlineno, code.co_name),))


def _check_length(code: CodeType) -> None:
    opcodes = code.co_code[::2]
    length = len(opcodes) - opcodes.count(dis.opmap["CACHE"]) - opcodes.count(dis.EXTENDED_ARG)
    check_limit(limits.BYTECODE, length, (Frame(code.co_filename, code.co_firstlineno, code.co_name),))


def _check_statements(code: CodeType) -> None:
    if code.co_flags & _SUSPENDS and not is_generator_expression(code):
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
        if inst.opname in _REFUSED:
            raise _refusal(code, line, _REFUSED[inst.opname])


def read_function(function: FunctionType) -> statements.Function:
    """The statements of `function`, with the values that its globals have now."""
    observed.code(function)
    code = function.__code__
    _check_length(code)
    parameters, blocks = _read_code(code, id(code))

    def bound(statement: statements.Statement) -> statements.Statement:
        load = statement.function
        if not isinstance(load, statements.Load) or load.value is not OUTER:
            return statement
        if load.cell is None:
            value = observed.global_variable(function, load.name)
        else:
            value = observed.closure_variable(function, load.cell)
        return statement._replace(
            function=load._replace(value=statements.UNDEFINED if value is MISSING else value)
        )

    own = {
        label: block._replace(statements=[*map(bound, block.statements)]) for label, block in blocks.items()
    }
    return statements.Function(parameters, own)


@lru_cache(maxsize=_REMEMBERED)
def _read_code(code: CodeType, identity: int) -> statements.Function:
    """Equal code may come from different files, so its `identity` counts too."""
    _check_statements(code)
    try:
        return statements.read(code, Hooks(split_starred, match_class))
    except Unreadable as error:
        raise _refusal(code, error.line, str(error)) from error.__cause__
