"""Attributes, identity, truth, nested functions, and whatever Python can evaluate at compile time."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import types as nb

from numba_ka.lowering.frontend.emitter import Emitter
from numba_ka.lowering.frontend.values import I1, Value
from numba_ka.typing.constants import NAMESPACES, as_dtype
from numba_ka.typing.operations import RULES, Attribute, MethodName, Operation, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer, name_of
from numba_ka.typing.types import (
    NONE,
    WEAK_COMPLEX,
    WEAK_FLOAT,
    Array,
    Closure,
    Known,
    Method,
    Optional,
    Range,
    Record,
    Refusal,
    Slice,
    StringChoice,
    Tuple,
    Type,
    constant_of,
    dtype_of,
    heap_refusal,
    is_constant,
    is_huge,
    is_integral,
    is_number,
    number_type,
)

_OPERATORS = [
    getattr(operator, name)
    for name in "add iadd sub isub mul imul truediv itruediv floordiv mod rshift and_ or_ lt le gt ge".split()  # noqa: SIM905
]
_EVALUATED = (
    *(math.factorial, math.comb, math.perm),
    *(
        operator.eq,
        operator.ne,
        operator.contains,
        operator.getitem,
        len,
        bool,
        int,
        float,
        issubclass,
        hasattr,
    ),
    *(np.dtype, np.finfo, np.iinfo, np.issubdtype, np.result_type, np.promote_types, np.can_cast),
)


def evaluate(typer: Typer, function: Callable[..., Any], arguments: Sequence[Type]) -> Operation:
    """Call `function` now, on constants."""
    try:
        value = function(*map(constant_of, arguments))
    except Exception as error:
        raise Refusal(f"{name_of(function)} raised {type(error).__name__}: {error}") from None
    return typer.constant(value, f"the result of {name_of(function)}")


def _declare_evaluated(function: Any) -> None:
    @rule(function)
    def evaluated(typer: Typer, *arguments: Type) -> Operation | None:
        if not all(map(is_constant, arguments)):
            return None
        return evaluate(typer, function, arguments)


def _declare_with_huge(function: Any) -> None:
    @rule(function)
    def as_float(typer: Typer, left: Type, right: Type) -> Operation | None:
        divides = function in (operator.truediv, operator.itruediv)
        meets_float = any(is_number(side) and not is_integral(side) for side in (left, right))
        if not (is_huge(left) or is_huge(right)) or not (divides or meets_float):
            return None
        sides = [typer.result(float, side) if is_huge(side) else side for side in (left, right)]
        operation = typer.resolve(function, sides)
        return operation.taking(
            lambda code, *values: [Value(t, v.parts) for t, v in zip(sides, values, strict=True)]
        )


def declare_evaluated() -> None:
    """These come after all other rules, which know the number rules."""
    for function in _OPERATORS:
        _declare_with_huge(function)
    for function in (*_OPERATORS, *_EVALUATED):
        _declare_evaluated(function)


def identity(type_: Type) -> Operation:
    return Operation(type_, lambda code, value, *_: value)


@rule(getattr, on=[object, Known])
def _attribute(typer: Typer, owner: Type, name: Known, /) -> Operation | None:
    if isinstance(owner, Known) and isinstance(owner.value, (*NAMESPACES, type, str)):
        label = f"{owner}.{name.value}"
        if not hasattr(owner.value, name.value):
            kind = "module" if isinstance(owner.value, ModuleType) else "constant"
            raise Refusal(f"the {kind} `{owner}` has no attribute `{name.value}`.")
        return typer.constant(getattr(owner.value, name.value), f"`{label}`")
    if isinstance(owner, Tuple) and owner.tag and name.value in owner.tag._fields:
        index = owner.tag._fields.index(name.value)
        return Operation(owner.members[index], lambda code, value, _: value.members[index])
    if any(candidate.accepts([owner]) for candidate in RULES.get(Attribute(name.value), ())):
        return typer.resolve(Attribute(name.value), [owner]).taking(lambda code, value, _: [value])
    is_method = any(candidate.accepts([owner]) for candidate in RULES.get(MethodName(name.value), ()))
    if isinstance(owner, Record | Array) and name.value in (owner.dtype.names or ()):
        return typer.resolve(operator.getitem, [owner, name])
    return Operation(Method((owner,), name.value), lambda code, value, _: value.parts) if is_method else None


@rule(setattr, on=[Record, Known])
def _set_field(typer: Typer, record: Record, name: Known, value: Type, /) -> Operation:
    return typer.resolve(operator.setitem, [record, name, value])


@rule(operator.is_, takes_none=True)
def _is(typer: Typer, left: Type, right: Type) -> Operation | None:
    if isinstance(left, Known) and isinstance(right, Known):
        return Operation(Known(left == right))
    if NONE in (left, right):
        if not isinstance(left, Optional) and not isinstance(right, Optional):
            return Operation(Known(False))
        return Operation(nb.boolean, lambda code, a, b: code.builder.not_((a.parts or b.parts)[0]))
    if number_type(left) == number_type(right) == nb.boolean:
        return typer.resolve(operator.eq, (left, right))
    raise Refusal("in a kernel, `is` compares only with None or between constants. Use `==`.")


def negation(operation: Operation) -> Operation:
    if isinstance(operation.result, Known):
        return Operation(Known(not operation.result.value))
    return Operation(nb.boolean, lambda code, *values: code.builder.not_(code.run(operation, values).ll))


@rule(operator.is_not, takes_none=True)
def _is_not(typer: Typer, left: Type, right: Type) -> Operation:
    return negation(typer.resolve(operator.is_, (left, right)))


@rule(operator.not_, "not", np.logical_not, takes_none=True)
def _not(typer: Typer, value: Type) -> Operation:
    return negation(typer.resolve(bool, [value]))


@rule(bool, on=[Optional], takes_none=True)
def _optional_is_true(typer: Typer, value: Optional, /) -> Operation:
    def emit(code: Emitter, optional: Value) -> Any:
        present, inner = optional.members
        return code.builder.and_(present.ll, code.scalar(code.apply(bool, inner), nb.boolean))

    return Operation(nb.boolean, emit)


@rule(bool, on=[Tuple | Closure])
def _composite_is_true(typer: Typer, value: Type, /) -> Operation:
    return Operation(Known(bool(value.members)))


@rule(operator.eq, takes_none=True)
def _equal(typer: Typer, left: Type, right: Type) -> Operation | None:
    if NONE in (left, right):
        return typer.resolve(operator.is_, (left, right))
    if isinstance(left, StringChoice) or isinstance(right, StringChoice):
        both = typer.rules.merge([left, right])
        return Operation(
            nb.boolean, lambda code, a, b: code.builder.icmp_signed("==", a.ll, b.ll), (both, both)
        )
    if not isinstance(left, Optional) and not isinstance(right, Optional):
        return None
    both = typer.rules.merge([left, right])

    def emit(code: Emitter, a: Value, b: Value) -> Any:
        (a_present, a_value), (b_present, b_value) = a.members, b.members
        same = code.scalar(code.apply(operator.eq, a_value, b_value), nb.boolean)
        same_presence = code.builder.icmp_signed("==", a_present.ll, b_present.ll)
        return code.builder.and_(same_presence, code.builder.select(a_present.ll, same, I1(1)))

    return Operation(nb.boolean, emit, (both, both))


@rule(operator.ne, takes_none=True)
def _unequal(typer: Typer, left: Type, right: Type) -> Operation | None:
    if any(side == NONE or isinstance(side, Optional | StringChoice | Tuple) for side in (left, right)):
        return negation(typer.resolve(operator.eq, (left, right)))
    return None


def _classes(type_: Type) -> tuple[type, ...]:
    """The Python classes that a value counts as. An int64 may have come from Python or from NumPy."""
    if isinstance(type_, Known):
        return (type(type_.value),)
    if number := number_type(type_):
        weak = {WEAK_FLOAT: (float,), WEAK_COMPLEX: (complex,), nb.int64: (np.int64, int)}
        return {**weak, nb.boolean: (np.bool_, bool)}.get(number) or (dtype_of(number).type,)
    if isinstance(type_, Tuple):
        return (type_.tag or tuple,)
    classes = {Array: np.ndarray, Record: np.void, Range: range, Slice: slice, StringChoice: str}
    if type(type_) not in classes:
        raise Refusal(f"the class of {type_} is not known at compile time.")
    return (classes[type(type_)],)


@rule(type)
def _type(typer: Typer, value: Type, /) -> Operation:
    return Operation(Known(_classes(value)[0]))


@rule(isinstance, on=[object, is_constant])
def _is_instance(typer: Typer, value: Type, classes: Type, /) -> Operation:
    wanted = constant_of(classes)
    options = [
        as_dtype(Known(option)).type if isinstance(option, nb.Type) else option
        for option in (wanted if isinstance(wanted, tuple) else [wanted])
    ]
    return Operation(Known(any(issubclass(cls, tuple(options)) for cls in _classes(value))))


@rule(Attribute("dtype"), on=[is_number])
def _number_dtype(typer: Typer, value: Type) -> Operation:
    return Operation(Known(dtype_of(number_type(value))))


@rule(Syntax.DEFINE, takes_none=True)
def _define(typer: Typer, definition: Known, captured: Tuple, defaults: Tuple) -> Operation:
    closure = Closure((captured, defaults), definition.value)
    return Operation(closure, lambda code, *values: values)


@rule(Syntax.ALLOCATE, list, dict, set, sorted, takes_none=True)
def _allocate(typer: Typer, *arguments: Type) -> Operation:
    raise heap_refusal("a list, set or dict")


@rule(numba.literally, on=[is_constant])
@rule(numba.literal_unroll)
def _unchanged(typer: Typer, value: Type, /) -> Operation:
    return identity(value)
