"""Inputs, and comparisons with NumPy."""

import numpy as np

import numba_ka as ka

SPECIALS = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]


def numbers(shape, dtype, special=False, seed=0):
    """Integers over their whole range, or floats of a few bits, which sum exactly in any order."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(
            random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        )
    x = np.empty(shape, dtype)
    for part in (x.real, x.imag) if dtype.kind == "c" else (x,):
        part[...] = random.integers(-8, 9, shape) / 2
        if special:
            np.copyto(part, random.choice(SPECIALS, shape), where=random.random(shape) < 0.2)
    return x


def assert_same(actual, expected):
    """Values, dtype and shape; on the host, also whether it is an array or a scalar."""
    if isinstance(actual, np.ndarray | np.generic):
        assert type(actual) is type(expected)
    actual, expected = ka.to_numpy(actual), np.asarray(expected)
    np.testing.assert_array_equal(actual, expected, strict=True)
    if actual.dtype.kind == "c":
        np.testing.assert_array_equal([actual.real, actual.imag], [expected.real, expected.imag])


def compose(f, g):
    """Applies f and then g, each a map x -> a * x + b on bytes, packed as 256 * a + b. Order matters."""
    return (f >> 8) * (g >> 8) % 256 * 256 + ((f & 255) * (g >> 8) + g) % 256


def invertible_maps(shape):
    """With these, every element and its position count towards what `compose` gives."""
    return numbers(shape, np.uint16).astype(np.int64) | 256


def composed(maps, axis):
    return np.frompyfunc(compose, 2, 1).accumulate(maps.astype(object), axis).astype(np.int64)
