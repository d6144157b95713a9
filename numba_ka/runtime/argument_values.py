"""What a launch can take as a number, a constant or an array, and why it refuses anything else."""

from __future__ import annotations

import dataclasses
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from numba_ka import element_types, limits, structures
from numba_ka.dependencies.libraries import is_library
from numba_ka.dual import Dual
from numba_ka.errors import LaunchError
from numba_ka.interface import fit, labelled
from numba_ka.interface.arrays import Restrided, host_array, record_view
from numba_ka.interface.base import Backend
from numba_ka.interface.registry import locate
from numba_ka.specialization import ScalarSpec

_REMEDIES = {
    list: "make it an array with np.asarray(...), or a tuple",
    dict: "pass its values as separate arguments, or as a named tuple or frozen dataclass",
    str: "annotate the parameter with ka.Static",
    Dual: "launch ka.jvp(kernel) or ka.vjp(kernel) with it, or pass its .value",
    range: "pass its start and stop as numbers",
}


class Unfit(Exception):
    """Its message follows the name of the argument."""


def is_always_constant(value: object) -> bool:
    return value is None or callable(value) or isinstance(value, np.dtype | Enum)


def can_be_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(can_be_constant, value))
    return is_always_constant(value) or element_types.is_scalar(value) or isinstance(value, str | ModuleType)


def check_dtype(dtype: np.dtype[Any]) -> None:
    if problem := element_types.dtype_problem(dtype):
        raise Unfit(problem)


def scalar(value: Any) -> tuple[Any, ScalarSpec]:
    """As a Python number."""
    dtype = None
    if isinstance(value, np.generic):
        check_dtype(dtype := value.dtype)
        value = value.item()
    if isinstance(value, bool):
        return value, ScalarSpec(np.dtype(np.bool_))
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise Unfit("does not fit in 64 bits; pass it as a float")
        return value, fit.integer_spec(value, dtype)
    if dtype is None:
        dtype = np.dtype(np.float64 if isinstance(value, float) else np.complex128)
        return value, ScalarSpec(dtype, weak=True)
    return value, ScalarSpec(dtype)


def foreign_array(value: Any) -> tuple[Any, Backend | None]:
    """A NumPy array over its memory; or a device array, and its back end."""
    if isinstance(value, np.ndarray) and hasattr(value, "filled"):
        raise Unfit("is a masked array, whose mask a kernel cannot see; pass .data and .mask")
    if isinstance(value, np.void):
        check_dtype(value.dtype)
        return record_view(value), None
    try:
        if (array := host_array(value)) is not None:
            return array, None
        if labelled.is_labelled(value):
            raise Unfit(labelled.problem(value))
        if (home := locate(value.base if isinstance(value, Restrided) else value)) is not None:
            return value, home
    except LaunchError as error:
        raise Unfit(f"cannot be used: {error.message}") from error
    raise Unfit(f"is a {type(value).__name__}, which a kernel cannot take; {_remedy(value)}")


def _remedy(value: object) -> str:
    if dataclasses.is_dataclass(value):
        return "declare its class with @dataclass(frozen=True)"
    remedies = (remedy for kind, remedy in _REMEDIES.items() if isinstance(value, kind))
    return next(remedies, "kernels take arrays, numbers, tuples, frozen dataclasses, None and functions")


def with_stand_ins(value: Any, is_self: bool = False) -> Any:
    """An argument with a stand-in for each structure in it. A method's `self` may be any object."""
    if isinstance(value, tuple):
        if limits.tuple_excess(value):
            return value
        items = [with_stand_ins(item) for item in value]
        is_same = all(new is old for new, old in zip(items, value, strict=True))
        return value if is_same else tuple.__new__(type(value), items)
    if (structures.is_structure(value) or (is_self and _is_own_object(value))) and not _is_array(value):
        return structures.stand_in(value, with_stand_ins, _field_problem)
    return value


def _is_own_object(value: object) -> bool:
    is_constant = isinstance(value, type | FunctionType | Enum) or hasattr(value, "py_func")
    return not (is_library(value) or is_constant or element_types.is_scalar(value))


def _is_array(value: object) -> bool:
    """A dataclass may be one too. One that cannot be used counts, so that the launch says why."""
    try:
        return bool(foreign_array(value))
    except Unfit as unfit:
        return unfit.__cause__ is not None or isinstance(value, np.ndarray) or labelled.is_labelled(value)


def _field_problem(value: Any) -> str | None:
    if isinstance(value, Dual):
        return None
    if isinstance(value, tuple):
        problem = limits.tuple_excess(value) or next(filter(None, map(_field_problem, value)), None)
        return problem and f"has an item that {problem}"
    try:
        if element_types.is_scalar(value):
            scalar(value)
        elif not can_be_constant(value) and (found := foreign_array(value))[1] is None:
            check_dtype(found[0].dtype)
    except Unfit as unfit:
        return str(unfit)
    return None
