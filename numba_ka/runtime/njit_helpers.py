"""Helpers in `@njit` code. Importing this tells Numba what each intrinsic means there, if anything."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import types as nb
from numba.extending import overload

from numba_ka import element_types, language
from numba_ka.language import atomic, random
from numba_ka.language._stub import public_name
from numba_ka.numba_bridge import njit_atomics
from numba_ka.numba_bridge.njit_helpers import HelperType, RefusedType
from numba_ka.numba_bridge.types import as_dtype

_meaningful: set[Any] = set()


def helper_type(helper: Any) -> HelperType:
    """One for each helper, so that it compiles once. A reload replaces the function."""
    known = vars(helper).get("_njit_type")
    if known is None or known.jitted.py_func is not helper.py_func:
        known = vars(helper)["_njit_type"] = HelperType(helper)
    return known


def _means(function: Any) -> Callable[[Any], Any]:
    _meaningful.add(function)
    return overload(function, target="cpu", strict=False)


@_means(language.private)
def _private(shape: Any, dtype: Any) -> Any:
    return lambda shape, dtype: np.empty(shape, dtype)


@_means(language.print)
def _print(*values: Any) -> Any:
    return lambda *values: print(*values)


@_means(language.fence)
def _fence() -> Any:
    return lambda: njit_atomics.fence()


# ka.atomic


def _check_element(function: Any, array: Any, index: Any) -> None:
    name, indices = public_name(function), index if isinstance(index, nb.BaseTuple) else (index,)
    if not (isinstance(array, nb.Array) and array.aligned and isinstance(array.dtype, nb.Integer | nb.Float)):
        raise numba.TypingError(f"{name} needs an aligned array of integers or floats, not {array}")
    if function is not atomic.load and not array.mutable:
        raise numba.TypingError(f"{name} cannot write to a read-only array")
    if len(indices) != array.ndim or not all(isinstance(item, nb.Integer) for item in indices):
        raise numba.TypingError(f"{name} needs one integer index for each axis of the {array}")


def _declare_update(function: Any, combine: Callable[[Any, Any], Any]) -> None:
    def by_element(array: Any, index: Any, value: Any) -> None:
        target = array[index]
        values = np.broadcast_to(value, target.shape)
        for place in np.ndindex(target.shape):
            function(target, place, values[place])

    def by_part(array: Any, index: Any, value: Any) -> Any:
        return complex(function(array.real, index, value.real), function(array.imag, index, value.imag))

    def by_swapping(array: Any, index: Any, value: Any) -> Any:
        old, is_stored = njit_atomics.load(array, index), False
        while not is_stored:
            new = combine(old, array.dtype.type(value))
            old, is_stored = njit_atomics.compare_exchange(array, index, old, new)
        return old

    @_means(function)
    def update(array: Any, index: Any, value: Any) -> Any:
        if isinstance(array, nb.Array) and function in (atomic.add, atomic.sub):
            if isinstance(value, nb.Array):
                return by_element
            if isinstance(array.dtype, nb.Complex):
                return by_part
        _check_element(function, array, index)
        return by_swapping


for _function, _combine in {
    **{atomic.add: operator.add, atomic.sub: operator.sub},
    **{atomic.min: numba.njit(lambda old, new: new if new < old else old)},
    **{atomic.max: numba.njit(lambda old, new: new if new > old else old)},
    **{atomic.and_: operator.and_, atomic.or_: operator.or_, atomic.xor: operator.xor},
    **{atomic.exch: numba.njit(lambda old, new: new)},
}.items():
    _declare_update(_function, _combine)


@_means(atomic.cas)
def _cas(array: Any, index: Any, expected: Any, value: Any) -> Any:
    _check_element(atomic.cas, array, index)
    return lambda array, index, expected, value: njit_atomics.compare_exchange(array, index, expected, value)[
        0
    ]


@_means(atomic.load)
def _load(array: Any, index: Any) -> Any:
    _check_element(atomic.load, array, index)
    return lambda array, index: njit_atomics.load(array, index)


@_means(atomic.store)
def _store(array: Any, index: Any, value: Any) -> Any:
    _check_element(atomic.store, array, index)

    def store(array: Any, index: Any, value: Any) -> None:
        atomic.exch(array, index, value)

    return store


# ka.random


@cache
def _philox() -> Any:
    """The kernels' own generator, from a seed and a counter to four words, compiled by Numba."""
    from numba_ka.lowering.library import philox

    namespace = dict(vars(philox))
    for name, value in namespace.items():
        if isinstance(value, FunctionType) and value.__module__ == philox.__name__:
            namespace[name] = numba.njit(FunctionType(value.__code__, namespace))
    return namespace["_block"]


def _generator(function: Any, seed: Any, counter: Any) -> Any:
    if not isinstance(seed, nb.Integer) or not isinstance(counter, nb.Integer):
        raise numba.TypingError(f"the seed and the counter of {public_name(function)}() must be integers")
    return _philox()


def _real_class(function: Any, dtype: Any) -> Any:
    if dtype is np.float32 or isinstance(dtype, nb.Omitted):
        return np.float32
    if getattr(dtype, "typing_key", None) is float:
        return np.float64
    if not isinstance(number := getattr(dtype, "dtype", None), nb.Float):
        raise numba.TypingError(f"in @njit code, {public_name(function)}() gives float32 or float64")
    return as_dtype(number).type


@cache
def _fraction(real: Any) -> Any:
    """The leading bits of two words, as many as the significand holds."""
    digits = element_types.digits_of(np.dtype(real))
    dropped, scale = np.uint64(64 - digits), real(0.5**digits)
    return numba.njit(lambda high, low: real((np.uint64(high) << np.uint64(32) | low) >> dropped) * scale)


@_means(random.bits)
def _bits(seed: Any, counter: Any) -> Any:
    block = _generator(random.bits, seed, counter)
    return lambda seed, counter: block(seed, counter)[0]


@_means(random.uniform)
def _uniform(seed: Any, counter: Any, dtype: Any = np.float32) -> Any:
    block, fraction = _generator(random.uniform, seed, counter), _fraction(_real_class(random.uniform, dtype))
    return lambda seed, counter, dtype=np.float32: fraction(*block(seed, counter)[:2])


@_means(random.normal)
def _normal(seed: Any, counter: Any, dtype: Any = np.float32) -> Any:
    block, real = _generator(random.normal, seed, counter), _real_class(random.normal, dtype)
    fraction, is_double = _fraction(real), real is np.float64

    def normal(seed: Any, counter: Any, dtype: Any = np.float32) -> Any:
        a, b, c, d = block(seed, counter)
        level = fraction(a, b) + real(0.5**53) if is_double else (real(a) + real(1)) * real(0.5**32)
        return math.sqrt(real(-2) * math.log(level)) * math.cos(real(2 * math.pi) * fraction(c, d))

    return normal


def _refuse_the_rest(module: ModuleType) -> None:
    for name in module.__all__:
        if isinstance(value := getattr(module, name), ModuleType):
            _refuse_the_rest(value)
        elif hasattr(value, "__wrapped__") and not hasattr(value, "py_func") and value not in _meaningful:
            value._numba_type_ = RefusedType(
                public_name(value),
                f"{public_name(value)}() has a meaning only for the work-items of a kernel, so @njit code "
                "cannot call a helper that uses it. Launch a kernel that calls the helper, or pass it the "
                "value as an argument.",
            )


_refuse_the_rest(language)
