"""Pickles functions by value, with the copy of cloudpickle that Numba carries."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

from numba import cloudpickle


def dumps(value: object, reduce: Callable[[Any], tuple[Any, ...] | None] = lambda part: None) -> bytes:
    """`reduce` stands in for the `__reduce__` of each part of `value` for which it has an answer."""

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            return reduce(part) or super().reducer_override(part)

    stream = io.BytesIO()
    Pickler(stream).dump(value)
    return stream.getvalue()
