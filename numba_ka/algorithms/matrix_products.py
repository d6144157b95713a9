"""`matmul`: NumPy's rules for its shapes, dtypes and `out`."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

import numba_ka as ka
from numba_ka import element_types
from numba_ka.algorithms.elementwise import checked_out, map_into, note_write, overlap
from numba_ka.algorithms.layouts import Layout, Shape
from numba_ka.algorithms.placement import Choice, DType, Operand, Place, address_of, empty_beside, form_of
from numba_ka.algorithms.product_plans import Plan, make_plan
from numba_ka.interface.base import Backend
from numba_ka.interface.torch_compile import untraced

_MOST_KNOWN = 256


class _Known(NamedTuple):
    """An earlier call. Its checks hold for all arrays of the same forms, but for where those lie."""

    plan: Plan
    place_name: str
    backend: Backend
    threads: int
    shape: Shape
    dtype: DType
    clashes: list[range]  # the distances from `a`, and from `b`, at which `out` may overlap it

    def run(self, a: Any, b: Any, out: Any) -> Any:
        """Gives None if the call needs more than this plan."""
        if self.threads != _threads(self.backend):
            return None
        if out is None:
            out = empty_beside(a, self.backend, self.shape, self.dtype)
        else:
            start, is_readonly = address_of(out), type(out) is np.ndarray and not out.flags.writeable
            if (
                is_readonly
                or start - address_of(a) in self.clashes[0]
                or start - address_of(b) in self.clashes[1]
            ):
                return None
            note_write(self.place_name, out)
        self.plan.run(a, b, out)
        return out


_known: dict[Hashable, _Known] = {}  # by the forms of the arguments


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


def _threads(backend: Backend) -> int:
    return getattr(backend, "threads", 1)


def _plan(place: Place, a: Operand, b: Operand, out: Operand) -> Plan:
    """Where an input was a vector, `out` lacks the axis of rows or that of columns."""
    strides = list(out.layout.strides)
    if len(place.given[1].shape) == 1:
        strides.append(0)
    if len(place.given[0].shape) == 1:
        strides.insert(-1, 0)
    layouts = a.layout, b.layout, Layout(a.shape[:-1] + b.shape[-1:], tuple(strides))
    return make_plan(place.backend, _threads(place.backend), layouts, (a.dtype, b.dtype, out.dtype))


def _multiply(place: Place, a: Operand, b: Operand, out: Operand) -> Operand:
    if out.size:
        _plan(place, a, b, out).run(a.data, b.data, out.data)
    return out


def _clash(place: Place, out: Operand, operand: Operand) -> range:
    target, source = place.locate(out), place.locate(operand)
    (low, high), (first, end) = ([edge - view.address for edge in view.span] for view in (target, source))
    return range(first - high + 1, end - low)


def _remember(forms: Hashable, place: Place, a: Operand, b: Operand, out: Operand) -> None:
    if len(_known) >= _MOST_KNOWN:
        _known.clear()
    plan, clashes = _plan(place, a, b, out), [_clash(place, out, operand) for operand in (a, b)]
    threads = _threads(place.backend)
    _known[forms] = _Known(plan, place.name, place.backend, threads, out.shape, out.dtype, clashes)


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
    arguments = (a, b) if out is None else (a, b, out)
    forms = tuple([form_of(argument, backend) for argument in arguments])
    if (known := _known.get(forms)) and (result := known.run(a, b, out)) is not None:
        return result
    place = Place("matmul", arguments, backend)
    left, right = place.arrays(2)
    dtype = _result_dtype(left.dtype, right.dtype)
    if dtype.kind == "f" and left.dtype.kind + right.dtype.kind in ("iu", "ui"):  # no integer holds both
        left = map_into(place, place.empty(left.shape, dtype), None, left)
    rows, columns, shape = _as_matrices(place.name, left.layout, right.layout)
    left, right = left.seen_as(rows), right.seen_as(columns)
    repeats = None not in forms and left.data is a and right.data is b and 0 not in shape
    if out is None:
        new = _multiply(place, left, right, place.empty(shape, dtype))
        if repeats and shape:
            _remember(forms, place, left, right, new)
        return place.result(new)

    target = checked_out(place, out, shape, dtype, "pass a wider one")
    if target.shape != shape:
        raise ValueError(f"{place.name} gives the shape {shape}, but `out` has the shape {target.shape}")
    is_away = not place.backend.on_host and isinstance(target.data, np.ndarray)
    counts = dtype.kind == "b" != target.dtype.kind  # where NumPy gives 0 or 1
    if not (is_away or counts or overlap(place, target, left) or overlap(place, target, right)):
        _multiply(place, left, right, target)
        if repeats:
            _remember(forms, place, left, right, target)
        return out
    result = _multiply(place, left, right, place.empty(shape, dtype if counts else target.dtype))
    if is_away:
        ka.copyto(target.data, result.data)
    else:
        map_into(place, target, None, result)
    return out
