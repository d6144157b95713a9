"""What the shortcuts of device back ends share: the tests that a launch is like an earlier one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from numba_ka.interface import float_mode
from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.geometry import make_geometry
from numba_ka.interface.launch import Launch, Path, matches_by_value
from numba_ka.runtime.arguments import all_small, array_spec
from numba_ka.specialization import (
    SMALL_LIMIT,
    ArgumentSpec,
    ArraySpec,
    ScalarSpec,
    StaticSpec,
    TupleSpec,
    leaves,
)


class Unsupported(Exception):
    """This kind of value takes the full checks every time."""


def variable_name(path: Path) -> str:
    return "args" + "".join(f"_{step}" for step in path)


def define(text: str, name: str, constants: dict[str, Any]) -> Any:
    """The function of this name in a piece of source."""
    names = {**constants, "__name__": __name__}  # so that a warning passes over it to the user's line
    exec(_compiled(text), names)
    return names.pop(name)


@lru_cache(maxsize=256)
def _compiled(text: str) -> Any:
    return compile(text, "<numba_ka shortcut>", "exec")


def array_specs(launch: Launch) -> dict[Path, ArraySpec]:
    return {
        path: spec for path, spec in leaves(launch.specialization.arguments) if isinstance(spec, ArraySpec)
    }


def relaunch(
    sample: Launch, views: dict[Path, ArrayView], ndrange: Any, uses_groups: bool, wide_alignment: int
) -> Launch | None:
    """The sample with other arrays and items, if its code suits them. Overlap is the caller's to test."""
    wanted = sample.specialization
    geometry = make_geometry(ndrange, wanted.groupsize, sample.full_groups)
    matches = (
        geometry.items > 0
        and geometry.range_signs == wanted.range_signs
        and (geometry.whole_groups == wanted.whole_groups or not uses_groups)
        and (geometry.small and all_small(views.values())) == wanted.small
        and all(
            array_spec(views[path], spec.const, wide_alignment) == spec
            for path, spec in array_specs(sample).items()
        )
    )
    return replace(sample, arrays=views, geometry=geometry) if matches else None


class ArgumentTests(ABC):
    """The lines that take the arguments apart, and give up on any that is unlike the sample's."""

    def __init__(self, launch: Launch) -> None:
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {}
        self.kinds: dict[Path, str] = {}  # of the scalars
        self._reads_floats = False
        self._unpack("args", launch.args)
        for position, spec in enumerate(launch.specialization.arguments):
            self._argument(launch.args[position], spec, (position,))
        self._constant("groupsize", launch.given_groupsize)
        self._ndrange()
        if self._reads_floats:  # the general path leaves any other mode before it converts them
            self.constants |= float_mode.PROBES
            self._require(float_mode.TEST)

    def _require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return False")

    def _refer(self, value: object) -> str:
        name = f"constant{len(self.constants)}"
        self.constants[name] = value
        return name

    def _same_type(self, name: str, value: object) -> None:
        self._require(f"type({name}) is {self._refer(type(value))}")

    def _unpack(self, name: str, items: tuple[Any, ...]) -> None:
        self._require(f"len({name}) == {len(items)}")
        self.lines.append(f"({''.join(f'{name}_{position}, ' for position in range(len(items)))}) = {name}")

    def _ndrange(self) -> None:
        """A float would pass for the equal integer in a plan's key."""
        self.constants["exact"] = frozenset({int, range, *(np.dtype(code).type for code in "bBhHiIlLqQ")})
        self.lines += [
            "if type(ndrange) not in exact:",
            "    if not (isinstance(ndrange, (tuple, list)) and exact.issuperset(map(type, ndrange))):",
            "        return False",
            "    ndrange = tuple(ndrange)",
        ]

    def _constant(self, name: str, value: Any) -> None:
        if isinstance(value, tuple):
            self._same_type(name, value)
            self._unpack(name, value)
            for position, item in enumerate(value):
                self._constant(f"{name}_{position}", item)
        elif isinstance(value, list | np.ndarray):
            raise Unsupported  # a group size that can change in place
        elif matches_by_value(value):
            self._reads_floats |= isinstance(value, float | np.floating)
            self._same_type(name, value)
            self._require(f"{name} == {self._refer(value)}")
        else:
            self._require(f"{name} is {self._refer(value)}")

    def _argument(self, value: Any, spec: ArgumentSpec, path: Path) -> None:
        name = variable_name(path)
        if isinstance(spec, StaticSpec):
            self._constant(name, value)
            return
        self._same_type(name, value)
        if isinstance(spec, TupleSpec):
            self._unpack(name, value)
            for position, item in enumerate(spec.items):
                self._argument(value[position], item, (*path, position))
        elif isinstance(spec, ScalarSpec):
            self._scalar(name, spec)
            self.kinds[path] = spec.dtype.kind
        else:
            self.array(value, spec, path)

    @abstractmethod
    def array(self, value: Any, spec: ArraySpec, path: Path) -> None:
        """Take note of an array, whose type is already tested, or raise Unsupported."""

    def _scalar(self, name: str, spec: ScalarSpec) -> None:
        self._reads_floats |= spec.dtype.kind in "fc"
        if spec.dtype.kind not in "iu":
            return
        self._require(f"{'' if spec.small else 'not '}0 <= {name} < {SMALL_LIMIT}")
        if not spec.small:
            limits = np.iinfo(spec.dtype)
            self._require(f"{limits.min} <= {name} <= {limits.max}")
        if spec.dtype == np.uint64:  # a Python int is unsigned only if it must be
            self._require(f"type({name}) is not int or {name} >= {2**63}")
