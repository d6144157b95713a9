"""The launches of `matmul`: a group for each tile of each matrix of the result."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numba_ka as ka
from numba_ka import element_types
from numba_ka.algorithms.layouts import Layout, Shape, axes_of, collapsed, covering, layouts_of
from numba_ka.algorithms.placement import DType, empty_beside, view_as
from numba_ka.element_types import ElementType
from numba_ka.interface.base import Backend

_TINY = 256  # multiply-adds, of a product that is not worth a group
_HOST_COLUMNS = 512  # the most that the CPU's code packs of `b` at a time
_HOST_WORK = 2**20  # multiply-adds, of the least tile that is worth a thread
_CUDA_GROUPS = 100  # about one for each processor of a large card
_BAND = 8  # rows of tiles
_FEWEST_PARTS, _MOST_PARTS = 8, 128  # of an inner axis that is split


class Tiling(NamedTuple):
    rows: int
    columns: int
    items: int  # of a group


_HOST_PART = Tiling(192, _HOST_COLUMNS, 1)
_CUDA_TILINGS = [
    Tiling(128, 256, 256),
    Tiling(128, 128, 128),
    Tiling(64, 128, 128),
    Tiling(64, 64, 128),
    Tiling(32, 32, 64),
]


class Plan(NamedTuple):
    """For any three arrays of the forms that it was made for."""

    layouts: tuple[Layout, ...]
    launch: Callable[..., None]
    scratch: tuple[Backend, Shape, DType] | None = None  # the launch's last argument

    def run(self, *arrays: Any) -> None:
        scratch = [empty_beside(arrays[0], *self.scratch)] if self.scratch else []
        self.launch(*map(view_as, arrays, self.layouts), *scratch)


def _multiply_tile(a: Any, b: Any, out: Any, i: int, j: int, height: int, width: int) -> None:
    top, left = i * height, j * width
    target = out[top : top + height, left : left + width]
    ka.group.matmul(a[top : top + height], b[:, left : left + width], target)


@ka.kernel
def multiply_tiles(height: int, width: int, a: ka.Const[Any], b: ka.Const[Any], out: Any) -> None:
    batch, (i, j) = ka.indices(ka.Group)[:-2], ka.indices(ka.Group)[-2:]
    _multiply_tile(a[batch], b[batch], out[batch], i, j, height, width)


@ka.kernel
def multiply_fixed_tiles(
    height: ka.Static[int], width: ka.Static[int], a: ka.Const[Any], b: ka.Const[Any], out: Any
) -> None:
    """Groups go down the columns of a band of tiles, so that those that run together share their inputs."""
    (i, j), (down, across) = ka.indices(ka.Group)[-2:], ka.num_groups()[-2:]
    batch, first = ka.indices(ka.Group)[:-2], i - i % _BAND
    j, i = divmod((i - first) * across + j, min(_BAND, down - first))
    _multiply_tile(a[batch], b[batch], out[batch], first + i, j, height, width)


@ka.kernel
def multiply_parts(
    height: ka.Static[int], width: ka.Static[int], depth: int, a: ka.Const[Any], b: ka.Const[Any], parts: Any
) -> None:
    """The first axis of `parts` counts stretches of the inner axis."""
    group = ka.indices(ka.Group)
    batch, (i, j), front = group[1:-2], group[-2:], group[0] * depth
    left, right = a[batch][:, front : front + depth], b[batch][front : front + depth]
    _multiply_tile(left, right, parts[group[:-2]], i, j, height, width)


@ka.kernel
def add_parts(number: Any, parts: ka.Const[Any], out: Any) -> None:
    total = number(0)
    for part in range(len(parts)):
        total = number(total + parts[part][ka.indices()])
    out[ka.indices()] = total


@ka.kernel
def multiply_elements(number: Any, a: ka.Const[Any], b: ka.Const[Any], out: Any) -> None:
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


def _host_tiling(threads: int, matrices: int, m: int, n: int, k: int) -> Tiling:
    """Each tile packs its columns of `b` anew, so tiles are as tall as keeps all threads equally busy."""
    across = covering(n, _HOST_COLUMNS)
    strips = matrices * across
    down = 1 if strips >= 8 * threads else threads // math.gcd(strips, threads)
    down = max(min(down, m // 48, m * min(n, _HOST_COLUMNS) * k // _HOST_WORK), 1)
    return Tiling(6 * covering(m, 6 * down), 64 * covering(n, 64 * across), 1)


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


def _split(backend: Backend, matrices: int, m: int, n: int, k: int) -> int | None:
    """The length of a part, where few tiles would leave cores idle. No count of threads changes the sums."""
    least = 512 if backend.capabilities.gpu else 2048
    count = min(2 * _MOST_PARTS // (matrices * covering(m, 64) * covering(n, 64)), k // least, _MOST_PARTS)
    return 64 * covering(k, 64 * count) if count >= _FEWEST_PARTS else None


def _launcher(kernel: Any, backend: Backend, tiling: Tiling, shape: Shape, *more: int) -> Callable[..., None]:
    *batch, m, n = shape
    ndrange = (*batch, covering(m, tiling.rows), covering(n, tiling.columns) * tiling.items)
    return partial(kernel, *tiling[:2], *more, ndrange=ndrange, groupsize=(tiling.items,), backend=backend)


@lru_cache(maxsize=256)
def make_plan(backend: Backend, threads: int, layouts: tuple[Layout, ...], dtypes: tuple[DType, ...]) -> Plan:
    """For `a`, `b` and `out`, which have the same batch axes and two more. `out` is not empty."""
    layouts, rows = _merged(*layouts), list(map(element_types.of, dtypes))
    shape, k, total = layouts[2].shape, layouts[0].shape[-1], element_types.product_sum(*rows).dtype
    matrices, (m, n) = math.prod(shape[:-2]), shape[-2:]
    if m * n * k <= _TINY:
        return Plan(layouts, partial(multiply_elements, total.type, ndrange=shape, backend=backend))
    is_packed = backend.on_host and backend.traits.matmul and not {row.kind for row in rows} & {"b", "c"}
    if depth := _split(backend, matrices, m, n, k):
        count = covering(k, depth)
        tiling = _HOST_PART if is_packed else _tiling(backend, rows, count * matrices, m, n)
        multiply = _launcher(multiply_parts, backend, tiling, (count, *shape), depth)

        def in_parts(a: Any, b: Any, out: Any, parts: Any) -> None:
            multiply(a, b, parts)
            add_parts(total.type, parts, out, ndrange=shape, backend=backend)

        return Plan(layouts, in_parts, (backend, (count, *shape), total))
    if is_packed:
        kernel, tiling = multiply_tiles, _host_tiling(threads, matrices, m, n, k)
    else:
        kernel, tiling = multiply_fixed_tiles, _tiling(backend, rows, matrices, m, n)
    return Plan(layouts, _launcher(kernel, backend, tiling, shape))
