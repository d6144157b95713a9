"""What raises in a function with `debug=True`, as it would in Python, and nowhere else."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numba import types as nb

from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import TypedValue
from numba_ka.typing.operations import Operation
from numba_ka.typing.types import Known, Tuple, Type, is_integer, is_number

if TYPE_CHECKING:
    from numba_ka.cuda_compat.vocabulary.typer import CudaTyper

_TRUE_DIVISIONS = (operator.truediv, operator.itruediv)
_DIVISIONS = (*_TRUE_DIVISIONS, operator.floordiv, operator.ifloordiv, operator.mod, operator.imod, divmod)


def _check_divisor(code: Emitter, _: TypedValue, divisor: TypedValue) -> None:
    is_zero = code.scalar(code.apply(operator.eq, divisor, 0), nb.boolean)
    code.raise_if(is_zero, ZeroDivisionError, "division by zero")


def _check_position(code: Emitter, items: TypedValue, index: TypedValue) -> None:
    count = len(items.members)
    ends = code.apply(operator.lt, index, -count), code.apply(operator.ge, index, count)
    is_outside = code.builder.or_(*(code.scalar(end, nb.boolean) for end in ends))
    code.raise_if(is_outside, IndexError, "tuple index out of range")


def _check_for(typer: CudaTyper, function: Any, left: Type, right: Type, result: Type) -> Any:
    if function is operator.getitem:
        is_variable = isinstance(left, Tuple) and is_integer(right) and not isinstance(right, Known)
        return _check_position if is_variable else None
    if not (any(function is other for other in _DIVISIONS) and is_number(right)):
        return None
    is_fast = typer.specialization.options.fastmath and function in _TRUE_DIVISIONS and result == nb.float32
    return None if is_fast else _check_divisor


def checked(typer: CudaTyper, function: Any, arguments: Sequence[Type], operation: Operation) -> Operation:
    if len(arguments) != 2 or operation.emit is None:
        return operation
    check = _check_for(typer, function, arguments[0], arguments[1], operation.result)

    def emit(code: Emitter, *values: TypedValue) -> TypedValue:
        if code.typed.body.function in typer.debugged:
            check(code, *values)
        return code.run(operation, values)

    return Operation(operation.result, emit) if check else operation
