"""Pickles kernels and helpers: by name where another process can import them, and otherwise by value."""

from __future__ import annotations

import io
import pickle
import sys
from functools import lru_cache, reduce
from typing import Any

from numba_ka.language.helpers import Function


def reduce_wrapper(wrapper: Any) -> str | tuple[Any, ...]:
    """The result of `__reduce__` for a kernel or a helper."""
    if is_importable(wrapper):
        return str(wrapper.__qualname__)

    from numba import cloudpickle

    from numba_ka.runtime.kernel import Kernel

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if not isinstance(value, Kernel | Function) or is_importable(value):
                return super().reducer_override(value)
            settings = (value.settings,) if isinstance(value, Kernel) else ()
            return type(value), (value.py_func, *settings)

    stream = io.BytesIO()
    Pickler(stream).dump(wrapper)
    return _rebuild, (stream.getvalue(),)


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
