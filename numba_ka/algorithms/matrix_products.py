"""`matmul`: a group for each tile of each matrix of the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

import numba_ka as ka
from numba_ka import element_types
from numba_ka.algorithms.elementwise import checked_out, map_into, overlap
from numba_ka.algorithms.layouts import Layout, Shape, axes_of, collapsed, covering, layouts_of
from numba_ka.algorithms.placement import Choice, DType, Operand, Place, empty_beside, form_of, view_as
from numba_ka.element_types import ElementType
from numba_ka.interface.base import Backend
from numba_ka.interface.torch_compile import untraced

_TINY = 256  # multiply-adds, of a product that is not worth a group
_HOST_COLUMNS = 512  # the most that the CPU's code packs of `b` at a time
_HOST_WORK = 2**20  # multiply-adds, of the least tile that is worth a thread
_CUDA_GROUPS = 100  # about one for each processor of a large card
_BAND = 8  # rows of tiles
_MOST_KNOWN = 256


class Tiling(NamedTuple):
    rows: int
    columns: int
    items: int  # of a group


_CUDA_TILINGS = [
    Tiling(128, 256, 256),
    Tiling(128, 128, 128),
    Tiling(64, 128, 128),
    Tiling(64, 64, 128),
    Tiling(32, 32, 64),
]


class Plan(NamedTuple):
    """One launch, for any three arrays of the forms that it was made for."""

    layouts: tuple[Layout, ...]
    launch: Callable[..., None]
    constants: tuple[Any, ...]

    def run(self, *arrays: Any) -> None:
        self.launch(*map(view_as, arrays, self.layouts), *self.constants)


class _Known(NamedTuple):
    plan: Plan
    backend: Backend
    threads: int
    shape: Shape
    dtype: DType


_known: dict[Hashable, _Known] = {}  # by the forms of the inputs


def _multiply_tile(a: Any, b: Any, out: Any, i: int, j: int, height: int, width: int) -> None:
    batch, top, left = ka.indices(ka.Group)[:-2], i * height, j * width
    target = out[batch][top : top + height, left : left + width]
    ka.group.matmul(a[batch][top : top + height], b[batch][:, left : left + width], target)


@ka.kernel
def multiply_tiles(a: ka.Const[Any], b: ka.Const[Any], out: Any, height: int, width: int) -> None:
    i, j = ka.indices(ka.Group)[-2:]
    _multiply_tile(a, b, out, i, j, height, width)


@ka.kernel
def multiply_fixed_tiles(
    a: ka.Const[Any], b: ka.Const[Any], out: Any, height: ka.Static[int], width: ka.Static[int]
) -> None:
    """Groups go down the columns of a band of tiles, so that those that run together share their inputs."""
    (i, j), (down, across) = ka.indices(ka.Group)[-2:], ka.num_groups()[-2:]
    first = i - i % _BAND
    j, i = divmod((i - first) * across + j, min(_BAND, down - first))
    _multiply_tile(a, b, out, first + i, j, height, width)


@ka.kernel
def multiply_elements(a: ka.Const[Any], b: ka.Const[Any], out: Any, number: Any) -> None:
    index = ka.indices()
    row, column = a[index[:-1]], b[index[:-2]][:, index[-1]]
    total = number(0)
    for p in range(row.size):
        total = number(total + number(row[p]) * number(column[p]))
    out[index] = total


def _tiling(backend: Backend, rows: list[ElementType], matrices: int, m: int, n: int) -> Tiling:
    """For a back end whose items share the work. On CUDA, the largest tile that keeps the card busy."""
    if not backend.name.startswith("cuda"):
        return Tiling(64, 64, 256 if backend.capabilities.gpu else 64)
    total, tilings = element_types.product_sum(*rows), list(_CUDA_TILINGS)
    if total.bits > 32 or total.kind == "c":  # twice the registers
        del tilings[:2]
    elif rows[0].bits == 16 and getattr(backend, "compute_capability", None) != (9, 0):
        del tilings[0]  # `mma` is faster with two groups on a processor
    elif rows[0].bits == 8:
        tilings[0] = Tiling(256, 128, 256)  # `b` is usually transposed on its way to the tensor cores
    for tiling in tilings:
        groups = matrices * covering(m, tiling.rows) * covering(n, tiling.columns)
        if groups >= _CUDA_GROUPS and tiling.rows < 2 * m and tiling.columns < 2 * n:
            break
    return tiling


@lru_cache(maxsize=256)
def _host_tiling(threads: int, matrices: int, m: int, n: int, k: int) -> Tiling:
    """Each tile packs its columns of `b` anew, so tiles are as tall as keeps all threads equally busy."""
    across = covering(n, _HOST_COLUMNS)
    strips = matrices * across
    down = 1 if strips >= 8 * threads else threads // math.gcd(strips, threads)
    down = max(min(down, m // 48, m * min(n, _HOST_COLUMNS) * k // _HOST_WORK), 1)
    return Tiling(6 * covering(m, 6 * down), 64 * covering(n, 64 * across), 1)


def _as_matrices(name: str, a: Layout, b: Layout) -> tuple[Layout, Layout, Shape]:
    """Both with the same batch axes and two more, and the shape of the result."""
    shapes = f"{name} cannot multiply shapes {a.shape} and {b.shape}"
    if not a.shape or not b.shape:
        raise ValueError(f"{shapes}: each needs an axis; use `map` to scale an array")
    rows, columns = a.shape[-2:-1], b.shape[-1:] * (len(b.shape) > 1)
    a = a if rows else Layout((1, *a.shape), (0, *a.strides))
    b = b if columns else Layout((*b.shape, 1), (*b.strides, 0))
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"{shapes}: `a` must have a column for each row of `b`")
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ValueError(f"{shapes}: the axes before their last two do not broadcast") from None
    return _batched(a, batch), _batched(b, batch), batch + rows + columns


def _batched(layout: Layout, batch: Shape) -> Layout:
    outer = Layout(layout.shape[:-2], layout.strides[:-2]).broadcast(batch)
    return Layout(batch + layout.shape[-2:], outer.strides + layout.strides[-2:])


@lru_cache(maxsize=256)
def _merged(a: Layout, b: Layout, out: Layout) -> tuple[Layout, ...]:
    """With the fewest batch axes. Matrices of `a` that lie end to end and share `b` become one."""
    batch = range(len(out.shape) - 2)
    outer = [*batch, len(batch)]
    b_by_rows = Layout(out.shape[:-1], (*b.strides[:-2], 0))
    axes = collapsed(axes_of([a.picked(outer), b_by_rows, out.picked(outer)]), 3)
    if axes[-1].strides[1]:  # a batch axis, since each matrix has one row
        axes.append(axes[-1]._replace(extent=1, strides=(0, 0, 0)))
    left, right, result = layouts_of(axes)
    return (
        Layout(left.shape + a.shape[-1:], left.strides + a.strides[-1:]),
        Layout(right.shape[:-1] + b.shape[-2:], right.strides[:-1] + b.strides[-2:]),
        Layout(result.shape + out.shape[-1:], result.strides + out.strides[-1:]),
    )


def _plan(place: Place, a: Operand, b: Operand, out: Operand, vectors: tuple[bool, bool]) -> Plan:
    """`vectors` says whether `out` lacks the axis of rows, and that of columns."""
    strides = list(out.layout.strides)
    strides += [0] * vectors[1]
    if vectors[0]:
        strides.insert(-1, 0)
    layouts = _merged(a.layout, b.layout, Layout(a.shape[:-1] + b.shape[-1:], tuple(strides)))
    (*batch, m, n), k, backend = layouts[2].shape, a.shape[-1], place.backend
    rows = [element_types.of(operand.dtype) for operand in (a, b, out)]
    if m * n * k <= _TINY:
        launch = partial(multiply_elements, ndrange=layouts[2].shape, backend=backend)
        return Plan(layouts, launch, (element_types.product_sum(*rows).dtype.type,))
    if backend.on_host and backend.traits.matmul and not {row.kind for row in rows} & {"b", "c"}:
        kernel, tiling = multiply_tiles, _host_tiling(_threads(backend), math.prod(batch), m, n, k)
    else:
        kernel, tiling = multiply_fixed_tiles, _tiling(backend, rows, math.prod(batch), m, n)
    ndrange = (*batch, covering(m, tiling.rows), covering(n, tiling.columns) * tiling.items)
    return Plan(
        layouts, partial(kernel, ndrange=ndrange, groupsize=(tiling.items,), backend=backend), tiling[:2]
    )


def _threads(backend: Backend) -> int:
    return getattr(backend, "threads", 1)


def _multiply(place: Place, a: Operand, b: Operand, out: Operand, vectors: tuple[bool, bool]) -> Operand:
    if out.size:
        _plan(place, a, b, out, vectors).run(a.data, b.data, out.data)
    return out


def _result_dtype(a: DType, b: DType) -> DType:
    try:
        return np.result_type(a, b)
    except TypeError:  # NumPy cannot promote bfloat16 with everything
        return np.result_type(element_types.of(a).computed.dtype, element_types.of(b).computed.dtype)


@untraced
def matmul(a: Any, b: Any, out: Any = None, *, backend: Choice = None) -> Any:
    """The matrix product, as from `numpy.matmul`: axes before the last two are batches, and broadcast.

    `out`, if given, takes the result and is returned. A wider one gets the sums before they are narrowed.
    """
    # Planning costs more than a small product, so arrays like earlier ones reuse their launch.
    forms = (form_of(a, backend), form_of(b, backend)) if out is None else (None,)
    if (known := _known.get(forms)) and known.threads == _threads(known.backend):
        result = empty_beside(a, known.backend, known.shape, known.dtype)
        known.plan.run(a, b, result)
        return result
    place = Place("matmul", (a, b) if out is None else (a, b, out), backend)
    left, right = place.arrays(2)
    vectors = len(left.shape) == 1, len(right.shape) == 1
    dtype = _result_dtype(left.dtype, right.dtype)
    if dtype.kind == "f" and left.dtype.kind + right.dtype.kind in ("iu", "ui"):  # no integer holds both
        left = map_into(place, place.empty(left.shape, dtype), None, left)
    rows, columns, shape = _as_matrices(place.name, left.layout, right.layout)
    left, right = left.seen_as(rows), right.seen_as(columns)
    if out is None:
        new = _multiply(place, left, right, place.empty(shape, dtype), vectors)
        if None not in forms and left.data is a and right.data is b and shape and new.size:
            if len(_known) >= _MOST_KNOWN:
                _known.clear()
            plan = _plan(place, left, right, new, vectors)
            _known[forms] = _Known(plan, place.backend, _threads(place.backend), shape, dtype)
        return place.result(new)

    target = checked_out(place, out, shape, dtype, "pass a wider one")
    if target.shape != shape:
        raise ValueError(f"{place.name} gives the shape {shape}, but `out` has the shape {target.shape}")
    is_away = not place.backend.on_host and isinstance(target.data, np.ndarray)
    counts = dtype.kind == "b" != target.dtype.kind  # where NumPy gives 0 or 1
    if not (is_away or counts or overlap(place, target, left) or overlap(place, target, right)):
        _multiply(place, left, right, target, vectors)
        return out
    result = _multiply(place, left, right, place.empty(shape, dtype if counts else target.dtype), vectors)
    if is_away:
        ka.copyto(target.data, result.data)
    else:
        map_into(place, target, None, result)
    return out
