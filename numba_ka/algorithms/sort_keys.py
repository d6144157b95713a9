"""Kernel code that gives numbers unsigned keys in NumPy's order, with NaN last.

It works on an element's bits. Those of up to 32 have uint32 keys.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from numba_ka.element_types import digits_of, kind_of

_UNSIGNED = (None, np.uint8, np.uint16, None, np.uint32, None, None, None, np.uint64)


def bits_of(array: Any) -> Any:
    return array.view(_UNSIGNED[array.itemsize])


def _masks(dtype: Any) -> Any:
    """The type of a key, the sign bit, and all the bits."""
    word = np.uint64 if dtype.itemsize == 8 else np.uint32
    sign = word(word(1) << word(8 * dtype.itemsize - 1))
    return word, sign, word(sign | (sign - word(1)))


def _nans(dtype: Any) -> Any:
    """How many NaNs have each sign."""
    return (1 << digits_of(dtype) - 1) - 1


def key_of(bits: Any, dtype: Any) -> Any:
    """No two bit patterns share a key. The negative NaNs, which would come first, wrap round to the end."""
    word, sign, ones = _masks(dtype)
    if kind_of(dtype) == "f":
        flipped = word(bits) ^ (sign | (word(0) - (word(bits) >> word(8 * dtype.itemsize - 1))))
        return word(flipped - word(_nans(dtype))) & ones
    return word(bits) ^ sign if dtype.kind == "i" else word(bits)


def bits_from(key: Any, dtype: Any) -> Any:
    word, sign, ones = _masks(dtype)
    if kind_of(dtype) == "f":
        flipped = word(word(key) + word(_nans(dtype))) & ones
        return flipped ^ (sign | ((flipped >> word(8 * dtype.itemsize - 1)) - word(1))) & ones
    return word(key) ^ sign if dtype.kind == "i" else word(key)


def stable_key_of(bits: Any, dtype: Any) -> Any:
    """One key for both zeros, and one for all NaNs."""
    word, sign, ones = _masks(dtype)
    if kind_of(dtype) != "f":
        return key_of(bits, dtype)
    magnitude, infinity = word(bits) & word(sign - word(1)), word(sign - word(1) - word(_nans(dtype)))
    key = key_of(np.where(magnitude == 0, magnitude, word(bits)), dtype)
    return np.where(magnitude > infinity, ones, key)
