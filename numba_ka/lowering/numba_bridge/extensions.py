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
from numba.core import errors
from numba.core.typing import fold_arguments, signature
from numba.core.typing.templates import builtin_registry

from numba_ka.dependencies import observed
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import TypedValue, make, zero
from numba_ka.lowering.numba_bridge import target
from numba_ka.lowering.numba_bridge.foreign import from_numba, numba_type, own_type, to_numba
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


def _usable(templates: Iterator[Any]) -> list[Any]:
    def target_of(template: Any) -> str:
        return getattr(template, "metadata", {}).get("target") or "generic"

    return sorted(
        (t for t in templates if target_of(t) in _TARGETS), key=lambda t: _TARGETS.index(target_of(t))
    )


def templates_for(function: Any) -> list[Any]:
    types = (type_ for value, type_ in builtin_registry.globals if value is function)
    return _usable(template for type_ in types for template in getattr(type_, "templates", ()))


def _attribute_templates(owner: Type, name: str, is_method: bool) -> list[Any]:
    observed.overloads(name)
    shown = nb.unliteral(numba_type(owner))
    return _usable(
        template
        for template in builtin_registry.attributes
        if getattr(template, "_attr", None) == name
        and template.is_method == is_method
        and (isinstance(shown, template.key) if isinstance(template.key, type) else shown == template.key)
    )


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
    typer: Typer, templates: list[Any], arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    """Ask each overload for its Python implementation. Numba's own caches stay out of it."""
    objections: list[Exception] = []
    for template in templates:
        choose: Any = getattr(template, "_overload_func", None)
        for literal in (template.prefer_literal, not template.prefer_literal) if choose else ():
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
    if objections and all(hasattr(template, "_overload_func") for template in templates):
        if all(is_library(template._overload_func) for template in templates):
            called = getattr(templates[0], "_attr", None)
            raise unsupported(MethodName(called) if called else templates[0].key, arguments)
        listed = ", ".join(map(describe, arguments))
        raise Refusal(f"the overload refuses the arguments ({listed}): {_first_line(objections[-1])}")
    return None


def source_of(dispatcher: Any) -> FunctionType:
    """The Python function behind a decorator, with the number types that its `locals=` declares."""
    function = dispatcher.py_func
    casts = {name: type_ for name, type_ in getattr(dispatcher, "locals", {}).items() if is_number(type_)}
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
    signatures = [compiled.signature for compiled in dispatcher.overloads.values()]
    chosen = target.typing_context().resolve_overload(
        dispatcher, signatures, *numba_arguments(arguments, (), False)
    )
    if chosen is None:
        return None
    operands = list(map(_as_declared, arguments, chosen.args))
    call = typer.helper(source_of(dispatcher), operands)
    result = _as_declared(call.result, nb.unliteral(chosen.return_type))
    return Operation(result, lambda code, *values: code.run(call, values), operands)


@contextmanager
def _lowering(code: Emitter) -> Iterator[Any]:
    try:
        with target.entered(code.unit.typer, code) as context:
            yield context
    except Refusal:
        raise
    except Exception as error:  # an implementation may want any of the CPU target's facilities
        raise Refusal(f"Numba cannot compile this for a kernel: {_first_line(error)}") from error


def _low_level(
    typer: Typer, callee: Any, arguments: Sequence[Type], keywords: tuple[str, ...] = (), bound: int = 0
) -> Operation | None:
    """A call that Numba types and lowers itself. The first `bound` arguments are part of the `callee`."""
    with target.entered(typer) as context:
        try:
            found = context.typing_context.resolve_function_type(
                callee, *numba_arguments(arguments[bound:], keywords)
            )
        except Refusal:
            raise
        except Exception:  # templates also decline by failing an assertion
            return None
    if found is None or (keywords and found.pysig is None):
        return None
    result = own_type(found.return_type, arguments)

    def emit(code: Emitter, *values: TypedValue) -> TypedValue:
        given = list(values[bound:])
        if found.pysig is not None:
            split = len(given) - len(keywords)
            given = fold_arguments(
                found.pysig,
                given[:split],
                dict(zip(keywords, given[split:], strict=True)),
                lambda index, parameter, value: value,
                lambda index, parameter, default: code.constant(default),
                lambda index, parameter, rest: make(Tuple(tuple(value.type for value in rest)), rest),
            )
        with _lowering(code) as context:
            # Numba remembers only the latest implementation that it chose for these types.
            context.typing_context.resolve_function_type(
                callee, *numba_arguments(arguments[bound:], keywords)
            )
            pairs = zip([*values[:bound], *given], found.as_function().args, strict=True)
            operands = [to_numba(context, code, *pair) for pair in pairs]
            item = context.get_function(callee, found)(code.builder, operands)
            return from_numba(context, code, item, found.return_type, result)

    return Operation(result, emit)


def _numba_attribute(typer: Typer, owner: Type, name: str) -> Any:
    with target.entered(typer) as context:
        try:
            return context.typing_context.resolve_getattr(numba_type(owner), name)
        except (errors.NumbaError, NotImplementedError, KeyError):
            return None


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
        with _lowering(code) as context:
            operand = to_numba(context, code, value, shown)
            item = context.get_getattr(shown, name)(context, code.builder, shown, operand, name)
            return from_numba(context, code, item, found, result)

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
    typing_context = target.typing_context()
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
    if hasattr(dispatcher := getattr(function, "_dispatcher", function), "py_func"):
        if dispatcher is not function and not function._frozen:
            return typer.helper(source_of(dispatcher), arguments, keywords)
        if keywords:
            raise Refusal(f"{name_of(function)} has fixed signatures, so pass its arguments by position.")
        return _typed_function(typer, dispatcher, arguments)
    if operation := find_overload(typer, templates_for(function), arguments, keywords):
        return operation
    try:
        callee = typing_context.resolve_value_type(function)
    except (ValueError, errors.NumbaError):
        return None
    return _low_level(typer, callee, arguments, keywords)


class _Stream(Composite):
    """One of Numba's iterators, and the address of the item that its latest test fetched."""


def _with_numba(emit: Callable[..., Any]) -> Callable[..., Any]:
    def wrapped(code: Emitter, value: TypedValue) -> Any:
        with _lowering(code) as context:
            return emit(context, code, value)

    return wrapped


@rule(Syntax.ITERATE, on=[nb.IterableType])
def _iterate(typer: Typer, iterable: Any) -> Operation:
    iterator = iterable.iterator_type

    def emit(context: Any, code: Emitter, value: TypedValue) -> Any:
        state = context.get_function("getiter", signature(iterator, iterable))(code.builder, [value.ll])
        return state, code.variable(zero(nb.Pair(iterator.yield_type, nb.boolean)).ll)

    return Operation(_Stream((iterator, Address())), _with_numba(emit))


@rule(Syntax.HAS_NEXT, on=[_Stream])
def _has_next(typer: Typer, stream: _Stream) -> Operation:
    iterator = expect(stream.members[0], nb.IteratorType)
    pair = nb.Pair(iterator.yield_type, nb.boolean)

    def emit(context: Any, code: Emitter, value: TypedValue) -> Any:
        fetched = context.get_function("iternext", signature(pair, iterator))(code.builder, [value.ll])
        code.builder.store(fetched, value.parts[1])
        return context.pair_second(code.builder, fetched, pair)

    return Operation(nb.boolean, _with_numba(emit))


@rule(Syntax.NEXT, on=[_Stream])
def _next(typer: Typer, stream: _Stream) -> Operation:
    item = expect(stream.members[0], nb.IteratorType).yield_type
    pair, result = nb.Pair(item, nb.boolean), own_type(item, stream.members)

    def emit(context: Any, code: Emitter, value: TypedValue) -> Any:
        fetched = code.builder.load(value.parts[1], typ=context.get_value_type(pair))
        return from_numba(context, code, context.pair_first(code.builder, fetched, pair), item, result)

    return Operation(result, _with_numba(emit))
