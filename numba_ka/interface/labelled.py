"""The memory of pandas' and xarray's objects. Neither package is imported here."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

_CLASSES = {"pandas": ("Series", "DataFrame", "Index"), "xarray": ("DataArray", "Variable", "Dataset")}


def _is_from(package: str, value: object) -> bool:
    module = sys.modules.get(package)
    return module is not None and isinstance(
        value, tuple([getattr(module, n, ()) for n in _CLASSES[package]])
    )


def is_labelled(value: object) -> bool:
    return _is_from("pandas", value) or _is_from("xarray", value)


def problem(value: Any) -> str | None:
    """Why such an object has no one NumPy array behind it, and the remedy."""
    kind = type(value).__name__
    if _is_from("pandas", value):
        dtypes = list(dict.fromkeys(value.dtypes if value.ndim == 2 else [value.dtype]))
        if len(dtypes) > 1:
            listed = ", ".join(map(str, dtypes))
            return f"is a {kind} of several dtypes ({listed}); pass its columns, or .to_numpy(dtype)"
        if dtypes and not isinstance(dtypes[0], np.dtype):
            return f"is a {kind} of pandas' own dtype {dtypes[0]}; pass .to_numpy(dtype, na_value=...)"
        return None
    if hasattr(type(value), "data_vars"):
        return f"is a {kind}; pass its variables, as in dataset['name']"
    if value.chunks is not None:
        return f"is a {kind} of chunks that are not in memory; call .load() first"
    if not isinstance(data := value.data, np.ndarray):
        return f"is a {kind} around a {type(data).__name__}; pass its .data"
    return None


def memory_of(value: Any) -> tuple[np.ndarray[Any, Any], bool]:
    """The elements of an object that has no `problem`, and whether they are a copy."""
    first, second = (value.values for _ in range(2))
    if _is_index(value):
        first = first.view()
        first.flags.writeable = False
    return first, first.size > 0 and not np.may_share_memory(first, second)


def _is_index(value: Any) -> bool:
    """Labels must not change, though their memory may be writable."""
    if _is_from("pandas", value):
        return isinstance(value, sys.modules["pandas"].Index)
    return isinstance(getattr(value, "variable", value), sys.modules["xarray"].IndexVariable)


def stamp(value: Any) -> tuple[Any, ...]:
    """Where the elements are, and then their form. An assignment may move them, as pandas copies on write."""
    if problem(value):
        return None, None
    array = value.values
    return array.__array_interface__["data"], array.strides, array.shape, array.dtype


def write_remedy(value: object) -> str | None:
    """For an object whose memory is read-only."""
    if not _is_from("pandas", value):
        return None
    return "pandas copies on write, so pass x.to_numpy(copy=True), and assign that back afterwards"
