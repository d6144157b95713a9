"""Matches a call of an operation with the kernel's parameters, and with `outputs` and `ndrange`."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection
from types import FunctionType
from typing import Any

from numba_ka.errors import LaunchError
from numba_ka.interface.signature import python_signature

Keywords = dict[str, Any]


class Parameters:
    """`inspect.Signature.bind` would do, but is slow, and must know the outputs beforehand."""

    def __init__(self, function: FunctionType) -> None:
        parameters = python_signature(function).parameters.values()
        self.names = tuple(p.name for p in parameters)
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.keyword_only = tuple(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)
        self.variadic = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None)

    def bind(self, outputs: Collection[str], args: tuple[Any, ...], keywords: Keywords) -> Keywords:
        """The value of each parameter that is no output, in order."""
        inputs, taken = {}, 0
        for name in self.names:
            if name in outputs:
                if name in keywords:
                    raise self._mismatch(outputs, f"{name!r} is an output, which it makes and returns")
            elif name == self.variadic:
                inputs[name], taken = args[taken:], len(args)
            elif taken < len(args) and name not in self.keyword_only:
                if name in keywords:
                    raise self._mismatch(outputs, f"got {name!r} twice")
                inputs[name], taken = args[taken], taken + 1
            elif name in keywords:
                inputs[name] = keywords[name]
            elif name in self.defaults:
                inputs[name] = self.defaults[name]
            else:
                raise self._mismatch(outputs, f"{name!r} is missing")
        if taken < len(args):
            raise self._mismatch(outputs, f"got {len(args)} positional arguments")
        return inputs

    def check_keywords(self, keywords: Keywords) -> None:
        for name in keywords:
            if name not in self.names or name == self.variadic:
                raise LaunchError(
                    f"the operation got {name}=, but the kernel's parameters are ({', '.join(self.names)}); "
                    "ndrange and groupsize go to ka.op, and ka.use chooses a back end"
                )

    def _mismatch(self, outputs: Collection[str], problem: str) -> LaunchError:
        names = ", ".join([name for name in self.names if name not in outputs])
        return LaunchError(f"the operation takes ({names}), but {problem}")

    def in_order(self, inputs: Keywords) -> tuple[Any, ...]:
        values: list[Any] = []
        for name, value in inputs.items():
            values += value if name == self.variadic else (value,)
        return tuple(values)

    def likely_order(self, args: tuple[Any, ...], keywords: Keywords, count: int) -> tuple[Any, ...]:
        """The inputs before the outputs are known, if there are `count` and no output has a default."""
        omitted = [name for name in self.defaults if name not in keywords]
        filled = omitted[max(len(omitted) - (count - len(args) - len(keywords)), 0) :]
        named = [name for name in self.names if name in keywords or name in filled]
        return (*args, *[keywords[name] if name in keywords else self.defaults[name] for name in named])


class Callback:
    """`outputs` or `ndrange`. It gets all inputs by position if it takes them, or else the call as it is."""

    def __init__(self, role: str, function: Callable[..., Any], example: str) -> None:
        if not callable(function):
            raise LaunchError(f"{role}= takes a function of the inputs, such as {example}; got {function!r}")
        self.role, self.function = role, function
        self.least, self.positional, self.most = 0, 0, sys.maxsize
        try:
            self._signature = inspect.signature(function)
        except ValueError:  # a builtin that does not say
            return
        parameters = self._signature.parameters.values()
        positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self.least, self.positional = sum(p.default is p.empty for p in positional), len(positional)
        if all(p.kind is not p.VAR_POSITIONAL for p in parameters):
            self.most = len(positional)

    def takes(self, inputs: tuple[Any, ...]) -> bool:
        return self.least <= len(inputs) <= self.most

    def ask(self, inputs: tuple[Any, ...], args: tuple[Any, ...], keywords: Keywords) -> Any:
        if self.takes(inputs):
            return self.function(*inputs)
        if keywords or not self.takes(args):
            try:
                self._signature.bind(*args, **keywords)
            except TypeError:
                raise LaunchError(
                    f"{self.role}= takes {self._signature}, but the operation got "
                    f"{len(args) + len(keywords)} inputs; both take the kernel's parameters, in order and "
                    "without the outputs"
                ) from None
        return self.function(*args, **keywords)
