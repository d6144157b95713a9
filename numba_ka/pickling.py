"""Pickles kernels and helpers: by name where another process can import them, and otherwise by value."""

from __future__ import annotations

import pickle
import sys
from functools import lru_cache, reduce
from typing import Any


class Wrapper:
    """What a decorator makes of a user's function."""

    def _constructor_arguments(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def __reduce__(self) -> str | tuple[Any, ...]:
        if is_importable(self):
            return vars(self)["__qualname__"]
        from numba_ka.numba_bridge.by_value import dumps

        return _rebuild, (dumps(self, _by_value),)


def _by_value(part: object) -> tuple[Any, ...] | None:
    if isinstance(part, Wrapper) and not is_importable(part):
        return type(part), part._constructor_arguments()
    return None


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
