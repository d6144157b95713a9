"""Named tuples: their construction, and the methods, properties and operators that their classes add."""

from __future__ import annotations

import inspect
import itertools
import operator
from collections.abc import Sequence
from typing import Any, TypeGuard

from numba_ka.dependencies import observed
from numba_ka.structures import has_factory, is_generated
from numba_ka.typing.operations import MethodName, Operation, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer, own_signature
from numba_ka.typing.types import Known, Partial, Refusal, Tuple, Type

_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_OF_THE_FIRST = {
    **{name: getattr(operator, name) for name in ("neg", "pos", "invert", "getitem", "contains")},
    **{"abs": abs, "len": len, "bool": bool, "round": round, "int": int, "float": float},
}


def _is_named(type_: Type) -> TypeGuard[Tuple]:
    return isinstance(type_, Tuple) and type_.tag is not None


def _own(type_: Type, name: str) -> Any:
    found = observed.own_attribute(type_.tag, name) if _is_named(type_) else None
    return None if is_generated(found) else found


def construct_named(
    typer: Typer, cls: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation:
    if any(observed.own_attribute(cls, name) for name in ("__new__", "__init__")):
        raise Refusal(
            f"{cls.__name__} has its own constructor, which a kernel cannot run. "
            "Make the value on the host, or move that code to a function."
        )
    return from_fields(typer, cls, observed.attribute(cls, "__new__"), arguments, keywords)


def from_fields(
    typer: Typer, cls: Any, constructor: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation:
    """After its first parameter, `constructor` has one for each field."""
    split, signature = len(arguments) - len(keywords), own_signature(constructor)
    try:
        given = signature.bind(cls, *range(split), **{k: split + n for n, k in enumerate(keywords)})
    except TypeError as mismatch:
        raise Refusal(f"wrong arguments for {cls.__name__}(): {mismatch}.") from None
    if len(given.arguments) <= len(cls._fields):
        observed.defaults(constructor)
    for name in signature.parameters.keys() - given.arguments.keys():
        if has_factory(signature.parameters[name].default):
            raise Refusal(f"a kernel cannot call the default_factory of `{name}`. Give that field a value.")
    sources = [
        Operation(arguments[given.arguments[name]], lambda code, *values, n=given.arguments[name]: values[n])
        if name in given.arguments
        else typer.constant(signature.parameters[name].default, f"the default of `{name}`")
        for name in cls._fields
    ]
    result = Tuple(tuple(source.result for source in sources), cls)
    return Operation(result, lambda code, *values: [code.run(source, values) for source in sources])


@rule(getattr, on=[_is_named, Known], first=True)
def _attribute(typer: Typer, owner: Tuple, name: Known, /) -> Operation | None:
    found = _own(owner, name.value)
    if isinstance(found, property):
        return typer.resolve(found.fget, [owner]).taking(lambda code, value, _: [value])
    if inspect.isfunction(found) or hasattr(found, "py_func"):
        return Operation(Partial((Known(found), owner), ()), lambda code, value, _: value.parts)
    if found is not None or name.value == "_fields":
        return typer.constant(
            observed.attribute(owner.tag, name.value), f"`{owner.tag.__name__}.{name.value}`"
        )
    return field_of(owner, name.value) if name.value in owner.tag._fields else None


def field_of(owner: Tuple, name: str) -> Operation:
    index = owner.tag._fields.index(name)
    return Operation(owner.members[index], lambda code, value, _: value.members[index])


@rule(MethodName("_replace"), on=[_is_named], takes_none=True)
def _replace(typer: Typer, owner: Tuple, /, **changes: Type) -> Operation:
    return replaced(owner, changes)


def replaced(owner: Tuple, changes: dict[str, Type]) -> Operation:
    if unknown := changes.keys() - set(owner.tag._fields):
        raise Refusal(f"{owner.tag.__name__} has no field `{min(unknown)}`.")

    def members(old: Sequence[Any], new: Sequence[Any]) -> list[Any]:
        fields = dict(zip(owner.tag._fields, old, strict=True)) | dict(zip(changes, new, strict=True))
        return list(fields.values())

    result = owner.with_members(members(owner.members, list(changes.values())))
    return Operation(result, lambda code, value, *new: members(value.members, new))


@rule(Syntax.ITERATE, Syntax.UNPACK, tuple, zip, enumerate, reversed, first=True)
def _check_iterable(typer: Typer, *arguments: Type, **keywords: Type) -> None:
    """Loops here go by length and index, which would not give the items that Python's do."""
    for argument, name in itertools.product(arguments, ("__iter__", "__len__", "__getitem__")):
        if _is_named(argument) and _own(argument, name):
            raise Refusal(
                f"{argument.tag.__name__} has its own `{name}`, so no loop can run over it. Name its fields."
            )


def _declare_operator(function: Any, names: Sequence[str], reflected: str = "") -> None:
    """The first operand's methods `names` come before the second's method `reflected`."""

    @rule(function, first=True)
    def special(typer: Typer, left: Type, /, *others: Type) -> Operation | None:
        for name in names:
            if method := _own(left, f"__{name}__"):
                return typer.resolve(method, (left, *others))
        if reflected and len(others) == 1 and (method := _own(others[0], f"__{reflected}__")):
            return typer.resolve(method, (others[0], left)).taking(lambda code, a, b: [b, a])
        return None


for _name in _ARITHMETIC:
    _declare_operator(getattr(operator, f"__{_name}__"), [_name], f"r{_name}")
    _declare_operator(getattr(operator, f"__i{_name}__"), [f"i{_name}", _name], f"r{_name}")
for _name, _mirror in _MIRRORED.items():
    _declare_operator(getattr(operator, _name), [_name], _mirror)
for _name, _function in _OF_THE_FIRST.items():
    _declare_operator(_function, [_name])
