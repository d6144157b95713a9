"""Takes an operation's inputs apart into arrays, numbers and a pattern, and puts them together again.

A framework traces the arrays and carries the numbers. The pattern is constant: a flat list, in prefix order.
`torch.compile` traces the taking apart, so that is plain Python.
"""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from numba_ka import element_types, structures
from numba_ka.errors import LaunchError
from numba_ka.runtime.argument_values import can_be_constant

Builder = Callable[[Sequence[Any], Sequence[Any]], Any]  # makes an argument from the arrays and the numbers

# What torch traces in place of a number. Asking for its value would fix that in the graph.
SYMBOLS = {"SymInt": int, "SymFloat": float, "SymBool": bool}


def framework_of(value: object) -> str | None:
    if isinstance(value, np.ndarray):
        return "NumPy"
    if (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor):
        return "torch"
    if (jax := sys.modules.get("jax")) is not None and isinstance(value, jax.Array):
        return "JAX"
    return None


class Inputs:
    def __init__(self) -> None:
        self.pattern: list[Any] = []
        self.arrays: list[Any] = []
        self.numbers: list[Any] = []  # Python's real ones
        self.names: list[str] = []  # of the arrays, as the kernel would write them
        self.frameworks: list[str] = []

    def add(self, value: Any, name: str) -> None:
        kind = type(value)
        if kind in (int, float, bool):
            self._add_number(value, kind)
        elif framework := framework_of(value):
            self.pattern += ("array" if value.ndim else "scalar", name)
            self.arrays.append(value)
            self.names.append(name)
            self.frameworks.append(framework)
        elif isinstance(value, tuple):
            self.pattern += ("tuple", kind, len(value))
            for position, item in enumerate(value):
                self.add(item, f"{name}[{position}]")
        elif value is None or isinstance(value, (str, Enum)):
            self.pattern += ("constant", kind, value)
        elif kind.__name__ in SYMBOLS:
            self._add_number(value, SYMBOLS[kind.__name__])
        elif isinstance(value, (complex, np.complexfloating)):
            self.pattern += ("complex", kind)
            self.numbers += (float(value.real), float(value.imag))
        elif hasattr(kind, "__dataclass_params__") and kind.__dataclass_params__.frozen:
            fields = _fields(value)
            self.pattern += ("dataclass", kind, len(fields), *fields)
            for field in fields:
                self.add(getattr(value, field), f"{name}.{field}")
        elif callable(value):
            self.pattern += ("constant", None, value)
        elif isinstance(value, np.generic) and element_types.is_scalar(value):
            self._add_number(value.item(), kind)
        elif isinstance(value, (int, float)):
            self._add_number(value + 0, int if isinstance(value, int) else float)
        elif can_be_constant(value):
            self.pattern += ("constant", None, value)
        else:
            raise LaunchError(
                f"input {name!r} is a {kind.__name__}, but an operation takes NumPy, torch and JAX arrays, "
                "numbers, constants, and tuples and frozen dataclasses of these; convert it to one"
            )

    def _add_number(self, value: Any, kind: type) -> None:
        self.pattern += ("number", kind)
        self.numbers.append(value)

    def framework(self) -> str:
        """JAX takes NumPy's arrays, as in its own functions. torch takes only those that are numbers."""
        found, first = "NumPy", ""
        for name, framework in zip(self.names, self.frameworks, strict=True):
            if found == "NumPy":
                found, first = framework, name
        for name, framework, array in zip(self.names, self.frameworks, self.arrays, strict=True):
            if framework != found and (framework != "NumPy" or (found == "torch" and array.ndim > 0)):
                raise LaunchError(
                    f"input {first!r} is a {found} array, but {name!r} is a {framework} array; "
                    "convert one, so that all are of one framework"
                )
        return found


class Call(NamedTuple):
    framework: str
    recipe: list[Any]  # for `plans.plan_for`
    inputs: Inputs
    sizes: list[Any]  # the outputs' extents, then those of ndrange


def _fields(instance: Any) -> list[str]:
    """torch 2.11 cannot trace a look at `__dict__`, so that is only for a class that may add to it."""
    kind = type(instance)
    if (
        hasattr(kind, "__post_init__")
        or not kind.__dataclass_params__.init
        or "__dataclass_params__" not in kind.__dict__
    ):
        return structures.field_names(instance)
    return [field.name for field in dataclasses.fields(instance)]


class Assembler:
    """Reads a pattern. The outputs' arrays come after those of the inputs."""

    def __init__(self, pattern: Sequence[Any], outputs: int) -> None:
        self.names: list[str] = []  # of the inputs' arrays
        self.scalars: list[bool] = []  # whether each is 0-d
        self._entries: Iterator[Any] = iter(pattern)
        self._numbers, self._outputs = 0, outputs

    def next(self) -> Builder:
        """For the next argument."""
        form, detail = next(self._entries), next(self._entries)
        if form in ("array", "scalar"):
            place = len(self.names)
            self.names.append(detail)
            self.scalars.append(form == "scalar")
            return lambda arrays, _: arrays[place]
        if form == "output":
            place = detail - self._outputs
            return lambda arrays, _: arrays[place]
        if form == "constant":
            value = next(self._entries)
            return lambda *_: value
        if form in ("number", "complex"):
            place = self._numbers
            self._numbers += 1 if form == "number" else 2
            if form == "number":
                return lambda _, numbers: detail(numbers[place])
            return lambda _, numbers: detail(complex(*numbers[place : place + 2]))
        count = next(self._entries)
        fields = [next(self._entries) for _ in range(count if form == "dataclass" else 0)]
        parts = [self.next() for _ in range(count)]
        if form == "tuple":
            return lambda *leaves: tuple.__new__(detail, [part(*leaves) for part in parts])
        return lambda *leaves: _instance(detail, fields, [part(*leaves) for part in parts])


def _instance(dataclass: type, fields: Sequence[str], values: Sequence[Any]) -> object:
    """Its constructor has run once already, and may change what it is given."""
    instance: object = object.__new__(dataclass)
    for field, value in zip(fields, values, strict=True):
        object.__setattr__(instance, field, value)
    return instance
