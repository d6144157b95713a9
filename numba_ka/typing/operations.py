"""The vocabulary of kernels: each function, operator and attribute is declared once, by a rule.

A rule takes the typer and the argument types. It returns an `Operation`, or a Python function to be compiled
in its place, or None if it does not apply. It raises `Refusal` to explain a misuse.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from numba_ka.typing.numbers import cast_constant, typed_constant
from numba_ka.typing.types import Known, Tuple, Type, as_number

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operation:
    """What a call does. `emit(code, *values)` writes its instructions; a constant result needs none."""

    result: Type
    emit: Callable[..., Any] | None = None
    operands: Sequence[Type] | None = None  # the arguments are converted to these first
    fold: Callable[..., Any] | None = None  # computes the result from constant numbers

    def run(self, code: Any, values: Sequence[Any]) -> Any:
        if self.emit is None:
            return None
        if self.operands is not None:
            values = [code.convert(*pair) for pair in zip(values, self.operands, strict=True)]
        return self.emit(code, *values)

    def taking(self, choose: Callable[..., Sequence[Any]]) -> Operation:
        """The same operation on other arguments, from which `choose(code, *values)` makes its own."""
        return Operation(self.result, lambda code, *values: self.run(code, choose(code, *values)))

    def folded(self, arguments: Sequence[Type]) -> Operation:
        """A constant, if the arguments are constant and the result is specified."""
        values = [argument.value for argument in arguments if isinstance(argument, Known)]
        if self.fold is None or len(values) < len(arguments):
            return self
        adapts = not any(isinstance(value, np.integer) for value in values)
        try:
            value = self.fold(*map(cast_constant, values, map(as_number, self.operands or ())))
            if isinstance(self.result, Tuple):
                items = zip(value, map(as_number, self.result.members), strict=True)
                return Operation(Tuple(tuple(typed_constant(*item, adapts=adapts) for item in items)))
            return Operation(typed_constant(value, as_number(self.result), adapts=adapts))
        except (ArithmeticError, ValueError):
            return replace(self, fold=None)


class Attribute(NamedTuple):
    """The key of an attribute's rules."""

    name: str


class MethodName(NamedTuple):
    """The key of a method's rules. The second field keeps it apart from an `Attribute`."""

    name: str
    called: bool = True


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    guards: tuple[Any, ...]  # for each leading argument, a class of types or a predicate
    takes_none: bool  # otherwise an argument that may be None is checked and unwrapped first
    is_first: bool  # an exception to the other rules, which say what arguments the function takes

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def accepts(self, arguments: Sequence[Type]) -> bool:
        return all(
            guard(argument) if inspect.isfunction(guard) else isinstance(argument, guard)
            for guard, argument in zip(self.guards, arguments, strict=False)
        )


RULES: dict[Any, list[Rule]] = {}


def rule(
    *keys: Any, on: Sequence[Any] = (), takes_none: bool = False, first: bool = False
) -> Callable[[F], F]:
    """Declare what `keys` do to arguments that pass the guards `on`.

    Earlier rules are tried before it, unless it asks to be `first`.
    """

    def declare(function: F) -> F:
        declared = Rule(function, tuple(on), takes_none, first)
        for key in keys:
            rules = RULES.setdefault(key, [])
            rules.insert(0 if first else len(rules), declared)
        return function

    return declare


def implements(*keys: Any, on: Sequence[Any] = ()) -> Callable[[F], F]:
    """Declare a function, written in the kernel language, as what `keys` do."""

    def declare(function: F) -> F:
        def choose(typer: Any, *arguments: Type, **keywords: Type) -> F:
            return function

        parameters = inspect.signature(function).parameters.values()
        typer = inspect.Parameter("typer", inspect.Parameter.POSITIONAL_ONLY)
        choose.__signature__ = inspect.Signature([typer, *parameters])  # type: ignore[attr-defined]
        rule(*keys, on=on)(choose)
        return function

    return declare
