"""Writes the table from which `native.guard` recognises launches like a given one."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from numba_ka.interface.base import Shortcut
from numba_ka.interface.launch import Launch, Path, matches_by_value
from numba_ka.specialization import (
    SMALL_LIMIT,
    ArgumentSpec,
    ArraySpec,
    Parameter,
    ScalarSpec,
    StaticSpec,
    TupleSpec,
)
from numba_ka.targets.cpu.native import records
from numba_ka.targets.cpu.native.library import library
from numba_ka.targets.cpu.native.records import Guard, Plan, Rule

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts

_GEOMETRY_WORDS = ("ndrange", "range_start", "num_groups")
_SECOND_WORD_ROLES = ("narrowed", "imag")
_SCALAR_KINDS: dict[type, int] = {
    **dict.fromkeys((int, bool), records.INTEGER),
    **dict.fromkeys((float, np.float64), records.FLOAT),
    **dict.fromkeys((complex, np.complex128), records.COMPLEX),
    np.complex64: records.COMPLEX64,
    # A float32 is passed as its bits, like an integer.
    **dict.fromkeys((np.dtype(code).type for code in "?bBhHiIlLqQf"), records.NUMPY_INTEGER),
}


class _Unsupported(Exception):
    """The guard cannot read this kind of value."""


def make_shortcut(
    launch: Launch, facts: Facts, plan: Plan, on_report: Callable[[int, int], None], owner: object
) -> Shortcut | None:
    if not launch.geometry.small:
        return None
    try:
        table = _Table(launch, facts)
        order = _words(map(table.word_of, facts.parameters))
    except _Unsupported:
        return None
    specialization = launch.specialization
    rules = (Rule * len(table.rules))(*table.rules)
    groupsize, signs = _words(specialization.groupsize), _words(specialization.range_signs)
    guard = Guard(
        guarded_plan=plan.address,
        rules=ctypes.addressof(rules),
        rule_count=len(rules),
        word_count=table.word_count,
        order=ctypes.addressof(order),
        rank=len(groupsize),
        groupsize=ctypes.addressof(groupsize),
        range_signs=ctypes.addressof(signs),
        full_groups=launch.full_groups,
        uses_groups=facts.uses_groups,
        whole_groups=specialization.whole_groups,
        short_rows=bool(launch.variant),
        small=specialization.small,
        disjoint=specialization.disjoint,
        tuple_type=id(tuple),
        range_type=id(range),
        bool_type=id(bool),
    )
    owners = (owner, guard, rules, order, groupsize, signs, table.objects)
    return library().builtin("run_guarded", guard.address, on_report, *owners)


def _words(values: Iterable[int]) -> ctypes.Array[ctypes.c_int64]:
    listed = list(values)
    return (ctypes.c_int64 * len(listed))(*listed)


class _Table:
    """Rules in the order in which the guard applies them: a tuple comes before its items."""

    def __init__(self, launch: Launch, facts: Facts) -> None:
        self.rules: list[Rule] = []
        self.objects: list[object] = []  # that the rules point to
        self.word_count = len(_GEOMETRY_WORDS) * len(launch.geometry.ndrange)
        self._written = facts.written
        self._leaves: dict[Path, Rule] = {}
        self._add(launch.args, 0, 0, kind=records.TUPLE, length=len(launch.args))
        self._add_constant(launch.given_groupsize, 0, 0)
        for position, spec in enumerate(launch.specialization.arguments):
            self._add_argument(launch.args[position], spec, records.ARGUMENTS_RULE, (position,))

    def word_of(self, parameter: Parameter) -> int:
        role, _, path, axis = parameter
        if role in _GEOMETRY_WORDS:
            return len(_GEOMETRY_WORDS) * axis + _GEOMETRY_WORDS.index(role)
        rule = self._leaves[path]
        offsets = {"shape": 1 + axis, "stride": 1 + rule.length + axis}
        return rule.output + offsets.get(role, role in _SECOND_WORD_ROLES)

    def _add(self, value: object, parent: int, position: int, expected: object = None, **fields: int) -> Rule:
        self.objects += [type(value), expected]
        rule = Rule(type=id(type(value)), parent=parent, position=position, expected=id(expected), **fields)
        self.rules.append(rule)
        return rule

    def _add_constant(self, value: Any, parent: int, position: int) -> None:
        if isinstance(value, tuple):
            number = len(self.rules)
            self._add(value, parent, position, kind=records.TUPLE, length=len(value))
            for inner, item in enumerate(value):
                self._add_constant(item, number, inner)
            return
        if isinstance(value, list) or hasattr(type(value), "__dlpack__"):
            raise _Unsupported  # a groupsize that can change in place
        kind = records.EQUAL if matches_by_value(value) else records.IDENTICAL
        self._add(value, parent, position, value, kind=kind)

    def _add_argument(self, value: Any, spec: ArgumentSpec, parent: int, path: Path) -> None:
        if isinstance(spec, StaticSpec):
            self._add_constant(value, parent, path[-1])
        elif isinstance(spec, TupleSpec):
            number = len(self.rules)
            self._add(value, parent, path[-1], kind=records.TUPLE, length=len(value))
            for position, item in enumerate(spec.items):
                self._add_argument(value[position], item, number, (*path, position))
        elif isinstance(spec, ArraySpec):
            fields = _array_fields(value, spec, path in self._written)
            self._add_leaf(path, self._add(value, parent, path[-1], spec.dtype, **fields), 1 + 2 * spec.ndim)
        else:
            self._add_leaf(path, self._add(value, parent, path[-1], **_scalar_fields(value, spec)), 2)

    def _add_leaf(self, path: Path, rule: Rule, words: int) -> None:
        rule.output = self.word_count
        self.word_count += words
        self._leaves[path] = rule


def _array_fields(value: object, spec: ArraySpec, written: bool) -> dict[str, int]:
    if not isinstance(value, np.ndarray):
        raise _Unsupported
    return {
        "kind": records.ARRAY,
        "length": spec.ndim,
        "itemsize": spec.dtype.itemsize,
        "layout": records.LAYOUTS[spec.layout],
        "unit_stride": spec.unit_stride,
        "own_alignment": spec.dtype.alignment,
        "alignment": spec.alignment,
        "written": written,
        "const": spec.const,
    }


def _scalar_fields(value: object, spec: ScalarSpec) -> dict[str, int]:
    kind = _SCALAR_KINDS.get(type(value))
    if kind is None or (kind == records.INTEGER and spec.dtype.kind == "u"):
        raise _Unsupported
    bits = min(8 * spec.dtype.itemsize, 64)
    limit = min(np.iinfo(spec.dtype).max + 1, SMALL_LIMIT) if spec.dtype.kind in "iu" else 0
    return {"kind": kind, "mask": (1 << bits) - 1, "small_limit": limit, "is_small": spec.small}
