"""Compiles the checker once, and loads it into this process."""

from __future__ import annotations

import ctypes
from functools import cache

from numba_ka import disk_cache
from numba_ka.native import jit
from numba_ka.targets.cpu.native.library import keep_forever

HOOKS = (
    *("ka_touch", "ka_absent_lane", "ka_barrier", "ka_subgroup_barrier", "ka_fence"),
    *("ka_surprise", "ka_new_generation", "ka_changed", "ka_is_stale"),
)
_EXPORTS = (*HOOKS, "ka_run_groups", "ka_release")
_OPTIMIZATION = 2


def _compile_image() -> bytes:
    from numba_ka.native.translate import translate
    from numba_ka.targets.debug.native import cells, hooks, ordering

    text = translate((ordering, cells, hooks), jit.host().triple, _EXPORTS)
    return jit.compile_object(text, jit.host(), _OPTIMIZATION)


class Checker:
    def __init__(self) -> None:
        key = f"checker {jit.host()}"
        image = disk_cache.load(key)
        if image is None:
            image = _compile_image()
            disk_cache.store(key, image)
        self._code = jit.Loaded(image, _EXPORTS, jit.system_symbols(("malloc", "free")))
        self.hooks = {name: self._code.addresses[name] for name in HOOKS}
        self.run_groups = self._code.addresses["ka_run_groups"]
        self.release = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self._code.addresses["ka_release"])
        keep_forever(self)


@cache
def checker() -> Checker:
    return Checker()
