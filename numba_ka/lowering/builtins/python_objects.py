"""Attributes, identity, truth, nested functions, and whatever Python can evaluate at compile time."""

from __future__ import annotations

import difflib
import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import types as nb

from numba_ka import element_types
from numba_ka.dependencies import observed
from numba_ka.dependencies.descriptions import MISSING
from numba_ka.lowering.builtins.structures import original_class
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I1, TypedValue
from numba_ka.typing.bytecode import match_class
from numba_ka.typing.constants import NAMESPACES, as_dtype
from numba_ka.typing.explanations import is_cuda_name, name_of, remedy
from numba_ka.typing.operations import RULES, Attribute, MethodName, Operation, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    WEAK_COMPLEX,
    WEAK_FLOAT,
    Array,
    Closure,
    Known,
    KnownSize,
    Method,
    Number,
    Optional,
    Partial,
    Range,
    Record,
    Refusal,
    Slice,
    StringChoice,
    Tuple,
    Type,
    as_number,
    constant_of,
    dtype_of,
    expect,
    heap_refusal,
    is_constant,
    is_huge,
    is_integral,
    is_number,
    number_type,
    references_in,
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
    *(element_types.kind_of, element_types.digits_of),
)


def evaluate(typer: Typer, function: Callable[..., Any], arguments: Sequence[Type]) -> Operation:
    """Call `function` now, on constants."""
    try:
        value = observed.call(function, *map(constant_of, arguments))
    except Exception as error:
        message = f"{name_of(function)} raised {type(error).__name__}: {error}.{remedy(function, arguments)}"
        raise Refusal(message) from None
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
            lambda code, *values: [TypedValue(t, v.parts) for t, v in zip(sides, values, strict=True)]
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
        if (value := observed.attribute(owner.value, name.value)) is MISSING:
            kind = "module" if isinstance(owner.value, ModuleType) else "constant"
            similar = difflib.get_close_matches(name.value, dir(owner.value), 1)
            guess = f" Did you mean `{similar[0]}`?" if similar else ""
            raise Refusal(f"the {kind} `{owner}` has no attribute `{name.value}`.{guess}")
        if is_cuda_name(owner.value) and typer.specialization.options.number_rules == "ka":
            raise Refusal(f"`{label}` cannot be read here.{remedy(owner.value, ())}")
        return typer.constant(value, f"`{label}`")
    if isinstance(owner, StringChoice) and isinstance(owner.options[0], Enum):
        values = Tuple(tuple(typer.result(getattr, Known(member), name) for member in owner.options))
        chosen = typer.resolve(operator.getitem, (values, nb.int64))
        return chosen.taking(lambda code, value, _: [TypedValue(values), TypedValue(nb.int64, value.parts)])
    if any(candidate.accepts([owner]) for candidate in RULES.get(Attribute(name.value), ())):
        return typer.resolve(Attribute(name.value), [owner]).taking(lambda code, value, _: [value])
    is_method = any(candidate.accepts([owner]) for candidate in RULES.get(MethodName(name.value), ()))
    if isinstance(owner, Record | Array) and name.value in (owner.dtype.names or ()):
        return typer.resolve(operator.getitem, [owner, name])
    return Operation(Method((owner,), name.value), lambda code, value, _: value.parts) if is_method else None


@rule(setattr, on=[Record, Known])
def _set_field(typer: Typer, record: Record, name: Known, value: Type, /) -> Operation:
    return typer.resolve(operator.setitem, [record, name, value])


def _is_enum_member(type_: Type) -> bool:
    if isinstance(type_, StringChoice):
        return isinstance(type_.options[0], Enum)
    return isinstance(type_, Known) and isinstance(type_.value, Enum)


@rule(operator.is_, takes_none=True)
def _is(typer: Typer, left: Type, right: Type) -> Operation | None:
    if isinstance(left, Known) and isinstance(right, Known):
        return Operation(Known(left == right))
    if Known(...) in (left, right):
        return Operation(Known(False))
    if NONE in (left, right):
        if not isinstance(left, Optional) and not isinstance(right, Optional):
            return Operation(Known(False))
        return Operation(nb.boolean, lambda code, a, b: code.builder.not_((a.parts or b.parts)[0]))
    is_member = any(_is_enum_member(side) for side in (left, right))
    if is_member or number_type(left) == number_type(right) == nb.boolean:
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
    def emit(code: Emitter, optional: TypedValue) -> Any:
        present, inner = optional.members
        return code.builder.and_(present.ll, code.scalar(code.apply(bool, inner), nb.boolean))

    return Operation(nb.boolean, emit)


@rule(bool, on=[Tuple | Closure])
def _composite_is_true(typer: Typer, value: Tuple | Closure, /) -> Operation:
    return Operation(Known(bool(value.members)))


@rule(operator.eq, takes_none=True)
def _equal(typer: Typer, left: Type, right: Type) -> Operation | None:
    if NONE in (left, right):
        return typer.resolve(operator.is_, (left, right))
    if isinstance(left, StringChoice) or isinstance(right, StringChoice):
        both = typer.rules.merge([left, right])
        if not isinstance(both, StringChoice):
            return None
        return Operation(
            nb.boolean, lambda code, a, b: code.builder.icmp_signed("==", a.ll, b.ll), (both, both)
        )
    if not isinstance(left, Optional) and not isinstance(right, Optional):
        return None
    both = typer.rules.merge([left, right])

    def emit(code: Emitter, a: TypedValue, b: TypedValue) -> Any:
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


_PYTHON_CLASSES: dict[Number, tuple[type, ...]] = {
    WEAK_FLOAT: (float,),
    WEAK_COMPLEX: (complex,),
    nb.int64: (np.int64, int),
    nb.boolean: (np.bool_, bool),
}


def _classes(type_: Type) -> tuple[type, ...]:
    """The Python classes that a value counts as. An int64 may have come from Python or from NumPy."""
    if isinstance(type_, Known) and not isinstance(type_, KnownSize):
        return (type(type_.value),)
    if number := number_type(type_):
        return _PYTHON_CLASSES.get(number) or (dtype_of(number).type,)
    if isinstance(type_, Tuple):
        return (original_class(type_.tag or tuple),)
    if isinstance(type_, StringChoice):
        return (type(type_.options[0]),)
    classes = {Array: np.ndarray, Record: np.void, Range: range, Slice: slice}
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
    return Operation(Known(any(observed.call(issubclass, cls, tuple(options)) for cls in _classes(value))))


@rule(isinstance, on=[Optional, is_constant], takes_none=True)
def _optional_is_instance(typer: Typer, value: Optional, classes: Type, /) -> Operation:
    if_none, if_present = (
        constant_of(typer.result(isinstance, c, classes)) for c in (NONE, value.members[1])
    )
    return Operation(nb.boolean, lambda code, x, _: code.builder.select(x.ll, I1(if_present), I1(if_none)))


@rule(match_class, on=[object, Known])
def _match_class(typer: Typer, subject: Type, cls: Known, keywords: Tuple, count: Known) -> Operation:
    if not constant_of(typer.result(isinstance, subject, cls)):
        return Operation(NONE)
    # With no `__match_args__`, as for `int(n)`, the one positional pattern is for the subject itself.
    positional = observed.attribute(cls.value, "__match_args__")
    positional = [None] if positional is MISSING else positional
    if count.value > len(positional):
        raise Refusal(f"the pattern {cls}() takes at most {len(positional)} positional patterns.")
    names = [*positional[: count.value], *constant_of(keywords)]
    found = Tuple(tuple(typer.result(getattr, subject, Known(name)) if name else subject for name in names))
    return Operation(
        found, lambda code, value, *_: [code.apply(getattr, value, name) if name else value for name in names]
    )


def _present(value: Any) -> Any:
    """A value that may be None, where it is not. The typer unwraps it, as for any rule."""


@rule(_present)
def _keep_present(typer: Typer, value: Type) -> Operation:
    return identity(value)


def _match_either(subject: Any, *pattern: Any) -> Any:
    return match_class(None, *pattern) if subject is None else match_class(_present(subject), *pattern)


@rule(match_class, on=[Optional], takes_none=True)
def _match_optional(typer: Typer, subject: Optional, *pattern: Type) -> Any:
    return _match_either


@rule(Attribute("dtype"), on=[is_number])
def _number_dtype(typer: Typer, value: Type) -> Operation:
    return Operation(Known(dtype_of(as_number(value))))


@rule(operator.getitem, on=[is_number, lambda index: index == Tuple(())])
def _number_itself(typer: Typer, number: Type, index: Type) -> Operation:
    """As for NumPy's scalars, `a[()]` serves both a number and a 0-d array."""
    return Operation(number, lambda code, value, _: value)


@rule(Syntax.DEFINE, takes_none=True)
def _define(typer: Typer, definition: Known, captured: Tuple, defaults: Tuple, notes: Type) -> Operation:
    closure = Closure((captured, defaults), replace(definition.value, annotations=_annotations(notes)))
    return Operation(closure, lambda code, *values: values[:3])


def _annotations(notes: Type) -> tuple[tuple[str, Known], ...]:
    """They come as a tuple of names and values by turns or, from Python 3.14, as a function."""
    if isinstance(notes, Closure):
        cells = tuple(
            CellType(getattr(cell, "value", None)) for cell in expect(notes.members[0], Tuple).members
        )
        annotate = FunctionType(notes.tag.code, notes.tag.parent.value.__globals__, closure=cells)
        try:
            return tuple((name, Known(value)) for name, value in annotate(1).items())
        except Exception as error:
            raise Refusal(f"the annotations of a nested function must exist at run time: {error}.") from None
    members = expect(notes, Tuple).members
    pairs = zip(members[::2], members[1::2], strict=True)
    return tuple((constant_of(name), note) for name, note in pairs if isinstance(note, Known))


@rule(functools.partial, takes_none=True)
def _partial(typer: Typer, function: Type, /, *arguments: Type, **keywords: Type) -> Operation:
    partial = Partial((function, *arguments, *keywords.values()), tuple(keywords))
    return Operation(partial, lambda code, *values: values)


@rule(Syntax.MARK_ASSIGNED)
def _mark_assigned(typer: Typer) -> Operation:
    return Operation(nb.boolean, lambda code: I1(1))


@rule(Syntax.CHECK_ASSIGNED, takes_none=True)
def _check_assigned(typer: Typer, variable: Type, assigned: Type) -> Operation:
    """An unassigned number does no harm to memory, so only a checked target looks. An array would."""
    traits, options = typer.specialization.traits, typer.specialization.options
    is_strict = (traits.checked or traits.checks_variables) and options.number_rules == "ka"

    def emit(code: Emitter, _: TypedValue, flag: TypedValue) -> None:
        if flag.ll != I1(1):
            message = f"`{code.subject()}` is read before it is assigned; give it a value on every path"
            code.raise_if(code.builder.not_(flag.ll), UnboundLocalError, message)

    return Operation(NONE, emit if is_strict or references_in(variable) else None)


@rule(Syntax.ALLOCATE, list, dict, set, sorted, takes_none=True)
def _allocate(typer: Typer, *arguments: Type) -> Operation:
    raise heap_refusal("a list, set or dict")


@rule(numba.literally, on=[is_constant])
def _unchanged(typer: Typer, value: Type, /) -> Operation:
    return identity(value)
