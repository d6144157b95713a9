"""Operators and ufuncs on arrays: whatever a kernel can do to numbers, for each element."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from numba_ka.lowering.builtins.calls import resolve_call
from numba_ka.lowering.builtins.counted_loops import tabulate
from numba_ka.lowering.builtins.indexing import ASSIGN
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
from numba_ka.typing.types import FRESH, NONE, Array, Refusal, Tuple, Type, is_integral, is_number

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
# The other functions that take an `out`, and how many arguments come before it.
_INPUTS: dict[Any, int] = {np.dot: 2, np.outer: 2, np.clip: 3, np.round: 2, np.around: 2}


def _is_among(function: Any, functions: Iterable[Any]) -> bool:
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
    if operation := _with_out(typer, function, arguments, keywords):
        return operation
    if _takes_numbers(function) and any(map(_is_0d, arguments)):
        return _on_elements(typer, function, arguments, keywords)
    has_array = any(isinstance(argument, Array) for argument in arguments)
    applies = _is_ufunc(function) or (has_array and _is_among(function, _OPERATORS))
    if applies and any(map(is_array_like, arguments)):
        return elementwise(typer, function, arguments, keywords)
    return cast(typer, function, tuple(arguments)) or resolve_call(typer, function, arguments, keywords)


def _takes_numbers(function: Any) -> bool:
    is_math = getattr(function, "__module__", None) in ("math", "cmath")
    return is_math or _is_among(function, (int, float, complex, min, max))


def _is_0d(type_: Type) -> bool:
    return isinstance(type_, Array) and type_.ndim == 0 and type_.dtype.names is None


def _on_elements(
    typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation:
    """Python's functions take a 0-d array as the number in it."""
    numbers = [access.element_type(a) if isinstance(a, Array) and _is_0d(a) else a for a in arguments]
    return typer.resolve(function, numbers, keywords).taking(
        lambda code, *values: [elements.load(code, v, []) if _is_0d(v.type) else v for v in values]
    )


def _with_out(
    typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    """`f(x, out=y)` is `y[...] = f(x)`, and gives `y`."""
    if _is_among(function, _INPUTS):
        inputs = _INPUTS[function]
    elif isinstance(function, np.ufunc) or ufunc_dispatcher(function) is not None:
        inputs = function.nin
    else:
        return None
    positional = len(arguments) - len(keywords)
    if "out" not in keywords and positional <= inputs:
        return None
    place = positional + keywords.index("out") if "out" in keywords else inputs
    out, others = arguments[place], [*arguments[:place], *arguments[place + 1 :]]
    is_single = getattr(function, "nout", 1) == 1 and positional <= inputs + ("out" not in keywords)
    if not is_single or not (isinstance(out, Array) or out == NONE):
        raise Refusal(
            f"in a kernel, the `out` of {name_of(function)} is one array. Assign the result instead."
        )
    call = typer.resolve(function, others, tuple(name for name in keywords if name != "out"))
    call = call.taking(lambda code, *values: [*values[:place], *values[place + 1 :]])
    if not isinstance(out, Array):
        return call
    number = access.element_type(call.result) if isinstance(call.result, Array) else call.result
    if out.dtype.kind in "biu" and not is_integral(number):
        raise Refusal(
            f"{name_of(function)} gives floats here, which an `out` of {out.dtype} cannot hold. "
            "Write `out[...] = ` before the call to cut them short."
        )
    assignment = typer.resolve(ASSIGN, (out, call.result))

    def emit(code: Emitter, *values: TypedValue) -> TypedValue:
        code.run(assignment, [values[place], code.run(call, values)])
        return values[place]

    return Operation(out, emit)


def elementwise(
    typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...] = ()
) -> Operation:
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


@implements(np.allclose, on=[is_array_like, is_array_like])
def _all_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return np.all(np.isclose(a, b, rtol, atol, equal_nan))


@implements(np.interp, on=[is_array_like])
def _interpolate(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    at = shapes.fixed(x)
    return tabulate(at.shape, lambda *index: np.interp(at[index], xp, fp, left, right, period))
