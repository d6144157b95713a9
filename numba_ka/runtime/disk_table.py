"""Entries on disk that depend on reads. A key leads to scripts of reads, and their outcomes to an entry."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numba_ka import disk_cache
from numba_ka.dependencies.trace import Trace

_MOST_SCRIPTS = 16  # of one key; each may cost a replay


def find(key: str, roots: Sequence[Any]) -> tuple[Any, Trace] | None:
    """The value whose reads give in this process what they gave in the one that stored it."""
    for script in disk_cache.load(key) or ():
        trace = Trace(roots)
        if not trace.replay(script) or (digest := trace.digest) is None:
            continue
        if (value := disk_cache.load(f"{key} {digest}")) is not None:
            return value, trace
    return None


def add(key: str, trace: Trace, value: Any) -> None:
    if (digest := trace.digest) is None:
        return
    scripts = disk_cache.load(key) or []
    if trace.script not in scripts:
        disk_cache.store(key, [trace.script, *scripts][:_MOST_SCRIPTS], trim=False)
    disk_cache.store(f"{key} {digest}", value)
