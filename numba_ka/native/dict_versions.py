"""Lets code that does not hold the GIL see whether a dict has changed."""

from __future__ import annotations

import atexit
import ctypes
import sys
from functools import cache
from typing import Any

from numba_ka.native.loader import keep_forever, python_function


def version_address(watched: dict[Any, Any]) -> int:
    """The address of a word that grows whenever the dict changes. It is good for ever."""
    keep_forever(watched)
    if sys.version_info < (3, 14):
        return id(watched) + object.__basicsize__ + 8  # `ma_version_tag`
    watcher, changes = _watcher()
    watch, unwatch = (
        python_function(name, ctypes.c_int, ctypes.c_int, ctypes.py_object)
        for name in ("PyDict_Watch", "PyDict_Unwatch")
    )
    watch(watcher, watched)
    atexit.register(unwatch, watcher, watched)
    return ctypes.addressof(changes)


@cache
def _watcher() -> tuple[int, ctypes.c_int64]:
    changes = ctypes.c_int64()

    def count(*_: object) -> int:
        changes.value += 1
        return 0

    callback = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, *[ctypes.c_void_p] * 3)(count)
    keep_forever((callback, changes))
    return python_function("PyDict_AddWatcher", ctypes.c_int, ctypes.c_void_p)(callback), changes
