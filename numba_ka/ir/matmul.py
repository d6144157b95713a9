"""The op `group_matmul`, with names for its operands and for the parts of its attribute."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from numba_ka import element_types
from numba_ka.element_types import ELEMENT_TYPES, ElementType
from numba_ka.errors import format_location
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Instr, Value
from numba_ka.source import Location

_SWITCHES = ("unaligned", "atomic")


class MatmulTypes(NamedTuple):
    """The attribute, which is written like `float16_float16_float32` or `int8_int8_int32_unaligned`."""

    a: ElementType
    b: ElementType
    out: ElementType
    unaligned: bool = False  # an element of some view may lie at no multiple of its size
    atomic: bool = False  # `accumulate` adds atomically, so that several groups may share `out`

    @classmethod
    def parse(cls, text: str) -> MatmulTypes:
        a, b, out, *switches = text.split("_")
        rows = ELEMENT_TYPES[a], ELEMENT_TYPES[b], ELEMENT_TYPES[out]
        return cls(*rows, *(name in switches for name in _SWITCHES))

    def __str__(self) -> str:
        switches = (name for name in _SWITCHES if getattr(self, name))
        return "_".join([self.a.name, self.b.name, self.out.name, *switches])

    @property
    def total(self) -> ElementType:
        """What the products are summed in."""
        return element_types.product_sum(self.a, self.b, self.out)


class View(NamedTuple):
    """A matrix in memory. Strides count bytes, and may be zero or negative."""

    data: Value
    row_stride: Value
    column_stride: Value

    @property
    def T(self) -> View:
        return View(self.data, self.column_stride, self.row_stride)


class Matmul(NamedTuple):
    """`a` is m by k, `b` is k by n and `out` is m by n. No extent is negative."""

    types: MatmulTypes
    a: View
    b: View
    out: View
    m: Value
    n: Value
    k: Value
    accumulate: Value

    @classmethod
    def of(cls, instr: Instr) -> Matmul:
        a, b, out = (View(*instr.args[start : start + 3]) for start in (0, 3, 6))
        return cls(MatmulTypes.parse(instr.variant), a, b, out, *instr.args[9:])

    @property
    def operands(self) -> Sequence[Value]:
        return (*self.a, *self.b, *self.out, self.m, self.n, self.k, self.accumulate)

    def remark(self, how: str, location: Location) -> str:
        """For `inspect`."""
        a, b, out = (row.name for row in self.types[:3])
        return f"ka.group.matmul, {a} by {b} into {out}: {how}.\n{format_location(location)}"

    def emit(self, builder: Builder) -> Instr:
        return builder.emit("group_matmul", "void", *self.operands, attr=str(self.types))
