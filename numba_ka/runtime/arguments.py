"""Sorts a launch's arguments into arrays, scalars and constants, and refuses all else."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from numba_ka import element_types, limits
from numba_ka.dependencies.descriptions import Fingerprint
from numba_ka.errors import CompileError, LaunchError
from numba_ka.interface import fit, managed_memory, torch_tensors
from numba_ka.interface.arrays import ArrayView, ExportedCopy, Restrided
from numba_ka.interface.base import Backend, DeviceBackend
from numba_ka.interface.launch import Path
from numba_ka.interface.signature import Signature
from numba_ka.language.markers import markers
from numba_ka.runtime import argument_values as values
from numba_ka.specialization import ArgumentSpec, StaticSpec, TupleSpec
from numba_ka.structures import StandIn


class Arguments:
    """The leaves of the arguments, by path."""

    def __init__(self, signature: Signature, given: tuple[Any, ...]) -> None:
        self.given = given
        self.args = tuple(
            [
                value if type(value) is np.ndarray else values.with_stand_ins(value, name == "self")
                for name, value in zip(signature.names, given, strict=True)
            ]
        )
        self.scalars: dict[Path, Any] = {}
        self.homes: dict[Path, Backend] = {}  # of the device arrays
        self.foreign: dict[Path, Any] = {}  # the user's own objects, for all but plain NumPy arrays
        self._signature = signature
        self._arrays: dict[Path, Any] = {}
        self._const: set[Path] = set()
        self._specs: dict[Path, ArgumentSpec] = {}
        for position, value in enumerate(self.args):
            if isinstance(value, tuple) and (excess := limits.tuple_excess(value)):
                raise CompileError(f"in argument {self.name((position,))}, {excess}")
            self._sort(value, (position,), signature.markers[position])

    def name(self, path: Path) -> str:
        """As the kernel would write it."""
        name, value = self._signature.names[path[0]], self.args[path[0]]
        for step in path[1:]:
            name += f".{value._fields[step]}" if isinstance(value, StandIn) else f"[{step}]"
            value = value[step]
        return repr(name)

    def _refuse(self, path: Path, problem: object) -> LaunchError:
        return LaunchError(f"argument {self.name(path)} {problem}")

    def _sort(self, value: Any, path: Path, marker: str | None, is_field: bool = False) -> None:
        if isinstance(value, tuple) and marker != "Static":
            is_field |= isinstance(value, StandIn)
            for position, (item, own) in enumerate(zip(value, _item_markers(value), strict=True)):
                self._sort(item, (*path, position), own or marker, is_field)
            return
        try:
            self._add(value, path, marker, is_field)
        except values.Unfit as unfit:
            raise self._refuse(path, unfit) from unfit.__cause__

    def _add(self, value: Any, path: Path, marker: str | None, is_field: bool) -> None:
        if marker == "Const":
            self._const.add(path)
        if marker == "Static":
            self._specs[path] = _constant(value)
        elif type(value) is np.ndarray:
            self._arrays[path] = value
        elif element_types.is_scalar(value):
            self.scalars[path], self._specs[path] = values.scalar(value)
        elif values.is_always_constant(value) or (is_field and isinstance(value, str | ModuleType)):
            self._specs[path] = _constant(value)
        else:
            self._arrays[path], home = values.foreign_array(value)
            self.foreign[path] = value
            if home is not None:
                self.homes[path] = home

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
            if problem := element_types.dtype_problem(view.dtype):
                raise self._refuse(path, problem)
            views[path] = view
        return views

    def specs(self, views: dict[Path, ArrayView], wide_alignment: int) -> tuple[ArgumentSpec, ...]:
        for path, view in views.items():
            spec = fit.array_spec(view, path in self._const, wide_alignment)
            is_record = isinstance(self.foreign.get(path), np.void)
            self._specs[path] = replace(spec, is_record=True) if is_record else spec
        return self._item_specs(self.args, ())

    def _item_specs(self, items: tuple[Any, ...], path: Path) -> tuple[ArgumentSpec, ...]:
        specs = []
        for position, value in enumerate(items):
            spec = self._specs.get((*path, position))
            if spec is None:
                cls = type(value) if hasattr(value, "_fields") else tuple
                key = None if cls is tuple else Fingerprint(cls)
                spec = TupleSpec(self._item_specs(value, (*path, position)), cls, key)
            specs.append(spec)
        return tuple(specs)


def _constant(value: Any) -> StaticSpec:
    if not values.can_be_constant(value):
        raise values.Unfit(
            f"is ka.Static, so it must be a number, string, dtype, function or a tuple of these, "
            f"but it is a {type(value).__name__}"
        )
    return StaticSpec(value, Fingerprint(value))


def _item_markers(value: tuple[Any, ...]) -> list[str | None]:
    """A field is marked as the constructor's parameter of its name is, which a dataclass annotates alike."""
    if not isinstance(value, StandIn) or not isinstance(init := value._original.__init__, FunctionType):
        return [None] * len(value)
    return list(map(markers(init).get, value._fields))


def _view(array: Any, home: Backend | None, stream: Any) -> ArrayView:
    if not isinstance(home, DeviceBackend):
        return ArrayView.of_numpy(array)
    if isinstance(array, Restrided):
        return home.view(array.base, stream)._replace(shape=array.shape, strides=array.strides)
    return home.view(array, stream)
