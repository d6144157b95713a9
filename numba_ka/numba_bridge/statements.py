"""Numba's IR as plain data: blocks of statements, each of which calls something on variables."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from numba.core import ir, utils

from numba_ka.numba_bridge.bytecode import Hooks, interpret

UNDEFINED: object = ir.UNDEFINED  # the value of a name that has none
OPERATOR_SYMBOLS: dict[Any, str] = utils.OPERATORS_TO_BUILTINS


class Loc(NamedTuple):
    line: int
    col: int | None  # numbers the distinct spans of source on the line


class Load(NamedTuple):
    """What a step calls to get a literal, a global or a closure's variable."""

    name: str
    value: Any
    cell: int | None = None


class Constant(NamedTuple):
    value: Any


class Statement(NamedTuple):
    target: str | None
    function: Any  # or a `Load`, or where Python has no function the name of a `typing.steps.Syntax`
    operands: tuple[str | Constant, ...]  # positional, then the starred one, then those with keywords
    loc: Loc
    keywords: tuple[str, ...] = ()
    starred: bool = False


class Block(NamedTuple):
    loc: Loc
    statements: list[Statement]
    successors: tuple[int, ...] = ()
    value: str | None = None  # what it branches on, or returns


class Function(NamedTuple):
    parameters: tuple[str, ...]
    blocks: dict[int, Block]


def read(code: CodeType, hooks: Hooks) -> Function:
    source = interpret(code, hooks)
    parameters = tuple(f"arg.{name}" for name in source.arg_names)
    return Function(parameters, {label: _read_block(block) for label, block in source.blocks.items()})


def _loc(loc: Any) -> Loc:
    return Loc(loc.line, loc.col)


def _read_block(source: Any) -> Block:
    last = source.terminator
    loc, statements = _loc(last.loc), [read for statement in source.body for read in _read(statement)]
    if isinstance(last, ir.Branch):
        return Block(loc, statements, (last.truebr, last.falsebr), last.cond.name)
    if isinstance(last, ir.Jump):
        return Block(loc, statements, (last.target,))
    return Block(loc, statements, (), last.value.name if isinstance(last, ir.Return) else None)


def _read(statement: Any) -> Iterator[Statement]:
    def step(function: Any, *operands: Any, **details: Any) -> Statement:
        target = statement.target.name if isinstance(statement, ir.Assign) else None
        names = tuple(x.name if isinstance(x, ir.Var) else Constant(x) for x in operands)
        return Statement(target, function, names, _loc(statement.loc), **details)

    match statement:
        case ir.Assign(value=ir.Expr(op="call") as call):
            star = [call.vararg] if call.vararg else []
            names = tuple(name for name, _ in call.kws)
            operands = call.func, *call.args, *star, *(value for _, value in call.kws)
            function = "ALLOCATE" if call.varkwarg else "CALL"
            yield step(function, *operands, keywords=names, starred=bool(star))
        case ir.Assign(value=ir.Expr(op="undef" | "null")):
            pass
        case ir.Assign(value=ir.Expr() as expression):
            yield step(*_call_for(expression))
        case ir.Assign(value=ir.Yield(value=value)):
            yield step("YIELD", value)
        case ir.Assign(value=ir.Arg(name=name)):
            yield Statement(statement.target.name, "COPY", (f"arg.{name}",), _loc(statement.loc))
        case ir.Assign(value=ir.Var() as source):
            yield step("COPY", source)
        case ir.Assign(value=ir.Const(value=value)):
            yield step(Load("", None if isinstance(value, CodeType) else value))
        case ir.Assign(value=ir.Global() | ir.FreeVar() as outer):
            yield step(Load(outer.name, outer.value, getattr(outer, "index", None)))
        case ir.SetItem():
            yield step(operator.setitem, statement.target, statement.index, statement.value)
        case ir.SetAttr():
            yield step(setattr, statement.target, statement.attr, statement.value)
        case ir.Raise():
            yield step("RAISE", statement.exception)
        case ir.DelItem() | ir.StoreMap() | ir.DelAttr():
            yield step("ALLOCATE")


def _call_for(e: Any) -> tuple[Any, ...]:
    match e.op:
        case "binop" | "inplace_binop":
            return e.fn, e.lhs, e.rhs
        case "unary":
            return e.fn, e.value
        case "getattr":
            return getattr, e.value, e.attr
        case "getitem" | "static_getitem":
            return operator.getitem, e.value, e.index
        case "build_tuple":
            return "TUPLE", *e.items
        case "build_list":
            return "LIST", *e.items
        case "build_set":
            return "ALLOCATE", *e.items
        case "exhaust_iter":
            return "UNPACK", e.value, e.count
        case "getiter":
            return "ITERATE", e.value
        case "cast" | "iternext":
            return "COPY", e.value
        case "pair_first":
            return "NEXT", e.value
        case "pair_second":
            return "HAS_NEXT", e.value
        case "make_function":
            return "DEFINE", e.code, e.closure or (), e.defaults or (), e.annotations or ()
    return ("ALLOCATE",)
