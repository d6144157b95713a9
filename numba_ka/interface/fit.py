"""Whether a launch fits compiled code: its answers to `conditions`, and the kinds of its objects.

The general path turns the answers into a specialisation. A fast path keeps those of the launch that it was
made from, and takes any launch with the same kinds and the same answers.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np

from numba_ka.element_types import is_float
from numba_ka.interface import conditions
from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.conditions import INTEGER_CUTS, ArrayWords, Condition, GeometryWords
from numba_ka.interface.geometry import Geometry, make_geometry
from numba_ka.interface.launch import Launch, Path
from numba_ka.specialization import (
    SMALL_LIMIT,
    ArgumentSpec,
    ArraySpec,
    Options,
    Parameter,
    ScalarSpec,
    Specialization,
    StaticSpec,
    Traits,
    TupleSpec,
    leaves,
)

GROUPSIZE: Path = (-1,)  # stands for the launch's keyword; () is the tuple of all arguments


class Unsupported(Exception):
    """This kind of value takes the general path every time."""


class Answer(NamedTuple):
    condition: Condition
    axis: int | None
    value: int


class _Answers(NamedTuple):
    """Those of one array or geometry, and by name what they mean."""

    listed: tuple[Answer, ...]
    small: bool
    spec: dict[str, Any]  # fields of `ArraySpec` or `Specialization`
    cpu: dict[str, Any]


class Kind(NamedTuple):
    """What one object of a launch must be like. Its type must be that of `sample`."""

    path: Path
    form: Literal["tuple", "array", "number", "equal", "identical"]
    sample: Any
    spec: Any = None  # of an array or a number


# The general path


def _words(geometry: Geometry) -> GeometryWords:
    return GeometryWords(len(geometry.ndrange), geometry.ndrange, geometry.starts, geometry.groupsize)


@lru_cache(maxsize=1024)
def _ask(words: ArrayWords | GeometryWords) -> _Answers:
    table = conditions.OF_ARRAYS if isinstance(words, ArrayWords) else conditions.OF_GEOMETRY
    rank = words.ndim if isinstance(words, ArrayWords) else words.rank
    listed: list[Answer] = []
    spec: dict[str, Any] = {}
    cpu: dict[str, Any] = {}
    for row in table:
        fields = {"cpu": cpu, "sizes": {}, "extents": {}}.get(row.concerns, spec)
        if row.per_axis:
            given = [Answer(row, axis, int(row.ask(words, axis))) for axis in range(rank)]
            fields[row.name] = tuple(row.meaning(answer.value) for answer in given)
        else:
            given = [Answer(row, None, int(row.ask(words)))]
            fields[row.name] = row.meaning(given[0].value)
        listed += given
    return _Answers(tuple(listed), spec.pop("small"), spec, cpu)


def array_spec(view: ArrayView, const: bool, wide_alignment: int) -> ArraySpec:
    words = view.words(wide_alignment)
    return ArraySpec(view.dtype, words.ndim, const=const, **_ask(words).spec)


def integer_range(value: int) -> tuple[int, int]:
    """The least and the greatest integer that compile as this one does."""
    position = bisect_right(INTEGER_CUTS, value)
    return INTEGER_CUTS[position - 1], INTEGER_CUTS[position] - 1


def integer_spec(value: int, dtype: np.dtype[Any] | None) -> ScalarSpec:
    """A Python int has no dtype of its own, and is unsigned only if it must be."""
    least, most = integer_range(value)
    if dtype is None:
        dtype = np.dtype(np.int64 if most < 2**63 else np.uint64)
    return ScalarSpec(dtype, small=least >= 0 and most < SMALL_LIMIT)


def specialize(
    arguments: tuple[ArgumentSpec, ...],
    views: dict[Path, ArrayView],
    geometry: Geometry,
    options: Options,
    traits: Traits,
) -> Specialization:
    given = _ask(_words(geometry))
    return Specialization(
        arguments,
        geometry.groupsize,
        small=given.small and all(_ask(view.words()).small for view in views.values()),
        disjoint=not overlapping_pairs(arguments, views),
        options=options,
        traits=traits,
        shapes={path: view.shape for path, view in views.items()},
        **given.spec,
    )


def short_sizes(launch: Launch) -> tuple[tuple[Parameter, int], ...]:
    """The extents and strides that are worth having as constants."""
    if launch.geometry.items < conditions.MANY_ITEMS:
        return ()
    specs = dict(leaves(launch.specialization.arguments))
    return tuple(
        [
            (parameter, answer.value)
            for path, words in subjects(launch).items()
            for answer in _ask(words).listed
            if answer.value and (parameter := _size_parameter(answer, path, specs.get(path)))
        ]
    )


def _size_parameter(answer: Answer, path: Path, spec: Any) -> Parameter | None:
    """The one that the answer could fix. An array's slowest axis counts only in a table: a Const array."""
    role, axis = answer.condition.name, answer.axis
    if answer.condition.concerns != "sizes" or axis is None:
        return None
    if role == "shape" and not spec.const and axis == (spec.ndim - 1 if spec.layout == "F" else 0):
        return None
    if role == "stride" and (spec.layout != "A" or axis >= spec.ndim - spec.unit_stride):
        return None
    return Parameter(role, "i64", path, axis)  # type: ignore[arg-type]


def subjects(launch: Launch) -> dict[Path, Any]:
    """The words of each array, and of the geometry at ()."""
    geometry = _words(launch.geometry)
    wide, many = launch.wide_alignment, bool(conditions.has_many_items(geometry))
    return {(): geometry} | {path: view.words(wide, many) for path, view in launch.arrays.items()}


def cpu_variant(geometry: Geometry) -> dict[str, Any]:
    """The answers that concern only the CPU, by name."""
    return _ask(_words(geometry)).cpu


def rival_pairs(arguments: tuple[ArgumentSpec, ...]) -> list[tuple[Path, Path]]:
    """The arrays whose overlap matters: all pairs but those of two Const ones."""
    arrays = [(path, spec.const) for path, spec in leaves(arguments) if isinstance(spec, ArraySpec)]
    return [(a, b) for (a, a_const), (b, b_const) in combinations(arrays, 2) if not (a_const and b_const)]


def overlapping_pairs(
    arguments: tuple[ArgumentSpec, ...], views: dict[Path, ArrayView]
) -> tuple[tuple[Path, Path], ...]:
    if len(views) < 2:
        return ()
    words = {path: view.words() for path, view in views.items()}
    return tuple(
        [
            (a, b)
            for a, b in rival_pairs(arguments)
            if views[a].space == views[b].space
            and conditions.overlap(words[a], words[b], views[a].address - views[b].address)
        ]
    )


# Fast paths


def answers(launch: Launch, uses_groups: bool, on_cpu: bool = False) -> dict[Path, list[Answer]]:
    """All that the launch's code relies on, but for overlap and `integer_range`. () is the geometry."""
    relied_on = {"all": True, "groups": uses_groups, "cpu": on_cpu}
    specs, fixed = dict(leaves(launch.specialization.arguments)), dict(launch.specialization.sizes)
    needed = {(parameter.path, parameter.axis) for parameter, _ in launch.specialization.extents}

    def counts(answer: Answer, path: Path) -> bool:
        if answer.condition.concerns == "extents":
            return (path, answer.axis) in needed
        if answer.condition.concerns != "sizes":
            return relied_on[answer.condition.concerns]
        # Code for long axes would serve short ones too, but they may deserve better.
        parameter = _size_parameter(answer, path, specs.get(path))
        return parameter is not None and (launch.all_sizes_fixed or parameter in fixed)

    return {
        path: [answer for answer in _ask(words).listed if counts(answer, path)]
        for path, words in subjects(launch).items()
    }


class Precedent:
    """What a device keeps of a launch, to judge others by. It holds none of the arrays."""

    def __init__(self, launch: Launch, uses_groups: bool) -> None:
        self.launch = replace(launch, args=(), arrays={}, stream=None)
        self._uses_groups = uses_groups
        self._dtypes = {path: (view.dtype, len(view.shape)) for path, view in launch.arrays.items()}
        self._answers = answers(launch, self._uses_groups)

    def relaunch(self, views: dict[Path, ArrayView], ndrange: Any) -> Launch | None:
        """The launch with other arrays and items, if its code fits them. Overlap is the caller's to test."""
        launch = self.launch
        geometry = make_geometry(ndrange, launch.geometry.groupsize, launch.full_groups)
        launch = replace(launch, arrays=views, geometry=geometry)
        fits = (
            geometry.items > 0
            and geometry.groupsize == self.launch.geometry.groupsize
            and {path: (view.dtype, len(view.shape)) for path, view in views.items()} == self._dtypes
            and answers(launch, self._uses_groups) == self._answers
        )
        return launch if fits else None


def kinds(launch: Launch) -> list[Kind]:
    """A tuple comes before its items. It may raise Unsupported."""
    arguments = TupleSpec(launch.specialization.arguments)
    return [*_kinds(launch.args, arguments, ()), *_kinds(launch.given_groupsize, None, GROUPSIZE)]


def _kinds(value: Any, spec: ArgumentSpec | None, path: Path) -> Iterator[Kind]:
    """`spec` is None for a part of a constant."""
    if isinstance(spec, ArraySpec | ScalarSpec):
        yield Kind(path, "array" if isinstance(spec, ArraySpec) else "number", value, spec)
    elif isinstance(value, tuple):
        yield Kind(path, "tuple", value)
        for position, item in enumerate(value):
            inner = None if spec is None or isinstance(spec, StaticSpec) else spec.items[position]
            yield from _kinds(item, inner, (*path, position))
    elif isinstance(value, list) or hasattr(type(value), "__dlpack__"):
        raise Unsupported  # a groupsize that can change in place
    else:
        yield Kind(path, "equal" if _matches_by_value(value) else "identical", value)


def _matches_by_value(constant: object) -> bool:
    """Whether an equal constant of the same type compiles alike. The two zeros of a float do not."""
    if is_float(constant):
        return bool(constant != 0)
    return isinstance(constant, int | str | np.integer | np.dtype)
