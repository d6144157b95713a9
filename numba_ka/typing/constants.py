"""Python values that a kernel may read: literals, globals, defaults and `Static` arguments."""

from __future__ import annotations

from enum import Enum
from types import EllipsisType, ModuleType, NoneType, UnionType
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import element_types, limits
from numba_ka.dependencies import observed
from numba_ka.numba_bridge import types as numba_types
from numba_ka.numba_bridge.jitclasses import is_jitclass
from numba_ka.typing.global_arrays import PassedArray
from numba_ka.typing.types import Array, Known, Range, Refusal, Slice, TooLarge, Tuple, Type, loaded_type

# Objects whose attributes cannot change, or are watched for change, so that a kernel may read them.
NAMESPACES = (ModuleType, Enum, np.dtype, np.finfo, np.iinfo, nb.Type)
_IMMUTABLE = (*NAMESPACES, str, NoneType, EllipsisType, UnionType)


def type_of(value: Any, name: str = "a constant", *, freeze: bool = False) -> Type:
    """The type of a Python value. With `freeze`, a mutable one is taken as it is now instead of refused."""
    if isinstance(value, PassedArray):
        return value.type
    if isinstance(value, tuple):
        if excess := limits.tuple_excess(value):
            raise TooLarge(excess)
        members = tuple(type_of(item, name, freeze=freeze) for item in value)
        return Tuple(members, type(value) if hasattr(value, "_fields") else None)
    if isinstance(value, range | slice):
        bounds = tuple(type_of(bound, name) for bound in (value.start, value.stop, value.step))
        return Range(bounds) if isinstance(value, range) else Slice(bounds)
    if element_types.is_scalar(value) or isinstance(value, _IMMUTABLE) or callable(value):
        return Known(value)
    if not freeze:
        kind = type(value).__name__
        problem = f"a mutable {kind}, and a kernel would not see it change"
        if is_jitclass(type(value)):
            raise Refusal(f"{name} is {problem}. Pass it as an argument, whose fields each launch reads.")
        if isinstance(value, bytes | frozenset):
            problem = f"a {kind} object, which a kernel cannot read"
        raise Refusal(
            f"{name} is {problem}. Make it a NumPy array, a tuple or a frozen dataclass, "
            "or pass its arrays and numbers as arguments."
        )
    if isinstance(value, np.ndarray):
        reason = f"{name} is a constant table"
        return Array(value.dtype, value.dtype.alignment, frozenset([name]), reason, value.ndim)
    return Known(value)


def as_dtype(type_: Type) -> np.dtype[Any]:
    """The dtype that a constant names, such as `np.float32`, `x.dtype`, `float` or `numba.int32`."""
    value = type_.value if isinstance(type_, Known) else None
    value = getattr(value, "instance_type", value)
    if isinstance(value, nb.Type):
        return numba_types.as_dtype(getattr(value, "dtype", value) if isinstance(value, nb.DType) else value)
    if isinstance(value, np.dtype | type | str):
        try:
            dtype = observed.call(np.dtype, value)
        except TypeError:
            pass
        else:
            _check_storable(dtype)
            return dtype
    raise Refusal(
        f"expected a dtype that is known at compile time, such as np.float32 or x.dtype, not {type_}."
    )


def _check_storable(dtype: np.dtype[Any]) -> None:
    if dtype.names is None:
        loaded_type(dtype)
    for name in dtype.names or ():
        if not element_types.is_opaque(dtype[name].base):
            _check_storable(dtype[name].base)
