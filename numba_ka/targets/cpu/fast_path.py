"""Writes the table from which `native.guard` reads the objects of launches like a given one."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from numba_ka.interface import fit
from numba_ka.interface.base import Shortcut
from numba_ka.interface.launch import Launch, Path
from numba_ka.targets.cpu.entry import Entry
from numba_ka.targets.cpu.native import records
from numba_ka.targets.cpu.native.library import library
from numba_ka.targets.cpu.native.records import Guard, Rule

_FORMS = {"tuple": records.TUPLE, "equal": records.EQUAL, "identical": records.IDENTICAL}
_NUMBERS: dict[type, int] = {
    **dict.fromkeys((int, bool), records.INTEGER),
    **dict.fromkeys((complex, np.complex128), records.COMPLEX),
    np.complex64: records.COMPLEX64,
    **dict.fromkeys((float, *(np.dtype(code).type for code in "?bBhHiIlLqQfd")), records.BITS),
}


def make_shortcut(
    launch: Launch, written: Collection[Path], make_entry: Callable[[], Entry]
) -> Shortcut | None:
    try:
        kinds = fit.kinds(launch)
        rules = [_rule(kind, kind.path in written) for kind in kinds]
    except fit.Unsupported:
        return None
    entry, numbers = make_entry(), {kind.path: number for number, kind in enumerate(kinds)}
    objects: list[object] = []  # that the rules point to
    for (path, form, sample, spec), rule in zip(kinds, rules, strict=True):
        expected = spec.dtype if form == "array" else sample if form in ("equal", "identical") else None
        objects += type(sample), expected
        rule.type, rule.expected, rule.output = id(type(sample)), id(expected), entry.first_words.get(path, 0)
        if path in ((), fit.GROUPSIZE):
            rule.parent, rule.position = records.NO_PARENT, 2 * len(path)
        else:
            rule.parent, rule.position = numbers[path[:-1]], path[-1]
    guard = Guard(
        guarded=entry.address,
        rules=entry.table(Rule, rules),
        rule_count=len(rules),
        tuple_type=id(tuple),
        range_type=id(range),
        bool_type=id(bool),
    )
    return library().builtin("run_guarded", guard.address, entry, guard, objects)


def _rule(kind: fit.Kind, written: bool) -> Rule:
    _, form, sample, spec = kind
    if form in _FORMS:
        return Rule(kind=_FORMS[form], length=len(sample) if form == "tuple" else 0)
    if form == "array" and isinstance(sample, np.ndarray):
        return Rule(kind=records.ARRAY, length=spec.ndim, written=written)
    reading = _NUMBERS.get(type(sample))
    if reading is None or (reading == records.INTEGER and spec.dtype.kind == "u"):
        raise fit.Unsupported
    bits = min(8 * spec.dtype.itemsize, 64)
    return Rule(kind=reading, mask=(1 << bits) - 1, sign=(spec.dtype.kind == "i") << (bits - 1))
