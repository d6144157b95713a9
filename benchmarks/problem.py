"""A kernel's inputs, the results that NumPy expects of it, and the check between the two."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

# Large inputs repeat with this period, so that gigabytes are quick to make. It is prime, so no tile,
# row or group lines up with it.
PERIOD = 1_000_003


def uniform(
    shape: int | tuple[int, ...], seed: int, low: float = 0, high: float = 1, dtype: DTypeLike = np.float32
) -> np.ndarray:
    """Repeatable random values from `low` up to `high`."""
    count = min(int(np.prod(shape)), PERIOD)
    return np.resize(np.random.default_rng(seed).uniform(low, high, count).astype(dtype), shape)


def sample(count: int, most: int) -> np.ndarray:
    """Every index below `count`, or about `most` of them that include both ends."""
    if count <= most:
        return np.arange(count)
    return np.unique(np.r_[0, np.random.default_rng(count).integers(count, size=most), count - 1])


def blocks(x: np.ndarray, which: np.ndarray, size: int, padding: float) -> tuple[np.ndarray, np.ndarray]:
    """Some of the blocks of `size` values in `x`, one a row, and the indices that they cover.

    Padding comes last, so `rows.ravel()[: indices.size]` lines up with the indices.
    """
    indices = which[:, None] * size + np.arange(size)
    inside = indices < x.size
    return np.where(inside, x.take(indices, mode="clip"), padding), indices[inside]


def whole_groups(items: int, groupsize: int) -> int:
    return -(-items // groupsize)


@dataclass(frozen=True)
class Output:
    """An argument that the kernel writes: `expected` is what belongs at `array[where]`."""

    shape: int | tuple[int, ...]
    dtype: DTypeLike
    where: Any
    expected: np.ndarray
    tolerance: float = 0.0
    """Relative to the value, or to the mean magnitude of all values where that is larger."""
    outliers: float = 0.0
    """The share of values that may differ, where a last-bit difference flips a decision."""
    untouched: int = 0
    """How many elements the kernel must leave alone."""
    accumulates: bool = False
    """The kernel adds to the array, so it starts at zero and cannot be poisoned."""

    @property
    def initial(self) -> np.generic:
        """What fills the array before the checked run: NaN, or all bits set."""
        dtype: np.dtype = np.dtype(self.dtype)
        if self.accumulates:
            return dtype.type(0)
        return dtype.type(np.nan) if dtype.kind in "fc" else ~dtype.type(0)

    def check(self, array: Any) -> None:
        """Takes a NumPy or a CuPy array; of the latter only the sample leaves the device."""
        # Any value may be a right result in 8 or 16 bits.
        if not self.accumulates and self.initial.itemsize > 2:
            poisoned = array != array if np.isnan(self.initial) else array == self.initial
            left = int(poisoned.sum())
            if left != self.untouched:
                raise AssertionError(f"{left} elements are unwritten or NaN, expected {self.untouched}")
        actual = array[self.where]
        if not isinstance(actual, np.ndarray):
            actual = actual.get()
        if actual.shape != self.expected.shape:
            raise AssertionError(f"checked shape {actual.shape} against {self.expected.shape}")
        wrong = actual != self.expected
        if self.tolerance:
            expected = self.expected + 0.0  # unsigned differences would wrap
            magnitude = np.abs(expected)
            wrong = ~(np.abs(actual - expected) <= self.tolerance * np.maximum(magnitude, magnitude.mean()))
        if wrong.mean() > self.outliers:
            raise AssertionError(
                f"{wrong.sum()} of {wrong.size} checked values are wrong, "
                f"such as {actual[wrong][0]} for {self.expected[wrong][0]}"
            )


@dataclass(frozen=True)
class Problem:
    """One launch: `args` holds input arrays, scalars and an `Output` for each array written."""

    args: tuple[Any, ...]
    ndrange: tuple[int | range, ...]
    extents: tuple[int | np.float32, ...] = ()
    """What the C kernel takes after `args`: sizes, since its pointers have no shape, and ready factors."""

    @property
    def items(self) -> tuple[int, ...]:
        return tuple(len(axis) if isinstance(axis, range) else axis for axis in self.ndrange)

    def outputs(self, args: Sequence[Any]) -> Iterator[tuple[Output, Any]]:
        """Each output with the array that stands for it in `args`."""
        for declared, array in zip(self.args, args, strict=True):
            if isinstance(declared, Output):
                yield declared, array

    def host_args(self) -> list[Any]:
        """The arguments as fresh NumPy arrays, with outputs poisoned."""
        return [_on_host(arg) for arg in self.args]

    def check(self, args: Sequence[Any]) -> None:
        for output, array in self.outputs(args):
            output.check(array)


def _on_host(arg: Any) -> Any:
    if isinstance(arg, Output):
        return np.full(arg.shape, arg.initial)
    return arg.copy() if isinstance(arg, np.ndarray) else arg
