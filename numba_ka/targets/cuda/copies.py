"""Copies between arrays of any strides on one GPU."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from numba_ka import language as ka
from numba_ka.interface.arrays import ArrayView
from numba_ka.runtime.kernel import kernel


@kernel
def _copy_words(destination: Any, source: Any) -> None:
    position = ka.indices()
    destination[position] = source[position]


@dataclass
class _Words:
    """An array's bytes, as unsigned words."""

    __cuda_array_interface__: dict[str, Any]


def copy_on_device(destination: ArrayView, source: ArrayView) -> None:
    """On the default stream. The two have one shape and dtype, and must not overlap or be empty."""
    itemsize = source.dtype.itemsize
    word = math.gcd(
        8, itemsize, *(n for view in (destination, source) for n in (view.address, *view.strides))
    )
    split = word < itemsize or not source.shape
    shape = source.shape + (itemsize // word,) * split
    arrays = [
        _Words(
            {
                "data": (view.address, False),
                "shape": shape,
                "strides": view.strides + (word,) * split,
                "typestr": f"<u{word}",
                "version": 3,
            }
        )
        for view in (destination, source)
    ]
    _copy_words(*arrays, ndrange=shape)
