"""`ka.group.matmul`: what it takes, the test of its shapes, and its op."""

from __future__ import annotations

from types import FunctionType
from typing import Any, cast

import numpy as np
from numba import types as nb

from numba_ka import element_types
from numba_ka import language as ka
from numba_ka.ir.matmul import MatmulTypes
from numba_ka.language._stub import intrinsic
from numba_ka.lowering.emit import access
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import VOID, TypedValue
from numba_ka.lowering.library.matmul_definition import definition
from numba_ka.specialization import ArgumentSpec, ArraySpec, ScalarSpec, StaticSpec
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import FRESH, NONE, Array, Known, Refusal, Type, describe, expect, is_real

_OVERWRITE = Known(False)
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}  # each can be stored in those from its own on


@intrinsic
def _multiply(a: Any, b: Any, out: Any, accumulate: bool) -> None:
    raise NotImplementedError


@rule(ka.group.matmul)
def _matmul(typer: Typer, a: Type, b: Type, out: Type, accumulate: Type = _OVERWRITE) -> Any:
    for name, view in (("a", a), ("b", b), ("out", out)):
        if not isinstance(view, Array) or view.ndim != 2 or view.dtype.names:
            raise Refusal(
                f"ka.group.matmul() takes 2-d arrays of numbers, but `{name}` is {describe(view)}. "
                "Index a batch first, and give a vector a second axis with `[:, None]` or `[None, :]`."
            )
        if view.origins & {"ka.private", FRESH}:
            raise Refusal(
                f"ka.group.matmul() works on memory that the whole group sees, but `{name}` is one item's "
                "own. Use ka.shared() or an argument, or `@` for one item's small arrays."
            )
    if not is_real(accumulate):
        raise Refusal(f"`accumulate` must be True or False, not {describe(accumulate)}.")
    access.check_writable(expect(out, Array))
    types = _types_of(a, b, out)
    if max(_KINDS[types.a.kind], _KINDS[types.b.kind]) > _KINDS[types.out.kind]:
        raise Refusal(
            f"the product of {types.a.name} and {types.b.name} cannot be stored in {types.out.name} without "
            f"loss. Give `out` a dtype such as {types.total.name}."
        )
    return _multiply_if_shapes_match


def _types_of(*views: Type) -> MatmulTypes:
    arrays = [expect(view, Array) for view in views]
    a, b, out = (element_types.of(array.dtype) for array in arrays)
    return MatmulTypes(a, b, out, any(array.alignment < array.dtype.alignment for array in arrays))


def _multiply_if_shapes_match(a: Any, b: Any, out: Any, accumulate: Any = False) -> None:
    if a.shape[1] != b.shape[0]:
        raise ValueError(
            f"ka.group.matmul() cannot multiply shapes {a.shape} and {b.shape}: "
            "`a` must have a column for each row of `b`."
        )
    if out.shape[0] != a.shape[0] or out.shape[1] != b.shape[1]:
        raise ValueError(
            f"ka.group.matmul() of shapes {a.shape} and {b.shape} cannot write to shape {out.shape}: "
            "slice `out` to the rows of `a` and the columns of `b`."
        )
    _multiply(a, b, out, bool(accumulate))


@rule(_multiply)
def _as_op(typer: Typer, a: Type, b: Type, out: Type, accumulate: Type) -> Operation:
    types = _types_of(a, b, out)
    if typer.specialization.traits.calls_definitions:
        constants = Known(types.total.dtype.type), Known(types.atomic)
        call = typer.helper(cast(FunctionType, definition), (a, b, out, accumulate, *constants))
        return call.taking(lambda code, *values: [*values, *map(TypedValue, constants)])

    def emit(code: Emitter, a: TypedValue, b: TypedValue, out: TypedValue, accumulate: TypedValue) -> None:
        views = [part for view in (a, b, out) for part in (view.ll, *view.strides)]
        adds = code.scalar(accumulate, nb.boolean)
        code.primitive(f"group_matmul.{types}", VOID, *views, *out.shape, a.shape[1], adds)

    return Operation(NONE, emit)


def definition_arguments(types: MatmulTypes) -> tuple[ArgumentSpec, ...]:
    """With these, `definition` compiles as a kernel for any views."""
    views = (
        ArraySpec(row.dtype, 2, "A", False, 1 if types.unaligned else row.dtype.alignment, False)
        for row in (types.a, types.b, types.out)
    )
    constants = (StaticSpec(value, None) for value in (types.total.dtype.type, types.atomic))
    return (*views, ScalarSpec(np.dtype(bool)), *constants)
