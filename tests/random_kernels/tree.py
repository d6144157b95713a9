"""The syntax tree of a random kernel. An expression is a number, a variable's name or a node.

Every function starts with these variables: `i`, `l` and `g` (the global, local and group index),
`row` and `column` (the first and last of `ka.indices()`) and `lane` (the last local index).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

node = dataclass(frozen=True)


@node
class Operation:
    symbol: str
    operands: tuple


def op(symbol, *operands):
    return Operation(symbol, operands)


@node
class Load:
    array: str
    index: Any


@node
class Collective:
    """Only as the whole of an assignment's value or a `while` condition."""

    name: str
    value: Any
    source: int = 0  # the local index, for a broadcast


@node
class Call:
    """Only as the whole of an assignment's value."""

    function: str
    arguments: tuple


@node
class Allocate:
    name: str
    space: str  # "shared", "private", or "row": this group's part of the global array `scratch`
    size: int
    dtype: str


@node
class Assign:
    name: str
    value: Any


@node
class Store:
    array: str
    index: Any
    value: Any


@node
class Atomic:
    name: str
    array: str
    index: Any
    value: Any


@node
class Barrier:
    pass


@node
class If:
    condition: Any
    body: list
    otherwise: list | tuple = ()


@node
class For:
    counter: str
    bounds: tuple
    body: list


@node
class While:
    condition: Any
    body: list


@node
class Jump:
    keyword: str  # "break", "continue" or "return"
    value: Any = None


@node
class Function:
    name: str
    parameters: tuple
    body: list


@node
class Geometry:
    ndrange: tuple[range, ...]
    groupsize: tuple[int, ...]
    full_groups: bool

    @property
    def num_groups(self):
        return tuple(-(-len(axis) // size) for axis, size in zip(self.ndrange, self.groupsize, strict=True))

    @property
    def extents(self):
        if self.full_groups:
            return tuple(count * size for count, size in zip(self.num_groups, self.groupsize, strict=True))
        return tuple(len(axis) for axis in self.ndrange)

    @property
    def items(self):
        return math.prod(self.extents)

    @property
    def group_items(self):
        return math.prod(self.groupsize)


@node
class Program:
    geometry: Geometry
    helpers: list[Function]
    kernel: Function
    arguments: dict[str, np.ndarray | int]
    constant: tuple[str, ...]  # the parameters annotated `ka.Const`
