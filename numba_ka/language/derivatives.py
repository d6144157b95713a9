"""What a kernel says about its own derivative."""

from __future__ import annotations

from typing import TypeVar

from numba_ka.language.helpers import function

T = TypeVar("T")


@function
def stop_gradient(value: T) -> T:
    """`value`, as a constant for `ka.jvp` and `ka.vjp`: a number, a tuple, or a copy of a small array."""
    return value
