"""Whatever is registered with Numba: overloads, intrinsics, typed dispatchers and its own library."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from numba import types as nb

from numba_ka.dependencies import observed
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import TypedValue, make
from numba_ka.lowering.extensions.callbacks import working_for
from numba_ka.lowering.extensions.data_models import from_numba, numba_type, own_type, to_numba, unpacked
from numba_ka.numba_bridge import decorated, instructions, target
from numba_ka.numba_bridge import types as numba_types
from numba_ka.numba_bridge.templates import Template, for_attribute, for_function
from numba_ka.typing.explanations import name_of, unsupported
from numba_ka.typing.operations import Attribute, MethodName, Operation, rule
from numba_ka.typing.rewrites import CASTS
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer, is_library
from numba_ka.typing.types import (
    Address,
    Composite,
    Known,
    Method,
    Refusal,
    Tuple,
    Type,
    describe,
    expect,
    is_number,
)

# The targets whose overloads are Python that a kernel can compile, the most specific first.
_TARGETS = (target.TARGET_NAME, "generic", "cpu", "CPU")
_UNSUITED = "Numba's implementation of this call does not suit a kernel. Inside it, "
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def templates_for(function: Any) -> list[Template]:
    return for_function(function, _TARGETS)


def _attribute_templates(owner: Type, name: str, is_method: bool) -> list[Template]:
    observed.overloads(name)
    return for_attribute(nb.unliteral(numba_type(owner)), name, is_method, _TARGETS)


def _first_line(error: Exception) -> str:
    return _COLOURS.sub("", str(error)).strip().partition("\n")[0]


def numba_arguments(
    arguments: Sequence[Type], keywords: tuple[str, ...], literal: bool = True
) -> tuple[Any, Any]:
    types = [numba_type(argument) for argument in arguments]
    types = types if literal else list(map(nb.unliteral, types))
    split = len(types) - len(keywords)
    return tuple(types[:split]), dict(zip(keywords, types[split:], strict=True))


def _implementation(
    typer: Typer, chosen: FunctionType, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation:
    try:
        return typer.helper(chosen, arguments, keywords)
    except Refusal as refusal:
        if not is_library(chosen) or refusal.message.startswith(_UNSUITED):
            raise
        raise Refusal(_UNSUITED + refusal.message, refusal.location) from None


def find_overload(
    typer: Typer,
    templates: list[Template],
    arguments: Sequence[Type],
    keywords: tuple[str, ...],
    *,
    may_decline: bool = False,
) -> Operation | None:
    """Ask each overload for its Python implementation. Numba's own caches stay out of it.

    An objection is an error, unless something else may take the call.
    """
    objections: list[Exception] = []
    for template in templates:
        choose = template.chooser
        for literal in (template.prefers_literals, not template.prefers_literals) if choose else ():
            args, kws = numba_arguments(arguments, keywords, literal)
            try:
                inspect.signature(choose).bind(*args, **kws)
            except TypeError as mismatch:
                objections.append(mismatch)
                continue
            chosen = observed.choice(choose, args, kws)
            if isinstance(chosen, Exception):
                objections.append(chosen)
            if isinstance(chosen, FunctionType) and (literal or "literally" not in chosen.__code__.co_names):
                return _implementation(typer, chosen, arguments, keywords)
    if objections and not may_decline and all(template.chooser for template in templates):
        if all(is_library(template.chooser) for template in templates):
            called = templates[0].attribute
            raise unsupported(MethodName(called) if called else templates[0].key, arguments)
        listed = ", ".join(map(describe, arguments))
        raise Refusal(f"the overload refuses the arguments ({listed}): {_first_line(objections[-1])}")
    return None


def source_of(dispatcher: Any) -> FunctionType:
    """The Python function behind a decorator, with the number types that its `locals=` declares."""
    function = dispatcher.py_func
    casts = {name: type_ for name, type_ in decorated.declared_locals(dispatcher).items() if is_number(type_)}
    if not casts:
        return function
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(copy, function)
    setattr(copy, CASTS, casts)
    observed.derive(copy, function)
    return copy


def _as_declared(actual: Type, declared: Any) -> Type:
    """`actual`, with each number in it of the type that a signature gives."""
    if (
        isinstance(declared, nb.BaseTuple)
        and isinstance(actual, Tuple)
        and len(declared) == len(actual.members)
    ):
        return actual.with_members(map(_as_declared, actual.members, declared.types))
    return declared if is_number(declared) else actual


def _typed_function(typer: Typer, dispatcher: Any, arguments: Sequence[Type]) -> Operation | None:
    """A function compiled for fixed signatures keeps their casts."""
    signatures = decorated.compiled_signatures(dispatcher)
    chosen = numba_types.best_signature(signatures, numba_arguments(arguments, (), False)[0])
    if chosen is None:
        return None
    operands = list(map(_as_declared, arguments, chosen.args))
    call = typer.helper(source_of(dispatcher), operands)
    result = _as_declared(call.result, nb.unliteral(chosen.return_type))
    return Operation(result, lambda code, *values: code.run(call, values), operands)


@contextmanager
def _lowering(code: Emitter) -> Iterator[None]:
    try:
        with working_for(code.unit.typer, code):
            yield
    except Refusal:
        raise
    except Exception as error:  # an implementation may want any of the CPU target's facilities
        raise Refusal(f"Numba cannot compile this for a kernel: {_first_line(error)}") from error


def _low_level(
    typer: Typer, callee: Any, arguments: Sequence[Type], keywords: tuple[str, ...] = (), bound: int = 0
) -> Operation | None:
    """A call that Numba types and lowers itself. The first `bound` arguments are part of the `callee`."""
    with working_for(typer):
        try:
            found = target.call_signature(callee, *numba_arguments(arguments[bound:], keywords))
        except Refusal:
            raise
        except Exception:  # templates also decline by failing an assertion
            return None
    if found is None or (keywords and not numba_types.takes_keywords(found)):
        return None

    def lower(code: Emitter, operands: list[Any]) -> Any:
        # Numba remembers only the latest implementation that it chose for these types.
        target.call_signature(callee, *numba_arguments(arguments[bound:], keywords))
        return instructions.call(code.builder, callee, found, operands)

    return lowered_call(found, arguments, keywords, lower, bound)


def lowered_call(
    found: Any,
    arguments: Sequence[Type],
    keywords: tuple[str, ...],
    lower: Callable[..., Any],
    bound: int = 0,
) -> Operation:
    """A call with the signature `found`. `lower(code, operands)` writes it, in Numba's data models."""
    result = own_type(found.return_type, arguments)

    def emit(code: Emitter, *values: TypedValue) -> TypedValue:
        given = numba_types.fold_arguments(
            found,
            values[bound:],
            keywords,
            code.constant,
            lambda rest: make(Tuple(tuple(value.type for value in rest)), rest),
        )
        with _lowering(code):
            pairs = zip([*values[:bound], *given], numba_types.operand_types(found), strict=True)
            item = lower(code, [to_numba(code, *pair) for pair in pairs])
            return from_numba(code, item, found.return_type, result)

    return Operation(result, emit)


def _numba_attribute(typer: Typer, owner: Type, name: str) -> Any:
    with working_for(typer):
        return target.attribute_type(numba_type(owner), name)


def _attribute(typer: Typer, owner: Type, name: str) -> Operation:
    if operation := find_overload(typer, _attribute_templates(owner, name, False), [owner], ()):
        return operation.taking(lambda code, value, _: [value])
    is_method = bool(_attribute_templates(owner, name, True))
    found = None if is_method else _numba_attribute(typer, owner, name)
    if is_method or isinstance(found, nb.BoundFunction):
        return Operation(Method((owner,), name), lambda code, value, _: value.parts)
    if found is None and isinstance(owner, Known) and name in getattr(owner.value, "__dict__", ()):
        raise Refusal(f"a kernel would not see the attribute `{name}` change. Pass its value as an argument.")
    if found is None:
        raise Refusal(f"{describe(owner)} has no attribute `{name}` in a kernel.")
    shown, result = numba_type(owner), own_type(found, [owner])

    def emit(code: Emitter, value: TypedValue, _: TypedValue) -> TypedValue:
        with _lowering(code):
            operand = to_numba(code, value, shown)
            item = instructions.attribute(code.builder, shown, operand, name)
            return from_numba(code, item, found, result)

    return Operation(result, emit)


def resolve_extension(
    typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    if isinstance(function, Attribute | str) or (
        isinstance(function, Syntax) and function is not Syntax.CALL
    ):
        return None
    # Numba's registries take a while to load, and a user's own overload needs none of them.
    is_users = isinstance(function, FunctionType) and not str(function.__module__).startswith(
        ("numpy", "numba")
    )
    if is_users and (operation := find_overload(typer, templates_for(function), arguments, keywords)):
        return operation
    target.load_registries()
    if function is getattr and isinstance(arguments[1], Known):
        return _attribute(typer, arguments[0], arguments[1].value)
    if function is Syntax.CALL:
        return (
            _low_level(typer, arguments[0], arguments[1:], keywords)
            if isinstance(arguments[0], nb.Type)
            else None
        )
    if isinstance(function, MethodName):
        templates = _attribute_templates(arguments[0], function.name, True)
        if templates:
            return find_overload(typer, templates, arguments, keywords)
        method = _numba_attribute(typer, arguments[0], function.name)
        return method and _low_level(typer, method, arguments, keywords, bound=1)
    if hasattr(dispatcher := decorated.ufunc_dispatcher(function) or function, "py_func"):
        if dispatcher is not function and decorated.takes_new_types(function):
            return typer.helper(source_of(dispatcher), arguments, keywords)
        if keywords:
            raise Refusal(f"{name_of(function)} has fixed signatures, so pass its arguments by position.")
        return _typed_function(typer, dispatcher, arguments)
    if operation := find_overload(typer, templates_for(function), arguments, keywords):
        return operation
    callee = target.value_type(function)
    return None if callee is None else _low_level(typer, callee, arguments, keywords)


class _Stream(Composite):
    """One of Numba's iterators, and the address of the item that its latest test fetched."""


@rule(Syntax.ITERATE, on=[nb.IterableType])
def _iterate(typer: Typer, iterable: Any) -> Operation:
    iterator = iterable.iterator_type

    def emit(code: Emitter, value: TypedValue) -> Any:
        with _lowering(code):
            state = instructions.iterate(code.builder, iterable, to_numba(code, value, iterable))
            return unpacked(code, state), code.variable(
                instructions.null(instructions.fetched_type(iterator))
            )

    return Operation(_Stream((iterator, Address())), emit)


@rule(Syntax.HAS_NEXT, on=[_Stream])
def _has_next(typer: Typer, stream: _Stream) -> Operation:
    iterator = expect(stream.members[0], nb.IteratorType)

    def emit(code: Emitter, value: TypedValue) -> Any:
        with _lowering(code):
            fetched = instructions.fetch(code.builder, iterator, to_numba(code, value.members[0], iterator))
            code.builder.store(fetched, value.parts[-1])
            return instructions.has_item(code.builder, iterator, fetched)

    return Operation(nb.boolean, emit)


@rule(Syntax.NEXT, on=[_Stream])
def _next(typer: Typer, stream: _Stream) -> Operation:
    iterator = expect(stream.members[0], nb.IteratorType)
    result = own_type(iterator.yield_type, stream.members)

    def emit(code: Emitter, value: TypedValue) -> Any:
        with _lowering(code):
            pair = instructions.llvm_type(instructions.fetched_type(iterator))
            item = instructions.item(code.builder, iterator, code.builder.load(value.parts[-1], typ=pair))
            return from_numba(code, item, iterator.yield_type, result)

    return Operation(result, emit)
