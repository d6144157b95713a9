"""Notices that a kernel keeps compiling, and says why."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from numbers import Number
from typing import Any, NamedTuple

from numba_ka.dependencies import reads
from numba_ka.dependencies.libraries import package_of
from numba_ka.dependencies.trace import Step, Trace
from numba_ka.errors import PerformanceWarning, PortabilityWarning
from numba_ka.interface.launch import Path
from numba_ka.runtime.prepare import Prepared
from numba_ka.source import caller_level
from numba_ka.specialization import ArgumentSpec, Extents, StaticSpec, TupleSpec

MOST_VALUES = 8  # of one constant. Types and layouts are few, so they never count

_AS_ARGUMENT = "Pass it as an argument, or keep it in an array"
_WITH_A_LOOP = "Loop over that axis instead of using it in a small array, or pad it to one length"


class Cause(NamedTuple):
    subject: str
    remedy: str


Constants = Iterator[tuple[Cause, Hashable]]


class Recompiles:
    """The values that each constant has had in the versions of one kernel."""

    def __init__(self) -> None:
        # Hashes, which keep no object alive.
        self._values: defaultdict[Cause, set[int]] = defaultdict(set)
        self._has_warned = False
        self._first: dict[Hashable, Hashable] = {}  # each variable's number, or None once it is reported

    def note(self, prepared: Prepared, trace: Trace, extents: Extents) -> None:
        """A launch has had to compile, or to load code from disk."""
        if prepared.launch.specialization.options.freeze_globals:
            self._warn_of_rebinding(trace)
        if self._has_warned:
            return
        values: defaultdict[Cause, list[Hashable]] = defaultdict(list)
        for cause, value in _constants(prepared, trace, extents):
            values[cause].append(value)
        for cause, listed in values.items():
            self._values[cause].add(hash(tuple(listed)))
        if causes := [cause for cause, seen in self._values.items() if len(seen) >= MOST_VALUES]:
            self._has_warned = True
            warnings.warn(_message(trace.roots[0].__name__, causes), PerformanceWarning, caller_level())

    def _warn_of_rebinding(self, trace: Trace) -> None:
        """numba.cuda never reads a variable again, so there the program has another result."""
        for step in trace.steps:
            is_variable = step.read.kind in (reads.global_variable, reads.closure_variable)
            if not (is_variable and isinstance(step.value, Number)):
                continue
            key, cause = tuple(trace.operands(step.read)), _cause_of_read(step, trace)
            if cause and self._first.setdefault(key, step.outcome) not in (step.outcome, None):
                self._first[key] = None
                message = (
                    f"kernel {trace.roots[0].__name__!r} sees a new value of {cause.subject}. Under "
                    "numba.cuda it would keep the value that it was compiled with. Pass it as an argument."
                )
                warnings.warn(message, PortabilityWarning, caller_level())


def _message(kernel: str, causes: list[Cause]) -> str:
    subjects = " and ".join(cause.subject for cause in causes)
    remedies = "".join(f" {remedy}." for remedy in dict.fromkeys(cause.remedy for cause in causes))
    return (
        f"kernel {kernel!r} keeps recompiling, because of changes in {subjects}: it has compiled for "
        f"{MOST_VALUES} values so far.{remedies}"
    )


def _constants(prepared: Prepared, trace: Trace, extents: Extents) -> Constants:
    for step in trace.steps:
        if cause := _cause_of_read(step, trace):
            yield cause, step.outcome
    if package_of(trace.roots[0].__module__) == "numba_ka":
        return  # an algorithm's own arguments are not the user's to change
    specialization, name = prepared.launch.specialization, prepared.arguments.name
    for position, spec in enumerate(specialization.arguments):
        yield from _in_argument(spec, (position,), name)
    for axis, extent in extents:
        yield Cause(f"the extent of axis {axis.axis} of argument {name(axis.path)}", _WITH_A_LOOP), extent
    remedy = "Keep one group size, and vary only the number of items"
    yield Cause("the group size", remedy), specialization.groupsize


def _in_argument(spec: ArgumentSpec, path: Path, name: Callable[[Path], str]) -> Constants:
    if isinstance(spec, StaticSpec):
        if callable(spec.value):
            remedy = "Define the function once, and pass the numbers that vary as arguments"
            yield Cause(f"the function {name(path)}", remedy), spec.key
        else:
            remedy = "Pass a number without ka.Static, unless the code needs it as a constant"
            yield Cause(f"the constant argument {name(path)}", remedy), spec.key
    elif isinstance(spec, TupleSpec):
        yield Cause(f"the length of the tuple {name(path)}", "Pass an array instead"), len(spec.items)
        for position, item in enumerate(spec.items):
            yield from _in_argument(item, (*path, position), name)


def _cause_of_read(step: Step, trace: Trace) -> Cause | None:
    kind = step.read.kind
    if kind in (reads.global_array, reads.extent):
        return Cause("the shape of a global array", "Pad it to one shape, or pass it as an argument")
    if kind not in (reads.global_variable, reads.closure_variable, reads.attribute, reads.defaults):
        return None
    owner, *rest = trace.operands(step.read)
    if kind is reads.global_variable:
        return Cause(f"the global `{rest[0]}`", _AS_ARGUMENT)
    if kind is reads.attribute:
        return Cause(f"`{_name(owner)}.{rest[0]}`", _AS_ARGUMENT)
    if kind is reads.defaults:
        return Cause(f"the defaults of {_name(owner)}()", _AS_ARGUMENT)
    return Cause(f"`{owner.__code__.co_freevars[rest[0]]}`, which {_name(owner)}() captures", _AS_ARGUMENT)


def _name(owner: Any) -> str:
    return getattr(owner, "__name__", type(owner).__name__)
