"""Printing from a kernel."""

from __future__ import annotations

from numba_ka.language._stub import intrinsic


@intrinsic
def print(*values: object, sep: str = " ", end: str = "\n") -> None:
    """Write one whole line to `sys.stdout`, by the time the launch is waited for."""
    raise NotImplementedError
