"""Writes the table from which `native.guard` reads the objects of launches like a given one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from numba_ka.interface import fit, torch_tensors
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
        if rule.kind == records.TENSOR:
            expected = torch_tensors.host_reader(sample.dtype, path in written)
        objects += type(sample), expected
        rule.type, rule.expected, rule.output = id(type(sample)), id(expected), entry.first_words.get(path, 0)
        rule.is_updated = path in entry.updated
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
    shortcut = library().builtin("run_guarded", guard.address, entry, guard, objects)
    tensors = [kind.path for kind in kinds if kind.path in written and torch_tensors.is_tensor(kind.sample)]
    return _telling_autograd(shortcut, tensors) if tensors else shortcut


def _telling_autograd(shortcut: Shortcut, written: Sequence[Path]) -> Shortcut:
    bump = torch_tensors.version_bumper()

    def launch(args: Any, ndrange: Any, groupsize: Any, stream: Any) -> bool:
        launched = True  # a kernel that raises may have written too
        try:
            launched = shortcut(args, ndrange, groupsize, stream)
            return launched
        finally:
            for path in written if launched else ():
                tensor = args
                for position in path:
                    tensor = tensor[position]
                bump(tensor)

    return launch


def _rule(kind: fit.Kind, written: bool) -> Rule:
    _, form, sample, spec = kind
    if form in _FORMS:
        return Rule(kind=_FORMS[form], length=len(sample) if form == "tuple" else 0)
    if form == "array" and isinstance(sample, np.ndarray):
        return Rule(kind=records.ARRAY, length=spec.ndim, written=written)
    if form == "array" and torch_tensors.is_plain(sample):
        return Rule(kind=records.TENSOR, length=spec.ndim, element_bytes=spec.dtype.itemsize)
    reading = _NUMBERS.get(type(sample))
    if reading is None or (reading == records.INTEGER and spec.dtype.kind == "u"):
        raise fit.Unsupported
    bits = min(8 * spec.dtype.itemsize, 64)
    return Rule(kind=reading, mask=(1 << bits) - 1, sign=(spec.dtype.kind == "i") << (bits - 1))
