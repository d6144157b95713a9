"""The arguments of a `numba.cuda` launch, as those of a `ka` launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from numba_ka.cuda_compat.arrays import DeviceArray
from numba_ka.errors import LaunchError
from numba_ka.interface.arrays import host_array
from numba_ka.interface.base import DeviceBackend
from numba_ka.interface.registry import locate
from numba_ka.numba_bridge import cuda

_UNCHANGED = frozenset([np.ndarray, int, float, bool])


def unwrap(value: Any) -> Any:
    kind = type(value)
    if kind in _UNCHANGED:
        return value
    if kind is DeviceArray:
        return value.memory
    if isinstance(value, tuple):
        items = map(unwrap, value)
        return kind._make(items) if hasattr(kind, "_fields") else tuple(items)
    if isinstance(value, np.void):
        return _record_view(value)
    if (transfer := cuda.transfer_of(value)) is not None:
        keeps_original = transfer == "In" and isinstance(value.value, np.ndarray | np.void)
        return unwrap(value.value.copy(order="K") if keeps_original else value.value)
    if (memory := cuda.simulated_memory(value)) is not None:
        return memory
    return value


def _record_view(record: np.void) -> np.ndarray[Any, Any]:
    """A 0-d array through which the kernel's writes reach `record`."""
    return np.ndarray((), record.dtype, np.asarray(_Bytes(record)))


class _Bytes:
    """NumPy exports a record's own memory as read-only, and copies it on most other ways."""

    def __init__(self, record: np.void) -> None:
        self.record = record
        address = np.frombuffer(record.data, np.uint8).ctypes.data
        data = address, not record.flags.writeable
        self.__array_interface__ = {"shape": (record.itemsize,), "typestr": "|u1", "data": data, "version": 3}


def _type_of(value: Any) -> Any:
    from numba import typeof, types

    from numba_ka.numba_bridge import types as numba_types

    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(_type_of, value)), type(value))
    array: Any = None if np.isscalar(value) else host_array(value)
    if array is None and isinstance(home := locate(value), DeviceBackend):
        array = home.view(value, None)
    if array is None:
        return types.float32 if isinstance(value, np.float16) else typeof(value)
    element = types.float16 if array.dtype == np.float16 else numba_types.from_dtype(array.dtype)
    return element if array.dtype.names and not array.shape else types.Array(element, len(array.shape), "A")


def _any_layout(formal: Any) -> Any:
    from numba import types

    if isinstance(formal, types.BaseTuple):
        return types.BaseTuple.from_types(
            list(map(_any_layout, formal)), getattr(formal, "instance_class", None)
        )
    if isinstance(formal, types.Array):
        return types.Array(formal.dtype, formal.ndim, "A")
    return types.float32 if formal == types.float16 else formal


def _cast(value: Any, formal: Any) -> Any:
    from numba import types

    if isinstance(formal, types.BaseTuple):
        items = map(_cast, value, formal)
        return type(value)._make(items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(formal, types.Number | types.Boolean):
        return np.asarray(value).astype(formal.name)[()]
    return value


def _with_declared_sign(value: Any, formal: Any) -> Any:
    """Given one signature, `numba.cuda` reads any array's bits as declared. Here only signs may differ."""
    element = getattr(formal, "dtype", None)
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.dtype.isnative:
        fits = hasattr(element, "signed") and getattr(element, "bitwidth", 0) == 8 * value.itemsize
        return value.view(str(element)) if fits else value
    return value


class Declared:
    """A kernel's declared signatures. A launch casts its numbers to the one that fits best."""

    def __init__(self, signatures: Sequence[Any]) -> None:
        self._signatures = signatures
        self._chosen: dict[tuple[Any, ...], Any] = {}

    def cast(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(self._signatures) == 1 and len(args) == len(self._signatures[0].args):
            args = tuple(map(_with_declared_sign, args, self._signatures[0].args))
        try:
            given = tuple(map(_type_of, args))
        except (ValueError, NotImplementedError):
            return args  # the launch will name the argument that no kernel can take
        if given not in self._chosen:
            self._chosen[given] = self._choose(given)
        return tuple(map(_cast, args, self._chosen[given]))

    def _choose(self, given: tuple[Any, ...]) -> Any:
        from numba import types

        from numba_ka.numba_bridge.types import best_signature

        loose = {types.none(*map(_any_layout, signature.args)): signature for signature in self._signatures}
        chosen = best_signature(list(loose), given)
        if chosen is None:
            declared = " or ".join(f"({', '.join(map(str, s.args))})" for s in self._signatures)
            raise LaunchError(
                f"it is declared for {declared}, but got ({', '.join(map(str, given))}); "
                "convert the arguments, or add a signature"
            )
        return loose[chosen].args
