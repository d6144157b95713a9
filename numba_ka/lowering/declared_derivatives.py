"""The typer of a kernel that will be differentiated. It gives calls the derivatives that were declared.

Inlining erases calls, so each becomes its value on constant arguments, plus a term for each argument.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from numba import types as nb

from numba_ka import language as ka
from numba_ka.dependencies import observed
from numba_ka.language.helpers import Function
from numba_ka.lowering.builtins.counted_loops import accumulate
from numba_ka.lowering.builtins.derivatives import differential, held, is_inexact, underivable
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import TypedValue, make
from numba_ka.lowering.library.partials import PARTIALS
from numba_ka.lowering.small_arrays.shapes import fixed, require
from numba_ka.specialization import Parameter
from numba_ka.typing.operations import Operation
from numba_ka.typing.typer import Typer, own_signature, read_only
from numba_ka.typing.types import NONE, Array, Known, List, Refusal, Tuple, Type, describe, is_number

# Gives a result that also depends on an argument, by a partial derivative.
Term = Callable[[Emitter, TypedValue, TypedValue, TypedValue], TypedValue]


class DerivativeTyper(Typer):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._is_plain = False
        self._other_caches: tuple[Any, Any] = {}, {}

    def fix_global_extents(self, axes: frozenset[Parameter]) -> None:
        super().fix_global_extents(axes)
        self._other_caches = {}, {}

    @contextmanager
    def _plainly(self) -> Iterator[None]:
        """For code that is not differentiated. It may call the very function whose derivative it is."""

        def swap() -> None:
            own = self._operations, self._functions
            (self._operations, self._functions), self._other_caches = self._other_caches, own
            self._is_plain = not self._is_plain

        swap()
        try:
            yield
        finally:
            swap()

    def _resolve(self, function: Any, arguments: tuple[Type, ...], keywords: tuple[str, ...]) -> Operation:
        operation = super()._resolve(function, arguments, keywords)
        if self._is_plain or not _holds_floats(operation.result):
            return operation
        partials = self._partials(function, arguments, operation.result)
        if partials is None:
            return operation
        with self._plainly():
            return self._declared(function, partials, arguments, keywords)

    def _partials(self, function: Any, arguments: Sequence[Type], result: Type) -> Any:
        if isinstance(function, Function) and function is not ka.stop_gradient:
            return observed.declared_partials(function)
        if not all(map(is_number, arguments)) or not any(map(is_inexact, arguments)):
            return None
        found = next(
            (p for f, p in PARTIALS[isinstance(result, nb.Complex)].items() if _is(f, function)), None
        )
        return found if found and found.__code__.co_argcount == len(arguments) else None

    def _declared(
        self, function: Any, partials: Any, arguments: tuple[Type, ...], keywords: tuple[str, ...]
    ) -> Operation:
        plain: FunctionType = getattr(partials, "py_func", partials)
        name = f"the derivative of {getattr(function, '__name__', function)}()"
        types = [read_only(argument, f"{name} is declared") for argument in arguments]
        slopes = self.resolve(partials, types, keywords)
        places, count = _places(own_signature(getattr(function, "py_func", plain)), len(arguments), keywords)
        is_bare = count == 1 and not (
            isinstance(slopes.result, Tuple | List) and len(slopes.result.members) == 1
        )
        given = (
            [slopes.result]
            if is_bare
            else slopes.result.members
            if isinstance(slopes.result, Tuple | List)
            else ()
        )
        if len(given) != count:
            raise Refusal(
                f"{name} must return a tuple with a partial derivative for each of its {count} parameters, "
                f"but it returns {describe(slopes.result)}. Give None for one that has none."
            )
        holds = [self._hold(type_, given[place]) for type_, place in zip(types, places, strict=True)]
        value = self.resolve(function, [hold.result for hold in holds], keywords)
        terms = [
            self._term(value.result, t, given[place], name) for t, place in zip(types, places, strict=True)
        ]

        def emit(code: Emitter, *values: TypedValue) -> TypedValue:
            values = tuple(TypedValue(type_, item.parts) for type_, item in zip(types, values, strict=True))
            result = code.run(
                value, [code.run(hold, [item]) for hold, item in zip(holds, values, strict=True)]
            )
            result, found = code.apply(underivable, result, "argument"), code.run(slopes, values)
            for term, item, place in zip(terms, values, places, strict=True):
                result = term(code, result, item, found if is_bare else found.members[place])
            return result

        return Operation(value.result, emit)

    def _hold(self, argument: Type, slope: Type) -> Operation:
        """What has no partial derivative stays as it is, so that it is refused if it takes part."""
        if slope == NONE or not _holds_floats(argument):
            return Operation(argument, lambda code, value: value)
        if isinstance(argument, Array):
            stop = self.resolve(ka.stop_gradient, [argument])
            return Operation(
                read_only(stop.result, argument.read_only), lambda code, v: code.run(stop, [v]).parts
            )
        if (
            isinstance(argument, Tuple)
            and isinstance(slope, Tuple)
            and len(slope.members) == len(argument.members)
        ):
            holds = list(map(self._hold, argument.members, slope.members))
            return Operation(
                argument.with_members(hold.result for hold in holds),
                lambda code, items: [
                    code.run(h, [item]) for h, item in zip(holds, items.members, strict=True)
                ],
            )
        return Operation(argument, held)

    def _term(self, result: Type, argument: Type, slope: Type, name: str) -> Term:
        if slope == NONE or not (_holds_floats(argument) and _holds_floats(result)):
            return lambda code, value, *_: value
        whole = result if isinstance(result, Tuple) else argument
        if isinstance(whole, Tuple) and isinstance(slope, Tuple) and len(slope.members) == len(whole.members):
            pairs = zip(whole.members, slope.members, strict=True)
            if whole is result and is_number(argument):
                each = [self._term(member, argument, part, name) for member, part in pairs]
                return lambda code, value, x, p: make(
                    value.type,
                    [t(code, v, x, s) for t, v, s in zip(each, value.members, p.members, strict=True)],
                )
            if is_number(result):
                return _in_turn([self._term(result, member, part, name) for member, part in pairs])
        if is_number(result) and all(isinstance(t, Array) for t in (argument, slope)):
            operation = self.resolve(_by_elements, [result, argument, slope])
        elif all(map(is_number, (result, argument, slope))):
            operation = self.resolve(differential, [result, argument, slope])
        else:
            raise Refusal(
                f"{name} gives {describe(slope)} as the partial derivative of {describe(result)} by "
                f"{describe(argument)}. That of a number has the form of the argument, and that of a "
                "tuple by a number that of the tuple. Split the helper so that one of the two is a number."
            )
        return lambda code, *values: code.convert(code.run(operation, values), result)


def _is(key: Any, function: Any) -> bool:
    return key is function or (isinstance(function, str) and key == function)


def _holds_floats(type_: Type) -> bool:
    if isinstance(type_, Tuple):
        return any(map(_holds_floats, type_.members))
    return not isinstance(type_, Known) and (
        is_inexact(type_) or (isinstance(type_, Array) and type_.dtype.kind in "fcV")
    )


def _places(signature: inspect.Signature, count: int, keywords: tuple[str, ...]) -> tuple[list[int], int]:
    """For each argument the position of its partial derivative, and how many of those there are."""
    parameters, positional = signature.parameters, count - len(keywords)
    names = [name for name, parameter in parameters.items() if parameter.kind is not parameter.VAR_POSITIONAL]
    named = [name for name in names if parameters[name].kind is not inspect.Parameter.KEYWORD_ONLY]
    names[len(named) : len(named)] = [""] * max(positional - len(named), 0)  # those that `*args` takes
    return [*range(positional), *map(names.index, keywords)], len(names)


def _in_turn(terms: list[Term]) -> Term:
    def apply(code: Emitter, value: TypedValue, x: TypedValue, slope: TypedValue) -> TypedValue:
        for term, member, part in zip(terms, x.members, slope.members, strict=True):
            value = term(code, value, member, part)
        return value

    return apply


def _by_elements(value: Any, argument: Any, partials: Any) -> Any:
    x, slopes = fixed(argument), fixed(partials)
    require(
        x.shape == slopes.shape,
        f"a partial derivative has the shape {slopes.shape}, but its argument {x.shape}.",
    )
    return accumulate(x.size, value, lambda total, k: differential(total, x.flat[k], slopes.flat[k]))
