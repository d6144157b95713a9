"""Where the stand-in for a dataclass, a jitclass instance or `self` must not act as a named tuple."""

from __future__ import annotations

import dataclasses
import inspect
import operator
from collections.abc import Sequence
from typing import Any, TypeGuard

from numba_ka import structures
from numba_ka.dependencies import observed
from numba_ka.dependencies.descriptions import MISSING
from numba_ka.lowering.builtins.named_tuples import field_of, from_fields, replaced
from numba_ka.lowering.extensions.resolve import templates_for
from numba_ka.numba_bridge.jitclasses import is_jitclass
from numba_ka.typing.explanations import name_of
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Known, Refusal, Tuple, Type

# What a tuple can do, with the methods by which a class may say that it can too.
_OF_TUPLES: dict[Any, tuple[str, ...]] = {
    **dict.fromkeys((Syntax.ITERATE, Syntax.UNPACK, tuple, zip, enumerate, reversed), ()),
    len: ("len",),
    operator.getitem: ("getitem",),
    operator.contains: ("contains",),
}
_COMPARISONS = {"eq": "eq", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def _is_structure(type_: Type) -> TypeGuard[Tuple]:
    return isinstance(type_, Tuple) and structures.is_stand_in(type_.tag)


def _member(type_: Type, name: str) -> Any:
    return observed.own_attribute(type_.tag, name) if isinstance(type_, Tuple) and type_.tag else None


def original_class(cls: Any) -> type:
    """The class that a named tuple's values count as."""
    if not structures.is_stand_in(cls):
        return cls
    if is_jitclass(cls._original):
        raise Refusal(f"a kernel cannot test the class of the jitclass instance {cls.__name__}. Pass a flag.")
    return observed.attribute(cls, "_original")


def resolve_structure_call(
    typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    """A call of an instance with `__call__`, or of a frozen dataclass that no Numba extension defines."""
    if function is Syntax.CALL and (method := _member(arguments[0], "__call__")):
        return typer.resolve(method, arguments, keywords)
    if not structures.is_frozen_dataclass(function) or templates_for(function):
        return None
    cls, constructor = _constructible(function)
    return from_fields(typer, cls, constructor, arguments, keywords)


def _constructible(original: type) -> tuple[Any, Any]:
    """The stand-in, and a constructor that does nothing but set each field."""
    cls = observed.stand_in_class(original)
    constructor = observed.own_attribute(cls, "__init__")
    is_plain = structures.is_generated(constructor) and (
        set(inspect.signature(constructor).parameters) - {constructor.__code__.co_varnames[0]}
    ) == set(cls._fields)
    if not is_plain or any(observed.own_attribute(cls, name) for name in ("__new__", "__post_init__")):
        raise Refusal(
            f"making a {cls.__name__} does more than set each field from an argument, which a kernel "
            "cannot. Make the value on the host, or move that code to a function."
        )
    observed.code(constructor)
    return cls, constructor


@rule(dataclasses.replace, on=[_is_structure], takes_none=True)
def _replace(typer: Typer, owner: Tuple, /, **changes: Type) -> Operation | None:
    if not structures.is_frozen_dataclass(owner.tag._original):
        return None
    _constructible(original_class(owner.tag))
    return replaced(owner, changes)


@rule(getattr, on=[_is_structure, Known], first=True)
def _attribute(typer: Typer, owner: Tuple, name: Known, /) -> Operation | None:
    """Methods and properties are left to the rule for named tuples."""
    cls, label = owner.tag, f"`{owner.tag.__name__}.{name.value}`"
    if name.value in cls._fields:
        return field_of(owner, name.value)
    if problem := dict(cls._omitted).get(name.value):
        raise Refusal(f"the field {label} {problem}.")
    found = observed.own_attribute(cls, name.value, MISSING)
    if isinstance(found, property) or inspect.isfunction(found) or hasattr(found, "py_func"):
        return None
    if found is MISSING:
        fields = ", ".join(cls._fields) or "none"
        raise Refusal(f"{cls.__name__} has no attribute `{name.value}`. Its fields are: {fields}.")
    if isinstance(found, classmethod):
        found = observed.attribute(original_class(cls), name.value)
    return typer.constant(found.__func__ if isinstance(found, staticmethod) else found, label)


@rule(hasattr, on=[_is_structure, Known], first=True)
def _has_attribute(typer: Typer, owner: Tuple, name: Known, /) -> Operation:
    is_field = name.value in (*owner.tag._fields, *dict(owner.tag._omitted))
    return Operation(Known(is_field or observed.own_attribute(owner.tag, name.value, MISSING) is not MISSING))


@rule(setattr, on=[_is_structure, Known], takes_none=True, first=True)
def _assign(typer: Typer, owner: Tuple, name: Known, value: Type, /) -> None:
    raise Refusal(
        f"a kernel has only the values of the fields of {owner.tag.__name__}, so it cannot assign "
        f"`{name.value}`. Write to the elements of an array, which may be a field."
    )


@rule(bool, on=[_is_structure], first=True)
def _is_true(typer: Typer, value: Tuple, /) -> Any:
    if _member(value, "__bool__"):
        return None
    return _has_items if _member(value, "__len__") else Operation(Known(True))


def _has_items(value: Any) -> bool:
    return len(value) != 0


def _refusal(function: Any, structure: Tuple) -> Refusal:
    return Refusal(f"{structure.tag.__name__} does not support {name_of(function)}. Name its fields.")


def _declare_unlike_tuples(function: Any, names: Sequence[str]) -> None:
    @rule(function, first=True)
    def check(typer: Typer, *arguments: Type, **keywords: Type) -> None:
        for argument in filter(_is_structure, arguments[:1] if names else arguments):
            if not any(_member(argument, f"__{name}__") for name in names):
                raise _refusal(function, argument)


def _declare_operator(function: Any, names: Sequence[str], reflected: str) -> None:
    """A comparison that `dataclass` wrote is that of tuples, between two of one class."""

    @rule(function, first=True)
    def check(typer: Typer, left: Type, right: Type, /) -> Operation | None:
        if not (found := list(filter(_is_structure, (left, right)))) or Known(None) in (left, right):
            return None
        methods = [*(_member(left, f"__{name}__") for name in names), _member(right, f"__{reflected}__")]
        method = next(filter(None, methods), None)
        is_alike = len(found) == 2 and found[0].tag is found[1].tag
        if method is None or (structures.is_generated(method) and not is_alike):
            raise _refusal(function, found[0])
        return None


for _function, _names in _OF_TUPLES.items():
    _declare_unlike_tuples(_function, _names)
for _name in ("add", "mul"):
    _declare_operator(getattr(operator, _name), [_name], f"r{_name}")
    _declare_operator(getattr(operator, f"i{_name}"), [f"i{_name}", _name], f"r{_name}")
for _name, _mirror in _COMPARISONS.items():
    _declare_operator(getattr(operator, _name), [_name], _mirror)
