"""The typer of a kernel that will be differentiated. It gives calls the derivatives that were declared.

Inlining erases calls, so each becomes its value on constant arguments, plus a term for each argument.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import language as ka
from numba_ka.dependencies import observed
from numba_ka.language.helpers import Function
from numba_ka.lowering.builtins.counted_loops import accumulate, tabulate
from numba_ka.lowering.builtins.derivatives import by_members, differential, held, is_inexact, underivable
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import TypedValue, make
from numba_ka.lowering.library.partials import PARTIALS
from numba_ka.lowering.small_arrays.shapes import fixed, require
from numba_ka.specialization import Parameter
from numba_ka.typing.operations import Operation
from numba_ka.typing.typer import Typer, own_signature, read_only
from numba_ka.typing.types import (
    NONE,
    Array,
    Composite,
    Known,
    List,
    Reference,
    Refusal,
    Tuple,
    Type,
    as_number,
    describe,
    expect,
    is_number,
)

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
        if self._is_plain or not any(map(_holds_floats, arguments)):
            return operation
        partials = self._partials(function, arguments, operation.result)
        if partials is None:
            return operation
        with self._plainly():
            return self._declared(function, partials, arguments, keywords)

    def _partials(self, function: Any, arguments: Sequence[Type], result: Type) -> Any:
        if isinstance(function, Function) and function is not ka.stop_gradient:
            return observed.declared_partials(function)
        if not all(map(is_number, arguments)) or not _holds_floats(result):
            return None
        found = next(
            (p for f, p in PARTIALS[isinstance(result, nb.Complex)].items() if _is(f, function)), None
        )
        return found if found and found.__code__.co_argcount == len(arguments) else None

    def _declared(
        self, function: Any, partials: Any, arguments: tuple[Type, ...], keywords: tuple[str, ...]
    ) -> Operation:
        name = f"the derivative of {getattr(function, '__name__', function)}()"
        types = [read_only(argument, f"{name} is declared") for argument in arguments]
        own = own_signature(getattr(partials, "py_func", partials))
        signature = own_signature(function.py_func) if hasattr(function, "py_func") else own
        _check_parameters(signature, own, len(arguments) - len(keywords), keywords, name)
        slopes = self.resolve(partials, types, keywords)
        places, count = _places(signature, len(arguments), keywords)
        listed = slopes.result.members if isinstance(slopes.result, Tuple | List) else ()
        is_bare = count == 1 and len(listed) != 1
        given = [slopes.result] if is_bare else listed
        if len(given) != count:
            raise Refusal(
                f"{name} must return a tuple with a partial derivative for each of its {count} parameters, "
                f"but it returns {describe(slopes.result)}. Give None for one that has none."
            )
        holds = [self._hold(type_, given[place]) for type_, place in zip(types, places, strict=True)]
        value = self.resolve(function, [hold.result for hold in holds], keywords)
        seal = self._seal(value.result)
        terms = [self._term(seal.result, t, given[n], name) for t, n in zip(types, places, strict=True)]

        def emit(code: Emitter, *values: TypedValue) -> TypedValue:
            values = tuple(TypedValue(type_, item.parts) for type_, item in zip(types, values, strict=True))
            constants = [code.run(hold, [item]) for hold, item in zip(holds, values, strict=True)]
            result, found = code.run(seal, [code.run(value, constants)]), code.run(slopes, values)
            for term, item, place in zip(terms, values, places, strict=True):
                result = term(code, result, item, found if is_bare else found.members[place])
            return result

        return Operation(seal.result, emit)

    def _hold(self, argument: Type, slope: Type) -> Operation:
        """What has no partial derivative stays as it is, so that it is refused if it takes part."""
        if slope == NONE or not _holds_floats(argument):
            return Operation(argument, lambda code, value: value)
        if isinstance(argument, Array) and isinstance(slope, Array | Tuple | List):
            stop = self.resolve(ka.stop_gradient, [argument])
            return Operation(
                read_only(stop.result, argument.read_only), lambda code, v: code.run(stop, [v]).parts
            )
        if pairs := _paired(argument, slope):
            return by_members(expect(argument, Composite), [self._hold(*pair) for pair in pairs])
        return Operation(argument, held)

    def _seal(self, result: Type) -> Operation:
        """Refuses any derivative that the helper's own code gives. A constant result can now get one."""
        if isinstance(result, Tuple | List):
            return by_members(result, list(map(self._seal, result.members)))
        if isinstance(result, Array) and _holds_floats(result):
            return self.resolve(_sealed_copy, [result])
        type_ = as_number(result) if is_number(result) and is_inexact(as_number(result)) else result
        return Operation(type_, lambda code, v: code.apply(underivable, code.convert(v, type_), "argument"))

    def _term(self, result: Type, argument: Type, slope: Type, name: str) -> Term:
        is_zero = isinstance(slope, Known) and is_number(slope) and slope.value == 0
        if slope == NONE or not _holds_floats(argument) or (is_zero and not _holds_floats(result)):
            return lambda code, value, *_: value
        if not _holds_floats(result):
            raise Refusal(
                f"{name} gives a partial derivative for a result of type {describe(result)}, but only floats "
                "take part, so it would be lost. Let the helper return a float, as in float(round(v))."
            )
        if not isinstance(argument, Composite) and (pairs := _paired(result, slope)):
            each = [self._term(member, argument, part, name) for member, part in pairs]
            return lambda code, value, x, p: make(
                value.type, [t(code, v, x, s) for t, v, s in zip(each, value.members, p.members, strict=True)]
            )
        if not isinstance(result, Composite) and (pairs := _paired(argument, slope)):
            return _in_turn([self._term(result, member, part, name) for member, part in pairs])
        types = result, argument, slope
        if all(map(is_number, types)):
            operation = self.resolve(differential, types)
        elif isinstance(slope, Array) and all(is_number(t) or isinstance(t, Array) for t in types):
            operation = self.resolve(_by_elements, types)
        else:
            raise Refusal(
                f"{name} gives {describe(slope)} as the partial derivative of {describe(result)} by "
                f"{describe(argument)}. It must be a tuple like the one of those two that is a tuple, and "
                "for arrays an array with the axes of the result and then those of the argument. "
                "Give None for an argument that never takes part."
            )
        return lambda code, *values: code.convert(code.run(operation, values), result)


def _is(key: Any, function: Any) -> bool:
    return key is function or (isinstance(function, str) and key == function)


def _holds_floats(type_: Type) -> bool:
    if isinstance(type_, Composite):
        return any(map(_holds_floats, type_.members))
    return is_inexact(type_) or (isinstance(type_, Reference) and type_.dtype.kind in "fcV")


def _paired(whole: Type, slope: Type) -> list[tuple[Type, Type]]:
    """Their members, if both are sequences of one length."""
    if isinstance(whole, Tuple | List) and isinstance(slope, Tuple | List):
        return list(zip(whole.members, slope.members, strict=False)) * (
            len(whole.members) == len(slope.members)
        )
    return []


def _check_parameters(
    helper: inspect.Signature, own: inspect.Signature, positional: int, keywords: tuple[str, ...], name: str
) -> None:
    """Those that a call passes by position may differ. Each other one must get the same value in both."""

    def rest(signature: inspect.Signature) -> list[Any]:
        named = (
            p for p in list(signature.parameters.values())[positional:] if p.kind is not p.VAR_POSITIONAL
        )
        return [p.name if p.name in keywords else _spelled(p.default) for p in named]

    if rest(helper) != rest(own):
        bare = [s.replace(return_annotation=s.empty) for s in (helper, own)]
        raise Refusal(f"{name} must have the helper's parameters and defaults, {bare[0]}, but has {bare[1]}.")


def _spelled(default: Any) -> Any:
    """Two functions that are written alike do not compare equal."""
    return (callable(default) and default is not inspect.Parameter.empty) or repr(default)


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


def _sealed_copy(value: Any) -> Any:
    array = fixed(value)
    return tabulate(array.shape, lambda *index: underivable(array[index], "argument"))


def _by_elements(value: Any, argument: Any, partials: Any) -> Any:
    result, x, slopes = fixed(np.asarray(value)), fixed(np.asarray(argument)), fixed(partials)
    require(
        slopes.shape == (*result.shape, *x.shape),
        f"a partial derivative has the shape {slopes.shape}, but must have that of the result, "
        f"{result.shape}, followed by that of its argument, {x.shape}.",
    )

    def element(*index: int) -> Any:
        row = slopes[(*index, ...)]
        return accumulate(x.size, result[index], lambda total, k: differential(total, x.flat[k], row.flat[k]))

    return element() if result.ndim == 0 else tabulate(result.shape, element)
