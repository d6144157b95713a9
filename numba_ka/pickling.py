"""Pickles kernels and helpers: by name where another process can import them, and otherwise by value."""

from __future__ import annotations

import io
import pickle
import sys
from functools import lru_cache, reduce
from typing import Any


class Wrapper:
    """What a decorator makes of a user's function."""

    py_func: Any

    def _constructor_arguments(self) -> tuple[Any, ...]:
        return (self.py_func,)

    def __reduce__(self) -> str | tuple[Any, ...]:
        return vars(self)["__qualname__"] if is_importable(self) else (_rebuild, (_by_value(self),))


def _by_value(wrapper: Wrapper) -> bytes:
    from numba import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if not isinstance(value, Wrapper) or is_importable(value):
                return super().reducer_override(value)
            return type(value), value._constructor_arguments()

    stream = io.BytesIO()
    Pickler(stream).dump(wrapper)
    return stream.getvalue()


def is_importable(wrapper: Any) -> bool:
    if wrapper.__module__ in ("__main__", "__mp_main__"):
        return False
    module: Any = sys.modules.get(wrapper.__module__)
    return (
        reduce(lambda owner, name: getattr(owner, name, None), wrapper.__qualname__.split("."), module)
        is wrapper
    )


@lru_cache(maxsize=64)
def _rebuild(payload: bytes) -> Any:
    """A worker receives the same kernel with every task, and should load its code once."""
    return pickle.loads(payload)
