"""One compile at a time. A fork waits for it, since the child would inherit LLVM's locks half taken."""

import gc
import logging  # noqa: F401  Its fork handler must come after ours, since a compile may need its lock.
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

compiling = threading.RLock()


@contextmanager
def collector_paused() -> Iterator[None]:
    """A compile makes so many objects that Python would search the whole heap for cycles again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _release_in_child() -> None:
    compiling._at_fork_reinit()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiling.acquire, after_in_parent=compiling.release, after_in_child=_release_in_child
    )
