"""What the arguments of a derivative must be like."""

from __future__ import annotations

from itertools import combinations
from types import SimpleNamespace
from typing import Any

import numpy as np

from numba_ka.errors import LaunchError
from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.launch import Path
from numba_ka.runtime.prepare import Prepared
from numba_ka.runtime.staging import may_overlap_itself
from numba_ka.specialization import ScalarSpec, leaves

_REALS = (np.dtype(np.float32), np.dtype(np.float64))
_INEXACT = (*_REALS, np.dtype(np.complex64), np.dtype(np.complex128))
_MOST_WORK: Any = 10**5  # that NumPy may spend to tell interleaved arrays apart


def pairs_of(prepared: Prepared) -> dict[Path, Path]:
    """The path of each value that takes part, and that of its derivative."""
    derivative = prepared.launch.specialization.options.derivative
    assert derivative is not None
    return {path: (derivative.first + number,) for number, path in enumerate(derivative.paths)}


def check_duals(prepared: Prepared) -> None:
    views, specs = prepared.launch.arrays, dict(leaves(prepared.launch.specialization.arguments))
    for path, partner in pairs_of(prepared).items():
        subject, spec = f"argument {prepared.arguments.name(path)} is a ka.Dual", specs.get(path)
        is_scalar = isinstance(spec, ScalarSpec)
        if spec is None or spec.dtype not in (_REALS if is_scalar else _INEXACT):
            found = (
                "a constant, such as a ka.Static one, or a tuple"
                if spec is None
                else f"of dtype {spec.dtype}"
            )
            raise LaunchError(
                f"{subject}, but its value is {found}; only float32, float64 and complex arrays, and real "
                "float scalars, take part: convert it, or pass it as it is"
            )
        shape, dtypes = ((), _REALS) if is_scalar else (views[path].shape, (spec.dtype,))
        given = views.get(partner)
        if given is None or given.shape != shape or given.dtype not in dtypes:
            found = "no array" if given is None else f"{given.dtype} with shape {given.shape}"
            raise LaunchError(
                f"{subject}, whose derivative must be a {spec.dtype} array with shape {shape}, "
                f"but is {found}; start from np.zeros({shape}, np.{spec.dtype})"
            )


def check_memory(prepared: Prepared, kernel_writes: frozenset[Path], temporaries: dict[Path, Any]) -> None:
    """Refuses the overlaps that would make a derivative wrong. Some arrays get copied to `temporaries`."""
    views, name, pairs = prepared.launch.arrays, prepared.arguments.name, pairs_of(prepared)
    derivative = prepared.launch.specialization.options.derivative
    assert derivative is not None
    changed = {pairs[path] for path in pairs if derivative.reverse or path in kernel_writes}
    for path, view in views.items():
        is_written = path in changed or (path in kernel_writes and not derivative.reverse)
        if is_written and view.readonly:
            raise LaunchError(f"argument {name(path)} is read-only, but it must be written; pass a copy")
        matters = path in changed or (path in kernel_writes and (derivative.reverse or path in pairs))
        if matters and may_overlap_itself(view):
            raise LaunchError(f"argument {name(path)} repeats elements, as a broadcast does; pass a copy")
    summed = {pairs[path] for path in pairs if path not in kernel_writes}
    for one, other in () if prepared.launch.specialization.disjoint else combinations(views, 2):
        both = {one, other}
        is_one_sum = both <= summed and temporaries.get(one) is temporaries.get(other)
        is_harmless = both.isdisjoint(changed | kernel_writes) or is_one_sum
        has_no_part = not derivative.reverse and all(views[path].dtype.kind in "biu" for path in both)
        if not (is_harmless or has_no_part) and _share_memory(views[one], views[other]):
            raise LaunchError(
                f"arguments {name(one)} and {name(other)} overlap, and one of them is written, so the "
                "derivative could not follow a value from one to the other; pass a copy for one of them"
            )


def _share_memory(one: ArrayView, other: ArrayView) -> bool:
    def outline(view: ArrayView) -> Any:
        """An array that is never read. An offset into a buffer may be 0, which NumPy would refuse."""
        form = {"shape": view.shape, "strides": view.strides, "typestr": f"|V{view.dtype.itemsize}"}
        interface = {"data": (view.address + 4096, True), "version": 3, **form}
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    try:
        return one.space == other.space and np.shares_memory(outline(one), outline(other), _MOST_WORK)
    except np.exceptions.TooHardError:
        return True
