"""Sorts a launch's arguments into arrays, scalars and constants, and refuses all else."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from numba_ka import element_types, limits
from numba_ka.dependencies.descriptions import Fingerprint
from numba_ka.errors import CompileError, LaunchError
from numba_ka.interface import fit, managed_memory, torch_tensors
from numba_ka.interface.arrays import ArrayView, ExportedCopy, Restrided, host_array
from numba_ka.interface.base import Backend, DeviceBackend
from numba_ka.interface.launch import Path
from numba_ka.interface.registry import locate
from numba_ka.interface.signature import Signature
from numba_ka.specialization import ArgumentSpec, ScalarSpec, StaticSpec, TupleSpec

_REMEDIES = {
    list: "make it an array with np.asarray(...), or a tuple",
    dict: "pass its values as separate arguments, or as a named tuple",
    str: "annotate the parameter with ka.Static",
    range: "pass its start and stop as numbers",
    np.void: "pass an array of one record",
}


class Arguments:
    """The leaves of the arguments, by path."""

    def __init__(self, signature: Signature, args: tuple[Any, ...]) -> None:
        self.args = args
        self.scalars: dict[Path, Any] = {}
        self.homes: dict[Path, Backend] = {}  # of the device arrays
        self.foreign: dict[Path, Any] = {}  # the user's own objects, for all but plain NumPy arrays
        self._signature = signature
        self._arrays: dict[Path, Any] = {}
        self._specs: dict[Path, ArgumentSpec] = {}
        for position, value in enumerate(args):
            if isinstance(value, tuple) and (excess := limits.tuple_excess(value)):
                raise CompileError(f"in argument {self.name((position,))}, {excess}")
            self._sort(value, (position,))

    def name(self, path: Path) -> str:
        """As the kernel would write it."""
        return repr(self._signature.names[path[0]] + "".join(f"[{step}]" for step in path[1:]))

    def _refuse(self, path: Path, problem: str) -> LaunchError:
        return LaunchError(f"argument {self.name(path)} {problem}")

    def _is_const(self, path: Path) -> bool:
        return self._signature.markers[path[0]] == "Const"

    def _sort(self, value: Any, path: Path) -> None:
        if self._signature.markers[path[0]] == "Static":
            self._add_constant(value, path)
        elif type(value) is np.ndarray:
            self._arrays[path] = value
        elif element_types.is_scalar(value):
            self._add_scalar(value, path)
        elif isinstance(value, tuple):
            for position, item in enumerate(value):
                self._sort(item, (*path, position))
        elif is_always_constant(value):
            self._add_constant(value, path)
        else:
            self._add_foreign_array(value, path)

    def _add_constant(self, value: Any, path: Path) -> None:
        if not _can_be_constant(value):
            raise self._refuse(
                path,
                f"is ka.Static, so it must be a number, string, dtype, function or a tuple of these, "
                f"but it is a {type(value).__name__}",
            )
        self._specs[path] = StaticSpec(value, Fingerprint(value))

    def _add_scalar(self, value: Any, path: Path) -> None:
        dtype = None
        if isinstance(value, np.generic):
            dtype = value.dtype
            if problem := _dtype_problem(dtype):
                raise self._refuse(path, problem)
            value = value.item()
        if isinstance(value, bool):
            spec = ScalarSpec(np.dtype(np.bool_))
        elif isinstance(value, int):
            if not -(2**63) <= value < 2**64:
                raise self._refuse(path, "does not fit in 64 bits; pass it as a float")
            spec = fit.integer_spec(value, dtype)
        elif dtype is None:
            spec = ScalarSpec(np.dtype(np.float64 if isinstance(value, float) else np.complex128), weak=True)
        else:
            spec = ScalarSpec(dtype)
        self.scalars[path], self._specs[path] = value, spec

    def _add_foreign_array(self, value: Any, path: Path) -> None:
        if isinstance(value, np.ndarray) and hasattr(value, "filled"):
            raise self._refuse(
                path, "is a masked array, whose mask a kernel cannot see; pass .data and .mask"
            )
        try:
            array = host_array(value)
            home = locate(value.base if isinstance(value, Restrided) else value) if array is None else None
        except LaunchError as error:
            raise self._refuse(path, f"cannot be used: {error.message}") from error
        if home is not None:
            self.homes[path] = home
        elif array is None:
            remedies = (remedy for kind, remedy in _REMEDIES.items() if isinstance(value, kind))
            remedy = next(remedies, "kernels take arrays, numbers, tuples, None and functions")
            raise self._refuse(path, f"is a {type(value).__name__}, which a kernel cannot take; {remedy}")
        self.foreign[path] = value
        self._arrays[path] = value if array is None else array

    def on_host(self) -> list[np.ndarray[Any, Any]]:
        return [array for path, array in self._arrays.items() if path not in self.homes]

    def is_copy(self, path: Path) -> bool:
        return isinstance(self._arrays[path], ExportedCopy)

    def tensors_among(self, paths: Iterable[Path]) -> tuple[Any, ...]:
        return tuple(
            [self.foreign[path] for path in paths if torch_tensors.is_tensor(self.foreign.get(path))]
        )

    def may_be_managed(self) -> bool:
        """Whether another launch with arguments of these types might have to wait for a GPU."""
        return any(map(managed_memory.has_managed_type, self.foreign.values()))

    def views(self, stream: Any) -> dict[Path, ArrayView]:
        views = {}
        for path, array in self._arrays.items():
            try:
                view = _view(array, self.homes.get(path), stream)
            except LaunchError as error:
                raise self._refuse(path, f"cannot be used: {error.message}") from error
            if problem := _dtype_problem(view.dtype):
                raise self._refuse(path, problem)
            views[path] = view
        return views

    def specs(self, views: dict[Path, ArrayView], wide_alignment: int) -> tuple[ArgumentSpec, ...]:
        for path, view in views.items():
            self._specs[path] = fit.array_spec(view, self._is_const(path), wide_alignment)
        return self._item_specs(self.args, ())

    def _item_specs(self, values: tuple[Any, ...], path: Path) -> tuple[ArgumentSpec, ...]:
        specs = []
        for position, value in enumerate(values):
            spec = self._specs.get((*path, position))
            if spec is None:
                cls = type(value) if hasattr(value, "_fields") else tuple
                key = None if cls is tuple else Fingerprint(cls)
                spec = TupleSpec(self._item_specs(value, (*path, position)), cls, key)
            specs.append(spec)
        return tuple(specs)


def _view(array: Any, home: Backend | None, stream: Any) -> ArrayView:
    if not isinstance(home, DeviceBackend):
        return ArrayView.of_numpy(array)
    if isinstance(array, Restrided):
        return home.view(array.base, stream)._replace(shape=array.shape, strides=array.strides)
    return home.view(array, stream)


def is_always_constant(value: object) -> bool:
    return value is None or callable(value) or isinstance(value, np.dtype | Enum)


def _can_be_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_can_be_constant, value))
    return is_always_constant(value) or element_types.is_scalar(value) or isinstance(value, str | ModuleType)


@lru_cache(maxsize=256)
def _dtype_problem(dtype: np.dtype[Any]) -> str | None:
    if dtype.hasobject:
        return "holds Python objects; convert it to numbers with .astype(...)"
    if dtype.names:
        return next(filter(None, (_dtype_problem(dtype[name].base) for name in dtype.names)), None)
    if not dtype.isnative:
        return f"is byte-swapped ({dtype.str}); convert it with .astype(x.dtype.newbyteorder('='))"
    if element_types.find(dtype) is None:
        remedy = "view it as int64" if dtype.kind in "mM" else "convert it with .astype(...)"
        return f"has dtype {dtype}, but kernels take bool, integers, floats, complex and records; {remedy}"
    return None
