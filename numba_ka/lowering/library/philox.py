"""`ka.random`, from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).

The values of `bits` and `uniform` must never change. Every step in them is exact.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from numba_ka import element_types
from numba_ka.language import random
from numba_ka.typing.constants import as_dtype
from numba_ka.typing.operations import rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Known, Refusal, Type, describe, is_integer

KA_EXACT_FLOATS = True  # the emitter neither fuses nor reassociates this module's arithmetic

_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)
_ROUNDS = 10
_FLOAT32 = Known(np.float32)


def _halves(number: Any) -> Any:
    """The low word, then the high word."""
    return np.uint32(np.uint64(number)), np.uint32(np.uint64(number) >> np.uint64(32))


def _round(words: Any, key: Any) -> Any:
    low0, high0 = _halves(_MULTIPLIERS[0] * np.uint64(words[0]))
    low1, high1 = _halves(_MULTIPLIERS[1] * np.uint64(words[2]))
    return np.uint32(high1 ^ words[1] ^ key[0]), low1, np.uint32(high0 ^ words[3] ^ key[1]), low0


def philox(words: Any, key: Any) -> Any:
    """Four uint32 words from a counter of four and a key of two."""
    for _ in range(_ROUNDS):
        words = _round(words, key)
        key = np.uint32(key[0] + _KEY_STEPS[0]), np.uint32(key[1] + _KEY_STEPS[1])
    return words


def _block(seed: Any, counter: Any) -> Any:
    low, high = _halves(counter)
    return philox((low, high, np.uint32(0), np.uint32(0)), _halves(seed))


def _fraction(high: Any, low: Any, dtype: Any) -> Any:
    """As many leading bits as the significand of `dtype` holds, read as a binary fraction."""
    digits = element_types.digits_of(np.dtype(dtype))
    if digits > 32:
        both = np.uint64(high) << np.uint64(32) | np.uint64(low)
        return np.float64(np.int64(both >> np.uint64(64 - digits))) * np.float64(0.5**digits)
    return np.float32(np.int32(high >> np.uint32(32 - digits))) * np.float32(0.5**digits)


def _bits(seed: Any, counter: Any) -> Any:
    return _block(seed, counter)[0]


def _uniform(seed: Any, counter: Any, dtype: Any = np.float32) -> Any:
    words = _block(seed, counter)
    return _fraction(words[0], words[1], dtype)


def _normal(seed: Any, counter: Any, dtype: Any = np.float32) -> Any:
    """The Box-Muller transform. In float32 the radius takes all 32 bits of a word, for a longer tail."""
    words = _block(seed, counter)
    real: Any = np.float64 if np.dtype(dtype).itemsize == 8 else np.float32
    if np.dtype(dtype).itemsize == 8:
        level = _fraction(words[0], words[1], real) + real(0.5**53)
    else:
        level = (real(words[0]) + real(1)) * real(0.5**32)
    angle = real(2 * math.pi) * _fraction(words[2], words[3], real)
    return np.dtype(dtype).type(math.sqrt(real(-2) * math.log(level)) * math.cos(angle))


def _check(name: str, seed: Type, counter: Type, dtype: Type = _FLOAT32) -> None:
    for role, given in {"seed": seed, "counter": counter}.items():
        if not is_integer(given):
            raise Refusal(
                f"the {role} of ka.random.{name}() must be an integer within 64 bits, not {describe(given)}."
            )
    if element_types.kind_of(as_dtype(dtype)) != "f":
        raise Refusal(
            f"ka.random.{name}() gives {element_types.listed('f', 'or')}, not {as_dtype(dtype)}. "
            "For integers, use ka.random.bits()."
        )


@rule(random.bits)
def _checked_bits(typer: Typer, seed: Type, counter: Type) -> Any:
    _check("bits", seed, counter)
    return _bits


def _declare_distribution(function: Any, implementation: Any) -> None:
    @rule(function)
    def distribution(typer: Typer, seed: Type, counter: Type, dtype: Type = _FLOAT32) -> Any:
        _check(function.__name__, seed, counter, dtype)
        return implementation


_declare_distribution(random.uniform, _uniform)
_declare_distribution(random.normal, _normal)
