"""An argument that takes part in a derivative."""

from __future__ import annotations

from typing import Any


class Dual:
    """A float array or scalar, with its tangent for `ka.jvp` or its cotangent for `ka.vjp`.

    `derivative` is an array of the value's shape and dtype. For a scalar it is a 0-d array.
    """

    __slots__ = ("derivative", "value")

    def __init__(self, value: Any, derivative: Any) -> None:
        self.value, self.derivative = value, derivative

    def __repr__(self) -> str:
        return f"ka.Dual({self.value!r}, {self.derivative!r})"
