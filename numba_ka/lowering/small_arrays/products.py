"""Products of vectors and matrices, and their diagonals."""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka.language._stub import intrinsic
from numba_ka.lowering.builtins.arithmetic import llvm_intrinsic
from numba_ka.lowering.builtins.counted_loops import accumulate, tabulate
from numba_ka.lowering.emit import access
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, TypedValue
from numba_ka.lowering.small_arrays import shapes
from numba_ka.lowering.small_arrays.shapes import fixed, is_array_like, require
from numba_ka.typing import extents
from numba_ka.typing.operations import MethodName, Operation, implements, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Array, Known, Refusal, Tuple, Type, constant_of, is_integer, is_number

ARRAYS = [is_array_like, is_array_like]


def total(count: Any, term: Any) -> Any:
    """The sum of `term(k)`. It starts from the first, since adding that to zero is not free."""
    if count == 0:
        return 0
    return accumulate(count - 1, term(0), lambda sum, k: sum + term(k + 1))


@intrinsic
def _common_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    raise NotImplementedError


@rule(_common_shape)
def _broadcast_shapes(typer: Typer, *given: Tuple) -> Operation:
    lengths = shapes.broadcast(typer, [tuple(map(int, constant_of(shape))) for shape in given])
    return Operation(Tuple(tuple(map(Known, lengths))))


def _in_stack(array: Any, place: Any, core: int) -> Any:
    """What lies at `place` in a stack of vectors or matrices, as if that were broadcast."""
    extents = array.shape[: array.ndim - core]
    return array[tuple(place[axis - len(extents)] * (extents[axis] != 1) for axis in range(len(extents)))]


@implements(operator.matmul, np.matmul, on=ARRAYS)
def _matmul(x1: Any, x2: Any, /) -> Any:
    a = fixed(x1, -1)
    b = fixed(x2, 0 if np.asarray(x2).ndim == 1 else -2)
    require(a.ndim > 0 and b.ndim > 0, "a matrix product takes no 0-d array. Use `*`.")
    count = a.shape[-1]
    require(
        count == b.shape[-min(b.ndim, 2)],
        f"the shapes {a.shape} and {b.shape} do not fit in a matrix product: their inner axes differ.",
    )
    if a.ndim == 1 and b.ndim == 1:
        return total(count, lambda k: a[k] * b[k])
    if a.ndim == 2 and b.ndim == 1:
        return tabulate(a.shape[:1], lambda i: total(count, lambda k: a[i, k] * b[k]))
    if a.ndim == 1 and b.ndim == 2:
        return tabulate(b.shape[1:], lambda j: total(count, lambda k: a[k] * b[k, j]))
    if a.ndim == 2 and b.ndim == 2:
        return tabulate((a.shape[0], b.shape[1]), lambda i, j: total(count, lambda k: a[i, k] * b[k, j]))
    if a.ndim == 1:
        return _stacked_product(a[None], b)[..., 0, :]
    return _stacked_product(a, b[:, None])[..., 0] if b.ndim == 1 else _stacked_product(a, b)


def _stacked_product(a: Any, b: Any) -> Any:
    def element(*index: int) -> Any:
        row, column = _in_stack(a, index[:-2], 2)[index[-2]], _in_stack(b, index[:-2], 2)[:, index[-1]]
        return total(len(row), lambda k: row[k] * column[k])

    return tabulate((*_common_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), element)


@implements(np.dot, MethodName("dot"), on=[lambda a: is_array_like(a) or is_number(a)])
def _dot(a: Any, b: Any) -> Any:
    rank, other_rank = np.asarray(a).ndim, np.asarray(b).ndim
    if rank == 0 or other_rank == 0:
        return np.multiply(a, b)
    require(other_rank <= 2, "in a kernel, the second array of np.dot() has at most two axes. Use `@`.")
    return np.matmul(a, b)


@implements(np.inner, on=ARRAYS)
def _inner(a: Any, b: Any, /) -> Any:
    return np.dot(a, np.asarray(b).T)


@implements(np.vdot, on=ARRAYS)
def _conjugate_dot(a: Any, b: Any, /) -> Any:
    return np.dot(np.conjugate(a).ravel(), np.array(b).ravel())


@implements(np.cross, np.linalg.cross, on=ARRAYS)
def _cross(a: Any, b: Any) -> Any:
    u, v = fixed(a), fixed(b)
    if u.shape == (2,) and v.shape == (2,):
        return u[0] * v[1] - u[1] * v[0]
    require(
        u.shape[-1:] == (3,) and v.shape[-1:] == (3,),
        f"np.cross() needs vectors of three elements, not the shapes {u.shape} and {v.shape}.",
    )
    if u.ndim == 1 and v.ndim == 1:
        return tabulate((3,), lambda k: _cross_part(u, v, k))
    return tabulate(
        _common_shape(u.shape, v.shape),
        lambda *index: _cross_part(_in_stack(u, index[:-1], 1), _in_stack(v, index[:-1], 1), index[-1]),
    )


def _cross_part(u: Any, v: Any, k: int) -> Any:
    one, two = (k + 1) % 3, (k + 2) % 3
    return u[one] * v[two] - u[two] * v[one]


@implements(np.outer, np.linalg.outer, on=ARRAYS)
def _outer(a: Any, b: Any) -> Any:
    u, v = fixed(a), fixed(b)
    return tabulate((u.size, v.size), lambda i, j: u.flat[i] * v.flat[j])


@intrinsic
def _writable_diagonal(matrix: Any, offset: int) -> Any:
    raise NotImplementedError


@rule(_writable_diagonal)
def _diagonal_view(typer: Typer, matrix: Array, offset: Type) -> Operation:
    if matrix.ndim != 2 or not is_integer(offset):
        raise Refusal("in a kernel, a diagonal is that of a 2-d array, at an integer offset.")
    shape, length = extents.constants(matrix.shape), extents.derived(matrix.shape)
    if shape is not None and isinstance(offset, Known):
        length = max(min(shape[0] - max(-int(offset.value), 0), shape[1] - max(int(offset.value), 0)), 0)

    def emit(code: Emitter, value: TypedValue, shift: TypedValue) -> Any:
        builder, highest = code.builder, partial(llvm_intrinsic, code, "smax", I64(0))
        corner = highest(builder.neg(shift.ll)), highest(shift.ll)
        count = highest(llvm_intrinsic(code, "smin", *map(builder.sub, value.shape, corner)))
        return access.address_of(code, value, corner), count, builder.add(*value.strides)

    return Operation(replace(matrix, ndim=1, layout="A", shape=(length,)), emit, (matrix, nb.int64))


@intrinsic
def _read_only(view: Any) -> Any:
    raise NotImplementedError


@rule(_read_only)
def _protect(typer: Typer, view: Array) -> Operation:
    return Operation(replace(view, read_only="this is a view of a diagonal"), lambda code, value: value.parts)


@implements(np.diagonal, MethodName("diagonal"), on=[is_array_like])
def _diagonal(a: Any, offset: Any = 0) -> Any:
    return _read_only(_writable_diagonal(np.asarray(a), offset))


@implements(np.diag, on=[is_array_like])
def _diag(v: Any, k: Any = 0) -> Any:
    if np.asarray(v).ndim != 1:
        return np.diagonal(v, k)
    array = fixed(v)
    matrix = np.zeros_like(array, shape=(len(array) + abs(k),) * 2)
    _writable_diagonal(matrix, k)[:] = array
    return matrix


@implements(np.fill_diagonal, on=[lambda a: isinstance(a, Array) and a.ndim == 2])
def _fill_diagonal(a: Any, val: Any) -> None:
    diagonal, values = _writable_diagonal(a, 0), np.asarray(val)
    if values.ndim == 0:
        diagonal[:] = val
    elif values.size > 0:
        for k in range(len(diagonal)):
            diagonal[k] = values.flat[k % values.size]


@implements(np.trace, MethodName("trace"), on=[is_array_like])
def _trace(a: Any, offset: Any = 0) -> Any:
    return np.diagonal(a, offset).sum()
