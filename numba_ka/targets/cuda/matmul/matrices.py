"""A product's views as addresses, and conversions between their element types."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.element_types import ElementType
from numba_ka.ir.edit import Builder
from numba_ka.ir.matmul import View
from numba_ka.ir.model import BITS, Value
from numba_ka.targets.cuda.matmul.code import Code, Int
from numba_ka.targets.cuda.ops import ADDRESS


class Matrix(NamedTuple):
    """Strides count bytes, and have the address's width."""

    element: ElementType
    space: str
    address: Int
    row_stride: Int
    column_stride: Int

    @classmethod
    def of(cls, code: Code, view: View, element: ElementType, space: str) -> Matrix:
        type = "i32" if space == "shared" else "i64"
        address = code.cursor.emit(ADDRESS, type, view.data, attr=space)
        return cls(element, space, *(code.number(value).to(type) for value in (address, *view[1:])))

    @property
    def itemsize(self) -> int:
        return self.element.bits // 8

    @property
    def T(self) -> Matrix:
        return self._replace(row_stride=self.column_stride, column_stride=self.row_stride)

    def at(self, row: Int | int, column: Int | int) -> Matrix:
        """The part that starts there."""
        return self._replace(address=self.address + self.row_stride * row + self.column_stride * column)

    def pinned(self, code: Code) -> Matrix:
        return self._replace(
            row_stride=code.pinned(self.row_stride), column_stride=code.pinned(self.column_stride)
        )

    def has_vectors(self, code: Code, size: int) -> Value:
        """Whether each row is contiguous, and starts at a multiple of `size` bytes."""
        aligned = ((self.address | self.row_stride) % size).equals(0)
        return code.all(self.column_stride.equals(self.itemsize), aligned)


def convert(builder: Builder, value: Value, source: ElementType, target: ElementType) -> Value:
    """Between stored forms, rounding once. A float never becomes an integer."""
    if source is target:
        return value
    if source.conversions:
        value = builder.emit(source.conversions.widen, source.computed.stored, value)
    elif source.kind != "f":
        if target.kind != "f":
            return builder.resize(value, target.stored, "sext" if source.kind == "i" else "zext")
        value = builder.emit("sitofp" if source.kind == "i" else "uitofp", target.computed.stored, value)
    if target.conversions:
        return builder.emit(target.conversions.narrow, target.stored, value)
    if value.type == target.stored:
        return value
    return builder.emit("fpext" if BITS[value.type] < target.bits else "fptrunc", target.stored, value)
