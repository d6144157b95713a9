"""For a `checked` target: tests of where a rule of the language gives another value than Python would.

None of them branches. Each is a `check.surprise`, which the target turns into one warning for its line.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka.ir.reports.check_sites import Surprise, SurpriseSite
from numba_ka.ir.reports.sites import Site
from numba_ka.lowering.emit.access import moved
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.reports import as_word, field_of
from numba_ka.lowering.emit.values import I1, I64, VOID, TypedValue, flatten, make
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import is_library
from numba_ka.typing.types import Composite, Known, Optional, Type, is_integer, is_integral, number_type

_SPELLINGS: list[tuple[Any, ...]] = [
    ("{} + {}", operator.add, operator.iadd, np.add),
    ("{} - {}", operator.sub, operator.isub, np.subtract),
    ("{} * {}", operator.mul, operator.imul, np.multiply),
    ("{} // {}", operator.floordiv, operator.ifloordiv, np.floor_divide),
    ("{} << {}", operator.lshift, operator.ilshift, np.left_shift),
    ("{} ** {}", operator.pow, operator.ipow, pow, np.power),
    ("-({})", operator.neg, np.negative),
    ("abs({})", abs, np.absolute),
    ("{} ** 2", np.square),
]
_ARITHMETIC: dict[Type, tuple[Any, Any]] = {
    Known(spelling): (text, names[0]) for text, *names in _SPELLINGS for spelling in names
}
_WATCHED: set[Callable[..., Any]] = set()


def watched(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a function of the library whose arithmetic is that of its caller's line."""
    _WATCHED.add(function)
    return function


def is_watched(code: Emitter) -> bool:
    """Only the user's own code is, and only under the kernel language's rules."""
    function, specialization = code.typed.body.function, code.specialization
    if not specialization.traits.checked or specialization.options.number_rules != "ka":
        return False
    if function in _WATCHED:
        return True
    return not is_library(function) and not function.__globals__.get("__name__", "").startswith("numba_ka.")


def _warn_if(
    code: Emitter, condition: Any, surprise: Surprise, values: Sequence[TypedValue], text: str = ""
) -> None:
    site = SurpriseSite(tuple(field_of(value.type) for value in values), surprise, text)
    words = [as_word(code, part) for part in flatten(list(values))]
    code.primitive("check_surprise", VOID, I64(code.unit.site_id(site)), as_word(code, condition), *words)


def _mark(code: Emitter, variant: str, *operands: Any) -> Any:
    return code.primitive(f"check_{variant}", I64, I64(code.unit.site_id(Site(()))), *operands)


def _holds(code: Emitter, comparison: Any, left: Any, right: Any) -> Any:
    return code.scalar(code.apply(comparison, left, right), nb.boolean)


def checked_result(code: Emitter, operands: Sequence[TypedValue], result: TypedValue) -> TypedValue:
    """The result of the current step, after the tests that it calls for."""
    assert code.step is not None
    if code.step.keywords:
        return result
    function: Type = Known(code.step.function)
    if code.step.function is Syntax.CALL:
        function, operands = operands[0].type, operands[1:]
    return _checked(code, function, operands, result)


def checked_apply(code: Emitter, function: Any, *arguments: Any) -> TypedValue:
    """`code.apply`, for a part of the current step."""
    operands = [x if isinstance(x, TypedValue) else code.constant(x) for x in arguments]
    return _checked(code, Known(function), operands, code.apply(function, *operands))


def _checked(code: Emitter, function: Type, operands: Sequence[TypedValue], result: TypedValue) -> TypedValue:
    if not is_watched(code) or not is_integer(result.type):
        return result
    if function == Known(int) and result.type == nb.uint64:
        return make(result.type, _mark(code, "python_int", result.ll))
    text, operation = _ARITHMETIC.get(function, ("", None))
    if operation and text.count("{}") == len(operands) and all(is_integral(x.type) for x in operands):
        if number_type(result.type) == nb.int32:
            _warn_if(code, _wraps(code, operation, operands, result), "wrap", [*operands, result], text)
        elif result.type == nb.uint64 and (negative := _is_negative(code, operation, *operands)):
            _warn_if(code, negative, "below zero", [*operands, result], text)
    return result


def _wraps(code: Emitter, operation: Any, operands: Sequence[TypedValue], result: TypedValue) -> Any:
    """A power may wrap in 64 bits too, so it is estimated as a float."""
    if operation is not operator.pow:
        wide = code.apply(operation, *(code.convert(operand, nb.int64) for operand in operands))
        return _holds(code, operator.ne, wide, result)
    estimate = code.apply(operation, *(code.convert(operand, nb.float64) for operand in operands))
    is_far = _holds(code, operator.gt, code.apply(abs, code.apply(operator.sub, estimate, result)), 2.0**31)
    return code.builder.and_(is_far, _holds(code, operator.ge, operands[1], 0))


def _is_negative(code: Emitter, operation: Any, *operands: TypedValue) -> Any:
    """Whether Python's result would be. None for an operation that cannot take it below zero."""
    if operation is operator.sub:
        return _holds(code, operator.lt, *operands)
    if operation is operator.neg:
        return _holds(code, operator.gt, operands[0], 0)
    if operation not in (operator.add, operator.mul):
        return None
    unsigned, other = sorted(operands, key=lambda operand: number_type(operand.type) != nb.uint64)
    if operation is operator.add:
        outweighs = _holds(
            code, operator.gt, code.apply(operator.neg, code.convert(other, nb.uint64)), unsigned
        )
    else:
        outweighs = _holds(code, operator.gt, unsigned, 0)
    return code.builder.and_(_holds(code, operator.lt, other, 0), outweighs)


def check_merge(code: Emitter, value: TypedValue, merged: Type, is_chosen: Any = None) -> None:
    """`value` is about to take the type into which it merges with others."""
    if value.type == merged or not is_watched(code):
        return
    if isinstance(merged, Optional) and not isinstance(value.type, Optional):
        check_merge(code, value, merged.members[1], is_chosen)
    elif isinstance(value.type, Composite) and isinstance(merged, Composite):
        for member, type_ in zip(value.members, merged.members, strict=True):
            check_merge(code, member, type_, is_chosen)
    elif number_type(merged) == nb.uint64 and getattr(number_type(value.type), "signed", False):
        is_negative = _holds(code, operator.lt, value, 0)
        _warn_if(code, code.builder.and_(is_negative, is_chosen or I1(1)), "merge", [value])


def may_surprise(merged: Type) -> bool:
    """Whether `check_merge` has anything to check."""
    if isinstance(merged, Composite):
        return any(map(may_surprise, merged.members))
    return number_type(merged) == nb.uint64


def check_variable_merge(code: Emitter, name: str, value: TypedValue, merged: Type) -> None:
    """As `check_merge`, but at the line that gave the variable a negative constant, if only one did."""
    if value.type == merged or not is_watched(code):
        return
    steps = [step for step, type_ in code.typed.typed_steps() if step.target == name and type_ == value.type]
    with _at_line(code, steps[0].loc.line if len(steps) == 1 and isinstance(value.type, Known) else None):
        check_merge(code, value, merged)


@contextmanager
def _at_line(code: Emitter, line: int | None) -> Iterator[None]:
    builder, before = code.builder, code.builder.debug_metadata
    if line is not None:
        fields = {"line": line, "column": 0, "scope": builder.function.metadata["dbg"]}
        builder.debug_metadata = builder.module.add_debug_info("DILocation", fields)
    yield
    builder.debug_metadata = before


def check_range_item(code: Emitter, item: TypedValue, start: TypedValue, stop: TypedValue) -> None:
    """With no negative bound, an int64 item is negative only if it is too large."""
    if is_watched(code) and item.type == nb.int64:
        bounds = (_holds(code, operator.ge, bound, least) for bound, least in ((start, 0), (stop, -1)))
        is_large = code.builder.and_(code.builder.and_(*bounds), _holds(code, operator.lt, item, 0))
        _warn_if(code, is_large, "range", [code.convert(item, nb.uint64), item])


def with_generation(code: Emitter, address: Any) -> Any:
    """The address of a private array, marked so that the checker knows which call it came from."""
    return moved(code, address, [_mark(code, "generation")]) if is_watched(code) else address
