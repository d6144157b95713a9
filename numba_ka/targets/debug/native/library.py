"""The checker, loaded into this process."""

from __future__ import annotations

import ctypes
from functools import cache

from numba_ka.native.loader import Library

HOOKS = (
    *("ka_touch", "ka_absent_lane", "ka_barrier", "ka_subgroup_barrier", "ka_fence", "ka_renew"),
    *("ka_surprise", "ka_new_generation", "ka_changed", "ka_is_stale"),
)
_LIBRARY = Library(
    tuple(f"{__package__}.{module}" for module in ("ordering", "cells", "tallies", "hooks")),
    (*HOOKS, "ka_run_groups", "ka_release"),
    hot=True,
)


class Checker:
    def __init__(self) -> None:
        addresses = _LIBRARY.load()
        self.hooks = {name: addresses[name] for name in HOOKS}
        self.run_groups = addresses["ka_run_groups"]
        self.release = ctypes.CFUNCTYPE(None, ctypes.c_int64)(addresses["ka_release"])


@cache
def checker() -> Checker:
    return Checker()
