"""Gives each global array that a kernel reads a place after the kernel's own arguments."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from numba_ka import element_types, limits
from numba_ka.dependencies import observed
from numba_ka.dependencies.descriptions import as_tuple, is_array
from numba_ka.dependencies.global_arrays import GlobalArray
from numba_ka.specialization import GlobalArraySpec, Parameter, Specialization, argument_parameters
from numba_ka.typing import extents
from numba_ka.typing.types import Array, Record, Refusal


@dataclass(frozen=True)
class PassedArray:
    """Stands for a global array inside a constant."""

    type: Array | Record
    words: dict[Parameter, int]  # its parameters, each with its position among those of all arguments


class GlobalArrays:
    """Those of one kernel, in the order of their reads."""

    def __init__(self, specialization: Specialization) -> None:
        self._specialization = specialization
        self._found: list[GlobalArray] = []
        self._positions: dict[int, int] = {}  # by `id`
        self._fixed: Set[Parameter] = frozenset()

    @property
    def specs(self) -> tuple[GlobalArraySpec, ...]:
        return tuple(found.spec for found in self._found)

    def owns(self, parameter: Parameter) -> bool:
        return parameter.path[0] >= len(self._specialization.arguments)

    def fix(self, axes: Set[Parameter]) -> bool:
        """Make constants of the long extents among these. Says whether that changes any type."""
        before, self._fixed = self._fixed, frozenset(filter(self.owns, axes))
        return before != self._fixed

    def passed(self, value: Any, name: str) -> Any:
        """`value` with a `PassedArray` for each array in it, and a stand-in for each frozen dataclass."""
        value = as_tuple(value)
        if is_array(value):
            return self._pass(value, name)
        if not isinstance(value, tuple) or limits.tuple_excess(value):
            return value
        return self._within(value, f"an array in {name}")

    def _within(self, value: Any, name: str) -> Any:
        if isinstance(value := as_tuple(value), tuple):
            cls = type(value) if hasattr(value, "_fields") else tuple
            return tuple.__new__(cls, [self._within(item, name) for item in value])
        return self._pass(value, name) if is_array(value) else value

    def _pass(self, array: Any, name: str) -> PassedArray:
        if isinstance(array, np.ndarray) and hasattr(array, "filled"):
            raise Refusal(f"{name} is a masked array, whose mask a kernel cannot see. Name .data and .mask.")
        if problem := element_types.dtype_problem(array.dtype):
            raise Refusal(f"{name} {problem}.")
        if (position := self._positions.setdefault(id(array), len(self._found))) == len(self._found):
            self._found.append(observed.global_array(array))
        path = (len(self._specialization.arguments) + position,)
        parameters = argument_parameters(self._specialization.with_global_arrays(self.specs).arguments)
        words = {parameter: n for n, parameter in enumerate(parameters) if parameter.path == path}
        return PassedArray(self._type(self._found[position], path, name), words)

    def _type(self, found: GlobalArray, path: tuple[int, ...], name: str) -> Array | Record:
        spec, reason = found.spec.array, f"{name} is global to the kernel"
        if spec.is_record:
            return Record(spec.dtype, spec.alignment, frozenset([name]), reason)
        shape = tuple(self._extent(found, Parameter("shape", "i64", path, axis)) for axis in range(spec.ndim))
        return Array(spec.dtype, spec.alignment, frozenset([name]), reason, spec.ndim, spec.layout, shape)

    def _extent(self, found: GlobalArray, axis: Parameter) -> extents.Extent:
        if found.shape[axis.axis] is not None:
            return found.shape[axis.axis]
        if axis in self._fixed:
            return extents.known(observed.extent(found.array, axis.axis))
        return extents.Pending(frozenset([axis]))
