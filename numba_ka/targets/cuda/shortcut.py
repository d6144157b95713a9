"""Repeats a launch in a few microseconds, by a function that is written for the types of its arguments.

All that follows from shapes, strides and ndrange is worked out once and kept as a plan. What is left for
each launch is to look the plan up, test for overlap, and pack the addresses and scalars.
"""

from __future__ import annotations

import struct
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from numba_ka.errors import LaunchError
from numba_ka.runtime.arguments import all_small, array_spec
from numba_ka.runtime.geometry import make_geometry
from numba_ka.runtime.launch import Launch, Path, matches_by_value
from numba_ka.specialization import (
    SMALL_LIMIT,
    ArgumentSpec,
    ArraySpec,
    Parameter,
    ScalarSpec,
    StaticSpec,
    TupleSpec,
    leaves,
)
from numba_ka.targets.base import Shortcut
from numba_ka.targets.cuda import arrays, driver
from numba_ka.targets.cuda.grid import WIDE
from numba_ka.targets.cuda.streams import refusal

if TYPE_CHECKING:
    from numba_ka.targets.cuda.executable import CudaExecutable

_MOST_PLANS = 256
_FORMATS = {"ptr": "Q", "float": "f4x", "double": "d"}
_INTEGER_FORMATS = {"b": "?7x", "i": "q", "u": "Q"}

_TEMPLATE = """
def shortcut(args, ndrange, groupsize, stream):
    try:
        {checks}
        key = (ndrange, {forms})
        last_key, plan = planner.last
        if key != last_key:  # comparing is quicker than hashing
            plan = planner.find(key, ndrange, ({arrays}))
        if not plan:
            return False
        prefixes, route, home, {bounds} = plan
        if {other_overlaps}:
            return False
        rest = pack({values})
    except (OverflowError, RuntimeError, LaunchError):
        return False  # the full checks will cope, or say what is wrong
    if home is None or stream is not None:
        submit([prefix + rest for prefix in prefixes], stream, route, ({arrays}))
    elif stream := home():
        queue.launch(name, (prefixes[0] + rest,), stream, ({arrays}), route.size)
    elif status := fire(prefixes[0] + rest, 0):
        raise refusal(status, name)
    elif not route.pooled:
        queue.keep_on_default(({arrays}), route.size)
    return True
"""


class _Unsupported(Exception):
    """This kind of value takes the full checks every time."""


def make_shortcut(executable: CudaExecutable, launch: Launch) -> Shortcut | None:
    try:
        source = _Source(launch)
    except _Unsupported:
        return None
    planner = _Planner(executable, launch, source.families)
    formats, values = [], []
    for parameter in executable.varying:
        formats.append(_FORMATS.get(parameter.type) or _INTEGER_FORMATS[source.kinds[parameter.path]])
        values.append(_value(parameter))
    bounds = [f"low{n}, high{n}" for n in range(len(planner.pairs))]
    surprises = [
        f"{'not ' * ((a, b) in launch.variant)}low{n} < {_name(a)}_at - {_name(b)}_at < high{n}"  # type: ignore[operator]
        for n, (a, b) in enumerate(planner.pairs)
    ]
    text = _TEMPLATE.format(
        checks="\n        ".join(source.lines),
        forms=", ".join(source.forms),
        arrays="".join(f"{_name(path)}, " for path in source.families),
        bounds=", ".join(bounds),
        other_overlaps=" or ".join(surprises) or "False",
        values=", ".join(values),
    )
    names: dict[str, Any] = source.constants | {
        "planner": planner,
        "pack": struct.Struct("<" + "".join(formats)).pack,
        "submit": executable.submit,
        "fire": executable.fire,
        "queue": executable.device.queue,
        "name": executable.name,
        "refusal": refusal,
        "device_of": arrays.device_of,
        "LaunchError": LaunchError,
    }
    exec(_compiled(text), names)
    return names.pop("shortcut")


@lru_cache(maxsize=256)
def _compiled(text: str) -> Any:
    return compile(text, "<numba_ka cuda shortcut>", "exec")


def _name(path: Path) -> str:
    return "args" + "".join(f"_{step}" for step in path)


def _value(parameter: Parameter) -> str:
    return _name(parameter.path) + {"data": "_at", "real": ".real", "imag": ".imag"}.get(parameter.role, "")


class _Source:
    """The lines that take the arguments apart, and give up on any that is unlike the sample's."""

    def __init__(self, launch: Launch) -> None:
        self.lines: list[str] = []
        self.forms: list[str] = []
        self.constants: dict[str, Any] = {}
        self.families: dict[Path, arrays.Family] = {}
        self.kinds: dict[Path, str] = {}
        self._unpack("args", launch.args)
        for position, spec in enumerate(launch.specialization.arguments):
            self._argument(launch.args[position], spec, (position,))
        self._constant("groupsize", launch.given_groupsize)
        self._ndrange()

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
            raise _Unsupported  # a group size that can change in place
        elif matches_by_value(value):
            self._same_type(name, value)
            self._require(f"{name} == {self._refer(value)}")
        else:
            self._require(f"{name} is {self._refer(value)}")

    def _argument(self, value: Any, spec: ArgumentSpec, path: Path) -> None:
        name = _name(path)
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
        elif family := arrays.family_of(value):
            self.families[path] = family
            self.lines.append(f"{name}_at = {family.address.format(name)}")
            self.forms += [family.form.format(name), f"{name}_at & {WIDE - 1}"]
            if family is arrays.TORCH and spec.dtype.kind == "c":
                self.forms.append(f"{name}.is_conj()")
            if driver.device_count() > 1:
                self.forms.append(f"device_of({name})")
        else:
            raise _Unsupported

    def _scalar(self, name: str, spec: ScalarSpec) -> None:
        if spec.dtype.kind not in "iu":
            return
        self._require(f"{'' if spec.small else 'not '}0 <= {name} < {SMALL_LIMIT}")
        if not spec.small:
            limits = np.iinfo(spec.dtype)
            self._require(f"{limits.min} <= {name} <= {limits.max}")
        if spec.dtype == np.uint64:  # a Python int is unsigned only if it must be
            self._require(f"type({name}) is not int or {name} >= {2**63}")


class _Planner:
    """A plan is empty where the kernel was not compiled for such a launch."""

    def __init__(
        self, executable: CudaExecutable, launch: Launch, families: dict[Path, arrays.Family]
    ) -> None:
        self.last: tuple[tuple[Any, ...], tuple[Any, ...]] = ((), ())  # a key and its plan
        self._plans: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        self._executable, self._families = executable, families
        self._sample = replace(launch, args=(), arrays={}, stream=None)
        specs = leaves(launch.specialization.arguments)
        self._specs = {path: spec for path, spec in specs if isinstance(spec, ArraySpec)}
        self.pairs = [
            (a, b)
            for a, b in combinations(self._specs, 2)
            if not (self._specs[a].const and self._specs[b].const)
        ]

    def find(self, key: tuple[Any, ...], ndrange: Any, values: tuple[Any, ...]) -> tuple[Any, ...]:
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            launch = self._launch(ndrange, values)
            plan = self._plans[key] = () if launch is None else self._plan(launch)
        self.last = key, plan
        return plan

    def _launch(self, ndrange: Any, values: tuple[Any, ...]) -> Launch | None:
        sample, device = self._sample, self._executable.device.index
        if not all(getattr(value, "is_cuda", True) and arrays.device_of(value) == device for value in values):
            return None
        views = {
            path: family.view(value, device)
            for (path, family), value in zip(self._families.items(), values, strict=True)
        }
        wanted = sample.specialization
        geometry = make_geometry(ndrange, wanted.groupsize, sample.full_groups)
        matches = (
            geometry.items > 0
            and geometry.range_signs == wanted.range_signs
            and (geometry.whole_groups == wanted.whole_groups or not self._executable.facts.uses_groups)
            and (geometry.small and all_small(views.values())) == wanted.small
            and all(array_spec(views[path], spec.const, WIDE) == spec for path, spec in self._specs.items())
        )
        return replace(sample, arrays=views, geometry=geometry) if matches else None

    def _plan(self, launch: Launch) -> tuple[Any, ...]:
        """It ends in the distances, for each pair of arrays, between which the two overlap."""
        prefixes, route = self._executable.prefixes(launch), self._executable.route(launch)
        bounds: list[int] = []
        for pair in self.pairs:
            (low, high), (other_low, other_high) = (
                [end - view.address for end in view.span] for view in map(launch.arrays.__getitem__, pair)
            )
            empty = low == high or other_low == other_high
            bounds += (0, 0) if empty else (other_low - high, other_high - low)
        return prefixes, route, route.direct if len(prefixes) == 1 else None, *bounds
