"""The number of threads that a program has asked Numba to use."""

from __future__ import annotations

import sys


def thread_limit() -> int | None:
    """What `numba.set_num_threads` lowered it to. Asking before then would start Numba's own threads."""
    parallel = sys.modules.get("numba.np.ufunc.parallel")
    if parallel is None or not getattr(parallel, "_is_initialized", False):
        return None
    count = parallel._get_num_threads()
    return count if 0 < count < parallel.NUM_THREADS else None
