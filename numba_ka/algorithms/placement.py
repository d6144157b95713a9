"""Where a call runs, and how it makes and views arrays there.

Results and scratch belong to the ecosystem of the first device array. That keeps all the work on that
framework's stream or queue, and takes memory from its pool.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np

from numba_ka import element_types
from numba_ka.algorithms.layouts import Layout, Shape
from numba_ka.errors import LaunchError
from numba_ka.interface import registry, torch_tensors, transfer
from numba_ka.interface.arrays import ArrayView, Restrided, host_array
from numba_ka.interface.base import Backend, DeviceBackend

Choice = str | Backend | None
DType = np.dtype[Any]


class Operand(NamedTuple):
    """An array as some layout sees it, or a scalar."""

    data: Any
    layout: Layout
    dtype: DType

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def size(self) -> int:
        return math.prod(self.layout.shape)

    @property
    def is_scalar(self) -> bool:
        return element_types.is_scalar(self.data)

    @property
    def is_packed(self) -> bool:
        return ArrayView(0, *self.layout, self.dtype, False, None, None).layout == "C"

    def seen_as(self, layout: Layout) -> Operand:
        return Operand(self.data, layout, self.dtype)

    def reshaped(self, *shape: int) -> Operand:
        """Only for a packed array."""
        return self.seen_as(Layout.packed(shape, self.dtype.itemsize))

    def view(self, layout: Layout | None = None) -> Any:
        """What to pass to a kernel."""
        return view_as(self.data, layout or self.layout)


def view_as(data: Any, layout: Layout) -> Any:
    return _ecosystem(type(data)).view(data, *layout)


def form_of(x: Any, asked: Choice) -> tuple[type, Hashable] | None:
    """All that a `Place` for this one array depends on, or None where that is not quick to tell."""
    form = _ecosystem(type(x)).form(x, asked)
    return None if form is None else (type(x), form)


def address_of(x: Any) -> int:
    """Of the first element, for an array that has a form."""
    return _ecosystem(type(x)).address(x)


def scalar(value: Any) -> Operand:
    return Operand(value, Layout((), ()), np.result_type(value))


class _Ecosystem(NamedTuple):
    view: Callable[[Any, Shape, Shape], Any]
    empty: Callable[[Any, Shape, DType], Any] | None = None  # beside a given array
    only_on_devices: bool = False
    form: Callable[[Any, Choice], Hashable] = lambda array, asked: None
    address: Callable[[Any], int] = attrgetter("ctypes.data")


def _numpy_view(array: Any, shape: Shape, strides: Shape) -> Any:
    if array.flags.forc:
        return np.ndarray(shape, array.dtype, array, 0, strides)
    return np.lib.stride_tricks.as_strided(array, shape, strides)


def _numpy_form(array: Any, asked: Choice) -> Hashable:
    backend = registry.backend(asked)
    is_plain = type(array) is np.ndarray and backend.on_host
    return (array.shape, array.strides, array.dtype, backend) if is_plain else None


def _cupy_form(array: Any, asked: Choice) -> Hashable:
    return None if asked is not None else (array.shape, array.strides, array.dtype, array.data.device_id)


def _torch_form(tensor: Any, asked: Choice) -> Hashable:
    if asked is not None or not tensor.is_cuda:
        return None
    return torch_tensors.describe(tensor)[1:], tensor.get_device()


def _cupy_view(array: Any, shape: Shape, strides: Shape) -> Any:
    return sys.modules["cupy"].ndarray(shape, array.dtype, array.data, strides)


def _cupy_empty(model: Any, shape: Shape, dtype: DType) -> Any:
    with model.device:
        return sys.modules["cupy"].ndarray(shape, dtype)


def _torch_view(tensor: Any, shape: Shape, strides: Shape) -> Any:
    size = tensor.element_size()
    return tensor.detach().as_strided(shape, [stride // size for stride in strides])


def _torch_empty(model: Any, shape: Shape, dtype: DType) -> Any:
    torch = sys.modules["torch"]
    return torch.empty(shape, dtype=getattr(torch, dtype.name), device=model.device)


def _opencl_empty(model: Any, shape: Shape, dtype: DType) -> Any:
    make = sys.modules["pyopencl.array"].Array
    return make(model.queue or model.context, shape, dtype, allocator=model.allocator)


_ECOSYSTEMS = {
    ("numpy", "ndarray"): _Ecosystem(_numpy_view, form=_numpy_form),
    ("cupy", "ndarray"): _Ecosystem(_cupy_view, _cupy_empty, True, _cupy_form, attrgetter("data.ptr")),
    ("torch", "Tensor"): _Ecosystem(_torch_view, _torch_empty, False, _torch_form, methodcaller("data_ptr")),
    ("pyopencl.array", "Array"): _Ecosystem(Restrided, _opencl_empty, only_on_devices=True),
}


def _find_ecosystem(cls: type) -> _Ecosystem:
    if issubclass(cls, int | float | complex | np.generic):
        return _Ecosystem(lambda value, shape, strides: value)
    for (module, name), ecosystem in _ECOSYSTEMS.items():
        if issubclass(cls, getattr(sys.modules.get(module), name, ())):
            return ecosystem
    return _Ecosystem(Restrided)


_ecosystem: Callable[[type], _Ecosystem] = cache(_find_ecosystem)


def empty_beside(model: Any, backend: Backend, shape: Shape, dtype: DType) -> Any:
    beside = _ecosystem(type(model)).empty
    return beside(model, shape, dtype) if beside else backend.empty(shape, dtype)


class Place:
    """The back end of one call, and its arguments as `operands`."""

    def __init__(self, name: str, arguments: Sequence[Any], asked: Choice) -> None:
        self.name = f"ka.algorithms.{name}()"
        given = list(map(self._array_or_scalar, arguments))
        on_devices = [(array, home) for array, home in given if home is not None]
        self.model: Any = on_devices[0][0] if on_devices else None
        homes = [home for _, home in on_devices]
        if asked is not None or not homes:
            homes.append(registry.backend(asked))
        self.backend = homes[0]
        for other in homes[1:]:
            if other is not self.backend:
                raise LaunchError(
                    f"{self.name} got an array on {self.backend.name!r}, but also an array or a backend= of "
                    f"{other.name!r}; move it with ka.backend({other.name!r}).asarray(x)"
                )
        self.gpu = self.backend.capabilities.gpu
        self.given = [self.describe(*pair) for pair in given]

    def _array_or_scalar(self, argument: Any) -> tuple[Any, Backend | None]:
        if type(argument) is np.ndarray or element_types.is_scalar(argument):
            return argument, None
        if isinstance(argument, np.ndarray) and hasattr(argument, "filled"):
            raise TypeError(
                f"{self.name} cannot see a masked array's mask; pass .filled(...) or .compressed()"
            )
        array = None if _ecosystem(type(argument)).only_on_devices else host_array(argument)
        if array is None and (home := registry.locate(argument)) is not None:
            return argument, home
        return np.asarray(argument if array is None else array), None

    def describe(self, array: Any, home: Any = None) -> Operand:
        described = array if home is None else home.view(array, None)
        if element_types.is_scalar(array):
            operand = scalar(array)
        else:
            operand = Operand(array, Layout(described.shape, described.strides), described.dtype)
        dtype = operand.dtype
        if not dtype.names and element_types.find(dtype) is None:
            raise TypeError(
                f"{self.name} takes bools, integers, floats and complex numbers of up to 64 bits a part, in "
                f"native byte order, not {dtype}; convert the array with .astype(...) or .view(...)"
            )
        return operand

    def operands(self) -> list[Operand]:
        """The arguments, where the back end can reach them. Scalars stay scalars."""
        return [self.reachable(operand) for operand in self.given]

    def arrays(self, count: int | None = None) -> list[Operand]:
        """The arguments, or the first few, as arrays of numbers that the back end can reach."""
        return list(map(self._as_array, self.given[:count]))

    def _as_array(self, operand: Operand) -> Operand:
        if operand.dtype.names:
            raise TypeError(f"{self.name} takes numbers, not records; pass one field, as in x['name']")
        return self.reachable(
            operand._replace(data=np.asarray(operand.data)) if operand.is_scalar else operand
        )

    def reachable(self, operand: Operand) -> Operand:
        if self.backend.on_host or not isinstance(operand.data, np.ndarray):
            return operand
        return self.uploaded(operand.data)

    def uploaded(self, values: np.ndarray[Any, Any]) -> Operand:
        copy = self.empty(values.shape, values.dtype)
        transfer.copyto(copy.data, values)
        return copy

    def empty(self, shape: Shape, dtype: Any) -> Operand:
        dtype = np.dtype(dtype)
        array = empty_beside(self.model, self.backend, shape, dtype)
        return Operand(array, Layout.packed(shape, dtype.itemsize), dtype)

    def locate(self, operand: Operand) -> ArrayView:
        """Where an array's elements are."""
        if isinstance(operand.data, np.ndarray) or not isinstance(self.backend, DeviceBackend):
            whole = ArrayView.of_numpy(operand.data)
        else:
            whole = self.backend.view(operand.data, None)
        return whole._replace(shape=operand.shape, strides=operand.layout.strides)

    def result(self, operand: Operand) -> Any:
        """The whole array behind `operand`, as the caller gets it."""
        if self.model is not None:
            return operand.data
        array = operand.data if self.backend.on_host else transfer.to_numpy(operand.data)
        return array if array.ndim else array[()]
