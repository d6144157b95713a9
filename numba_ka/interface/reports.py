"""Turns the records that a kernel leaves for the host into printed lines and exceptions."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts

_printing = threading.RLock()


def _unlock_in_child() -> None:
    global _printing
    _printing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)


def deliver(kernel: str, facts: Facts, records: Iterable[tuple[int, Sequence[int]]]) -> None:
    """Print each line among `records`, then raise the first error.

    A record is an index into `facts.reports` and that site's words.
    """
    lines = []
    error = None
    for index, words in records:
        site: Any
        site, location = facts.reports[index]
        if not site.fatal:
            lines.append(site.text(words))
        elif error is None:
            error = site.exception(words, kernel, location)
    if lines and sys.stdout is not None:
        with _printing:
            sys.stdout.write("".join(lines))
    if error is not None:
        raise error
