"""Repeats a launch in a few microseconds, by a function that is written for the types of its arguments.

All that follows from shapes, strides and ndrange is worked out once and kept as a plan. What is left for
each launch is to look the plan up, test for overlap, and pack the addresses and scalars.
"""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any, cast

from numba_ka.errors import LaunchError
from numba_ka.interface import conditions, fit, metering, torch_tensors
from numba_ka.interface.base import Shortcut
from numba_ka.interface.launch import Launch, Path
from numba_ka.specialization import (
    ArraySpec,
    Parameter,
)
from numba_ka.targets.cuda import arrays, driver, toolkit
from numba_ka.targets.cuda.kernel_abi import varies
from numba_ka.targets.cuda.streams import refusal
from numba_ka.targets.cuda.variant import Variant, short_arrays
from numba_ka.targets.gpu.grid import WIDE
from numba_ka.targets.gpu.guards import KindTests, define, variable_name

if TYPE_CHECKING:
    from numba_ka.targets.cuda.executable import CudaExecutable

_MOST_PLANS = 256
_FORMATS = {"ptr": "Q", "float": "f4x", "double": "d"}
_INTEGER_FORMATS = {"b": "?7x", "i": "q", "u": "Q"}
_SUFFIXES = {"data": "_at", "real": ".real", "imag": ".imag"}

_TEMPLATE = """
def shortcut(args, ndrange, groupsize, stream):
    if device.closed:
        return False
    try:
        {checks}
        key = (ndrange, {forms})
        last_key, plan = planner.last
        if key != last_key:  # comparing is quicker than hashing
            plan = planner.find(key, ndrange, ({arrays}))
        if not plan:
            return False
        prefixes, route, home, sizes, {bounds} = plan
        if {surprises}:
            return False
        rest = pack({values}){computed}
    except (OverflowError, RuntimeError, LaunchError):
        return False  # the full checks will cope, or say what is wrong
    {note_writes}
    if home is None or stream is not None or profiles:
        submit([prefix + rest for prefix in prefixes], stream, route, ({arrays}))
    elif stream := home():
        queue.launch(name, (prefixes[0] + rest,), stream, ({arrays}), route.size)
    elif status := fire(prefixes[0] + rest, 0):
        raise refusal(status, name)
    elif not route.pooled:
        queue.keep_on_default(({arrays}), route.size)
    return True
"""


def make_shortcut(executable: CudaExecutable, launch: Launch) -> Shortcut | None:
    try:
        source = _Source(launch)
    except fit.Unsupported:
        return None
    planner = _Planner(executable, launch, source.families)
    scalars = list(filter(varies, executable.host_inputs))
    bounds = [f"low{n}, high{n}" for n in range(len(planner.pairs))]
    surprises = [
        "not " * ((a, b) in planner.variant.overlaps)
        + f"low{n} < {variable_name(a)}_at - {variable_name(b)}_at < high{n}"
        for n, (a, b) in enumerate(planner.pairs)
    ]
    for path, family in source.families.items():
        name = variable_name(path)
        if family is arrays.TORCH:
            bounds.append(f"{name}_reach")
            surprises.append(f"{torch_tensors.STORAGE_END.format(name)} < {name}_at + {name}_reach")
        elif family is arrays.NUMBA and executable.device.reopened:
            surprises.append(f"is_freed({name})")
    written = [
        variable_name(path) for path in executable.facts.written if source.families[path] is arrays.TORCH
    ]
    notes = [f"note_writes(writer, ({name},)) if {name}.requires_grad else bump({name})" for name in written]
    text = _TEMPLATE.format(
        checks="\n        ".join(source.lines),
        forms=", ".join(source.forms),
        arrays="".join(f"{variable_name(path)}, " for path in source.families),
        bounds=", ".join(bounds),
        surprises=" or ".join(surprises) or "False",
        note_writes="; ".join(notes),
        values=_values(executable.varying),
        computed=f" + compute(sizes + pack_scalars({_values(scalars)}))" if executable.compute else "",
    )
    names: dict[str, Any] = source.constants | {
        "planner": planner,
        "pack": source.layout(executable.varying).pack,
        "pack_scalars": source.layout(scalars).pack,
        "compute": executable.compute,
        "submit": executable.submit,
        "profiles": metering.listeners,
        "fire": executable.fire,
        "device": executable.device,
        "note_writes": torch_tensors.note_writes,
        "bump": written and torch_tensors.version_bumper(),
        "writer": f"kernel {executable.name!r}",
        "is_freed": toolkit.is_freed,
        "queue": executable.device.queue,
        "name": executable.name,
        "refusal": refusal,
        "device_of": arrays.device_of,
        "LaunchError": LaunchError,
    }
    return define(text, "shortcut", names)


def _values(parameters: list[Parameter]) -> str:
    return ", ".join(variable_name(p.path) + _SUFFIXES.get(p.role, "") for p in parameters)


class _Source(KindTests):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self.forms: list[str] = []
        self.families: dict[Path, arrays.Family] = {}
        for path in launch.arrays:
            self._array(self.kinds[path].sample, self.kinds[path].spec, path)

    def layout(self, parameters: list[Parameter]) -> struct.Struct:
        slots = (
            _FORMATS.get(p.type) or _INTEGER_FORMATS[self.kinds[p.path].spec.dtype.kind] for p in parameters
        )
        return struct.Struct("<" + "".join(slots))

    def _array(self, value: Any, spec: ArraySpec, path: Path) -> None:
        name, family = variable_name(path), arrays.family_of(value)
        if family is None:
            raise fit.Unsupported
        self.families[path] = family
        self.lines.append(f"{name}_at = {family.address.format(name)}")
        self.forms += [family.form.format(name), f"{name}_at & {conditions.address_mask(WIDE)}"]
        if family is arrays.TORCH and spec.dtype.kind == "c":
            self.forms.append(f"{name}.is_conj()")
        if driver.device_count() > 1:
            self.forms.append(f"device_of({name})")


class _Planner:
    """A plan is empty where the kernel was not compiled for such a launch."""

    def __init__(
        self, executable: CudaExecutable, launch: Launch, families: dict[Path, arrays.Family]
    ) -> None:
        self.last: tuple[tuple[Any, ...], tuple[Any, ...]] = ((), ())  # a key and its plan
        self._plans: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        self._executable, self._families = executable, families
        self._precedent = fit.Precedent(launch, executable.facts.uses_groups)
        self.variant = cast(Variant, launch.variant)
        self.pairs = fit.rival_pairs(launch.specialization.arguments)

    def find(self, key: tuple[Any, ...], ndrange: Any, values: tuple[Any, ...]) -> tuple[Any, ...]:
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            launch = self._launch(ndrange, values)
            plan = self._plans[key] = () if launch is None else self._plan(launch)
        self.last = key, plan
        return plan

    def _launch(self, ndrange: Any, values: tuple[Any, ...]) -> Launch | None:
        device = self._executable.device.index
        if not all(getattr(value, "is_cuda", True) and arrays.device_of(value) == device for value in values):
            return None
        views = {
            path: family.view(value, device)
            for (path, family), value in zip(self._families.items(), values, strict=True)
        }
        launch = self._precedent.relaunch(views, ndrange)
        if (
            launch
            and self._executable.facts.accumulates
            and short_arrays(launch) != self.variant.short_arrays
        ):
            return None
        return launch

    def _plan(self, launch: Launch) -> tuple[Any, ...]:
        """It ends in the distances between which each pair of arrays overlaps, and each tensor's reach."""
        prefixes, route = self._executable.prefixes(launch), self._executable.route(launch)
        bounds: list[int] = []
        words = {path: view.words() for path, view in launch.arrays.items()}
        for a, b in self.pairs:
            bounds += -conditions.clearance(words[a], words[b]), conditions.clearance(words[b], words[a])
        bounds += [words[path].above for path, family in self._families.items() if family is arrays.TORCH]
        sizes = launch.pack(p for p in self._executable.host_inputs if not varies(p))
        return prefixes, route, route.direct if len(prefixes) == 1 else None, sizes, *bounds
