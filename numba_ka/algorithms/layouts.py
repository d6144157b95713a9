"""Shapes and strides, rearranged so that arrays of any rank need only a few compiled kernels."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from numba_ka.interface.arrays import c_strides

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """Strides count bytes."""

    shape: Shape
    strides: Shape

    @staticmethod
    @lru_cache(maxsize=256)
    def packed(shape: Shape, itemsize: int) -> Layout:
        return Layout(shape, c_strides(shape, itemsize))

    def picked(self, axes: Sequence[int]) -> Layout:
        return Layout(tuple(self.shape[axis] for axis in axes), tuple(self.strides[axis] for axis in axes))

    def moved_last(self, axis: int) -> Layout:
        return self.picked([*range(axis), *range(axis + 1, len(self.shape)), axis])

    def swapped(self) -> Layout:
        """With the last two axes exchanged."""
        return self.moved_last(len(self.shape) - 2)

    def broadcast(self, shape: Shape) -> Layout:
        own = [0 if extent == 1 else stride for extent, stride in zip(*self, strict=True)]
        return Layout(shape, (0,) * (len(shape) - len(own)) + tuple(own))

    def trimmed(self) -> Layout:
        """Without the last axes along which it only repeats, so that a kernel loads one value for a run."""
        rank = len(self.shape)
        while rank and self.strides[rank - 1] == 0 and self.shape[rank - 1] > 1:
            rank -= 1
        return Layout(self.shape[:rank], self.strides[:rank])


class Axis(NamedTuple):
    """One axis of several arrays, with the stride of each."""

    extent: int
    strides: Shape

    @property
    def step(self) -> int:
        """How far a step along it moves through memory."""
        return sum(map(abs, self.strides))


def axes_of(layouts: Sequence[Layout]) -> list[Axis]:
    strides = zip(*(layout.strides for layout in layouts), strict=True)
    return list(map(Axis, layouts[0].shape, strides))


def layouts_of(axes: Sequence[Axis]) -> list[Layout]:
    shape = tuple(axis.extent for axis in axes)
    return [Layout(shape, strides) for strides in zip(*(axis.strides for axis in axes), strict=True)]


def collapsed(axes: Iterable[Axis], arrays: int, rank: int = 1) -> list[Axis]:
    """The same elements in the same order, on as few axes as possible, but at least `rank`."""
    merged: list[Axis] = []
    for axis in axes:
        if axis.extent == 1:
            continue
        if merged and merged[-1].strides == tuple(axis.extent * stride for stride in axis.strides):
            axis = Axis(merged.pop().extent * axis.extent, axis.strides)
        merged.append(axis)
    return [Axis(1, (0,) * arrays)] * (rank - len(merged)) + merged


def in_memory_order(axes: Iterable[Axis]) -> list[Axis]:
    return sorted(axes, key=lambda axis: -axis.step)


def covering(count: int, size: int) -> int:
    """How many runs of `size` hold `count` things."""
    return -(-count // size)
