"""The number of threads that a program has asked Numba to use."""

from __future__ import annotations

import ctypes
import sys
from importlib import import_module
from typing import Any

_MODULE = "numba.np.ufunc.parallel"


def _started() -> Any:
    """Asking for the count before Numba has started its own threads would start them."""
    parallel = sys.modules.get(_MODULE)
    return parallel if getattr(parallel, "_is_initialized", False) else None


def thread_limit() -> int | None:
    """What `numba.set_num_threads` lowered it to."""
    if (parallel := _started()) is None:
        return None
    count = parallel._get_num_threads()
    return count if 0 < count < parallel.NUM_THREADS else None


def native_limit() -> tuple[int, int]:
    """The address of a C function for this thread's count, and the count that is no limit; or zeros."""
    if (parallel := _started()) is None:
        return 0, 0
    return ctypes.cast(parallel._get_num_threads, ctypes.c_void_p).value or 0, parallel.NUM_THREADS


def namespace() -> dict[str, Any]:
    """A dict that changes when `native_limit` does."""
    return vars(import_module(_MODULE))
