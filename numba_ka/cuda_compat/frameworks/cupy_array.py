"""The stand-in for `cupy.ndarray`, and NumPy's functions made to take and give it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from numba_ka.cuda_compat import devices
from numba_ka.cuda_compat.arrays import DESCRIPTION, Host, HostMemory, new_memory, over, tracks_writes
from numba_ka.cuda_compat.frameworks import streams
from numba_ka.cuda_compat.frameworks.refusal import not_served
from numba_ka.interface import torch_tensors, unwritten
from numba_ka.interface.arrays import host_array

_VIEWS = ("reshape", "ravel", "transpose", "swapaxes", "squeeze", "view")


class Device(streams.Scope):
    id = 0
    compute_capability = "".join(map(str, devices.Device.compute_capability))

    def __init__(self, device: Any = None) -> None:
        devices.select_device(operator.index(device or 0))

    @property
    def mem_info(self) -> devices.MemoryInfo:
        return devices.CONTEXT.get_memory_info()

    def __index__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device)

    def __hash__(self) -> int:
        return self.id


class _Pointer:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else not_served(f"cupy.ndarray.data.{name}")


class ndarray(NDArrayOperatorsMixin, HostMemory):
    """As CuPy's, it is no NumPy array, and reaches the host only through `get`."""

    __module__ = "cupy"
    __array_priority__ = 100

    def __init__(
        self, shape: Any, dtype: Any = float, memptr: None = None, strides: Any = None, order: Any = "C"
    ) -> None:
        if memptr is not None:
            raise not_served("cupy.ndarray(memptr=...)")
        self.memory = new_memory(shape, dtype, strides, order, is_tracked=tracks_writes())

    def __getattr__(self, name: str) -> Any:
        if name in (*DESCRIPTION, "itemsize"):
            return getattr(self.memory, name)
        if name == "__cuda_array_interface__":
            return over(self.memory).__cuda_array_interface__
        if name.startswith("_") or name == "ctypes" or not hasattr(np.ndarray, name):
            raise AttributeError(f"the cupy.ndarray that numba-ka serves has no attribute {name!r}")
        if callable(member := getattr(np.ndarray, name)):
            return functools.partial(_Call(member, may_write=name not in _VIEWS), self)
        return _Call(getattr, may_write=name == "flat")(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("shape", "real", "imag"):
            _Call(setattr)(self, name, value)
        elif name == "memory":
            object.__setattr__(self, name, value)
        else:
            raise AttributeError(f"attribute {name!r} of a cupy.ndarray is not writable")

    @property
    def data(self) -> Any:
        return _Pointer()

    @property
    def device(self) -> Device:
        return Device()

    def get(self, stream: Any = None, order: Any = "C", out: Any = None, blocking: bool = True) -> Host:
        return self.memory.copy(order) if out is None else over(self.memory).copy_to_host(out)

    def set(self, arr: Host, stream: Any = None) -> None:
        over(self.memory).copy_to_device(arr)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise TypeError("a cupy.ndarray does not turn into a NumPy array by itself: use .get()")

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **keywords: Any) -> Any:
        if any(map(_overrides_ufuncs, args)):
            return NotImplemented
        return getattr(Ufunc(ufunc), method)(*args, **keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if not all(issubclass(kind, ndarray | np.ndarray) for kind in types):
            return NotImplemented
        return _Call(function)(*args, **keywords)

    def __dlpack__(self, **options: Any) -> Any:
        return over(self.memory).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.memory.__dlpack_device__()

    def __getitem__(self, key: Any) -> Any:
        return _Call(_part, may_write=False)(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _Call(_assign, may_write=False)(self, key, value)

    def __len__(self) -> int:
        return len(self.memory)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _over, (self.memory.copy(order="K"),)


def _forward(name: str) -> None:
    setattr(ndarray, name, lambda self, *args: getattr(self.memory, name)(*args))


for _name in ("bool", "int", "float", "complex", "index", "repr", "str", "format"):
    _forward(f"__{_name}__")


def _over(memory: Host) -> ndarray:
    array = object.__new__(ndarray)
    array.memory = memory
    return array


def _overrides_ufuncs(value: Any) -> bool:
    """As a labelled or a chunked array does, which then works on the arrays that it holds."""
    return hasattr(type(value), "__array_ufunc__") and not isinstance(value, ndarray | np.ndarray)


def _part(memory: Host, key: Any) -> Any:
    """An element is a view too."""
    entries = key if isinstance(key, tuple) else (key,)
    return memory[key if any(entry is ... for entry in entries) else (*entries, ...)]


def _assign(memory: Host, key: Any, value: Any) -> None:
    memory[key] = value
    if (flags := unwritten.flags(memory)) is not None:
        for byte in range(memory.itemsize):
            flags[..., byte][key] = 0


class _Call:
    """A function of NumPy's arrays, as one of CuPy's."""

    def __init__(self, function: Callable[..., Any], may_write: bool = True) -> None:
        self._function, self._may_write = function, may_write

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        lent: list[tuple[Host, Any]] = []
        named = {name: self._lend(value, lent) for name, value in keywords.items()}
        return _returned(self._function(*self._lend(args, lent), **named), lent)

    def _lend(self, value: Any, lent: list[tuple[Host, Any]]) -> Any:
        if type(value) in (list, tuple):
            return type(value)(self._lend(item, lent) for item in value)
        if isinstance(value, HostMemory):
            memory = value.memory
        elif not (torch_tensors.is_tensor(value) and value.is_cuda) or (memory := host_array(value)) is None:  # type: ignore[assignment]
            return value
        if self._may_write:
            unwritten.forget(memory)
        lent.append((memory, value))
        return memory


def _returned(result: Any, lent: list[tuple[Host, Any]]) -> Any:
    """A result is a view of a device array, or else a copy: it may not share the memory of a host array."""
    if isinstance(result, list | tuple):
        items = [_returned(item, lent) for item in result]
        return type(result)(*items) if hasattr(result, "_fields") else type(result)(items)
    if isinstance(result, np.random.Generator | np.random.RandomState):
        return Random(result)
    if not isinstance(result, np.ndarray | np.number | np.bool_):
        return result
    for memory, owner in lent:
        if result is memory and isinstance(owner, ndarray):
            return owner
    is_view = isinstance(result, np.ndarray) and any(
        np.may_share_memory(result, memory) for memory, _ in lent
    )
    return _over(result if is_view else np.array(result, order="K"))  # type: ignore[arg-type]


def function(numpy_function: Callable[..., Any]) -> Callable[..., Any]:
    if isinstance(numpy_function, np.ufunc):
        return Ufunc(numpy_function)
    return functools.wraps(numpy_function, updated=())(lambda *a, **k: _Call(numpy_function)(*a, **k))


class Ufunc:
    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        out = keywords.get("out")
        for operand in (*args, *(out if isinstance(out, tuple) else [out])):
            if isinstance(operand, np.ndarray) and operand.ndim:
                raise TypeError(
                    f"cupy.{self._ufunc.__name__} takes no numpy.ndarray; copy it with cupy.asarray(...)"
                )
        return _Call(self._ufunc)(*args, **keywords)

    def __getattr__(self, name: str) -> Any:
        member = getattr(object.__getattribute__(self, "_ufunc"), name)
        return function(member) if callable(member) else member


class Random:
    """A generator of NumPy's, whose methods all take a `dtype`, as CuPy's do."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> Any:
        method = getattr(object.__getattribute__(self, "_generator"), name)
        if name in ("randint", "integers"):
            return function(lambda *args, **keywords: np.asarray(method(*args, **keywords)))

        def draw(*args: Any, dtype: Any = None, **keywords: Any) -> Any:
            values = method(*args, **keywords)
            return None if values is None else np.asarray(values, dtype)

        return function(draw)
