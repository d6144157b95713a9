"""Operators and ufuncs on arrays: whatever a kernel can do to numbers, for each element."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from numba_ka.lowering.builtins.calls import resolve_call
from numba_ka.lowering.builtins.counted_loops import tabulate
from numba_ka.lowering.emit import access, elements
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.rule_warnings import checked_apply
from numba_ka.lowering.emit.values import TypedValue
from numba_ka.lowering.small_arrays import shapes
from numba_ka.lowering.small_arrays.creation import cast
from numba_ka.lowering.small_arrays.shapes import is_array_like
from numba_ka.numba_bridge.decorated import ufunc_dispatcher
from numba_ka.typing.explanations import name_of
from numba_ka.typing.extents import constants, shape_text
from numba_ka.typing.operations import Attribute, MethodName, Operation, implements, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import FRESH, Array, Refusal, Tuple, Type, is_number

_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "xor", "and_", "or_")
IN_PLACE = {getattr(operator, f"i{name.rstrip('_')}"): getattr(operator, name) for name in _BINARY}
_OPERATORS = (
    *IN_PLACE.values(),
    *(
        getattr(operator, name)
        for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "invert", "abs")
    ),
    *(abs, pow, divmod),
)
# These are no ufuncs in NumPy, but act like them.
_FUNCTIONS = (np.where, np.clip, np.round, np.around, np.sinc, np.isclose, np.angle)


def _is_among(function: Any, functions: Sequence[Any]) -> bool:
    return any(function is other for other in functions)


def _is_ufunc(function: Any) -> bool:
    if isinstance(function, np.ufunc):
        return function.signature is None
    return _is_among(function, _FUNCTIONS) or ufunc_dispatcher(function) is not None


def resolve_with_arrays(
    typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    """The calls that no rule covers."""
    if _is_among(function, [*IN_PLACE]) and is_number(arguments[0]) and isinstance(arguments[1], Array):
        function = IN_PLACE[function]
    has_array = any(isinstance(argument, Array) for argument in arguments)
    applies = _is_ufunc(function) or (has_array and _is_among(function, _OPERATORS))
    if applies and any(map(is_array_like, arguments)):
        return elementwise(typer, function, arguments, keywords)
    return cast(typer, function, tuple(arguments)) or resolve_call(typer, function, arguments, keywords)


def elementwise(
    typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...] = ()
) -> Operation:
    if "out" in keywords or len(arguments) - len(keywords) > getattr(function, "nin", len(arguments)):
        raise Refusal(
            f"in a kernel, {name_of(function)} takes no `out`. Write `out[...] = ` before the call."
        )
    if function is np.where and len(arguments) == 1:
        raise Refusal("np.where(mask) has no constant shape. Use np.where(mask, a, b), or a loop.")

    def build(*operands: Type) -> Operation:
        shape = shapes.broadcast(typer, [a.shape for a in operands if isinstance(a, Array)])
        scalars = [access.element_type(a) if isinstance(a, Array) else a for a in operands]
        scalar = typer.resolve(function, scalars, keywords)
        outputs = scalar.result.members if isinstance(scalar.result, Tuple) else (scalar.result,)
        if not all(map(is_number, outputs)):
            raise Refusal(f"{name_of(function)} must give numbers to be applied to an array.")
        results = [elements.fresh_type(typer, output, shape) for output in outputs]

        def emit(code: Emitter, *values: TypedValue) -> Any:
            readers = [shapes.reader(code, value, shape) for value in values]

            def compute(index: elements.Index) -> TypedValue:
                numbers = [read(index) for read in readers]
                return code.run(scalar, numbers) if keywords else checked_apply(code, function, *numbers)

            return _tabulated(code, results, compute) if shape else compute([])

        result = Tuple(tuple(results)) if isinstance(scalar.result, Tuple) else results[0]
        return Operation(result if shape else scalar.result, emit)

    return shapes.on_arrays(typer, arguments, build)


def _tabulated(code: Emitter, results: list[Array], compute: shapes.Reader) -> list[TypedValue]:
    arrays = [elements.allocate(code, result) for result in results]

    def body(index: elements.Index) -> None:
        value = compute(index)
        for array, number in zip(arrays, value.members if len(arrays) > 1 else [value], strict=True):
            elements.store(code, array, index, number)

    elements.for_each(code, elements.lengths(results[0]), body)
    return arrays


@rule(np.logical_not, on=[is_array_like], first=True)
def _logical_not(typer: Typer, array: Type, /) -> Operation:
    return elementwise(typer, np.logical_not, [array])


@rule(bool, operator.truth, on=[Array], first=True)
def _truth(typer: Typer, array: Array, /) -> Any:
    shape = constants(array.shape)
    if shape is None or FRESH not in array.origins:
        return None
    if any(length != 1 for length in shape):
        raise Refusal(
            f"an array of shape {shape_text(shape)} is neither true nor false. Use .any() or .all()."
        )
    return lambda array: bool(array.flat[0])


@implements(MethodName("clip"), on=[Array])
def _clip(array: Any, min: Any = None, max: Any = None) -> Any:
    return np.clip(array, min, max)


@implements(MethodName("round"), on=[Array])
def _round(array: Any, decimals: Any = None) -> Any:
    return np.round(array) if decimals is None else np.round(array, decimals)


@implements(MethodName("conj"), MethodName("conjugate"), on=[Array])
def _conjugate(array: Any) -> Any:
    return np.conjugate(array) if array.dtype.kind == "c" else array


def _is_real_array(type_: Type) -> bool:
    return isinstance(type_, Array) and type_.dtype.kind != "c" and not type_.dtype.names


@implements(Attribute("real"), np.real, on=[_is_real_array])
def _real(array: Any) -> Any:
    return array


@implements(Attribute("imag"), np.imag, on=[_is_real_array])
def _imaginary(array: Any) -> Any:
    return np.zeros_like(array)


@implements(np.interp, on=[is_array_like])
def _interpolate(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    at = shapes.fixed(x)
    return tabulate(at.shape, lambda *index: np.interp(at[index], xp, fp, left, right, period))
