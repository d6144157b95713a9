"""A row-major position that divides once, at the start of a range, and then only counts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant

FIRST, LAST = Reg("i64", 0, "%first"), Reg("i64", 0, "%last")


class PositionCounter:
    def __init__(self, code: Code, number: Reg, extents: Sequence[Reg]) -> None:
        self.code, self.extents = code, extents
        position = []
        for extent in reversed(extents[1:]):
            position.append(code.binary("urem", number, extent))
            number = code.binary("udiv", number, extent)
        self.digits = [code.initialised(digit) for digit in (number, *reversed(position))]

    def read(self) -> list[Reg]:
        return [self.code.get(digit) for digit in self.digits]

    def advance(self) -> None:
        code, carry = self.code, constant("i64", 1)
        for axis in reversed(range(len(self.digits))):
            digit = code.binary("add", code.get(self.digits[axis]), carry)
            if axis:
                wraps = code.compare("eq", digit, self.extents[axis])
                digit, carry = (
                    code.select(wraps, constant("i64", 0), digit),
                    code.resize(wraps, "i64", "zext"),
                )
            code.set(self.digits[axis], digit)


@contextmanager
def each_row(
    code: Code, extents: Sequence[Reg], first: Reg, last: Reg
) -> Iterator[tuple[list[Reg], Reg, Reg]]:
    """A loop over the rows of a range of items, with each one's place, start and stop."""
    *outer, length = extents
    if not outer:
        yield [], first, last
        return
    first_row = code.binary("udiv", first, length)
    end_row = code.binary("add", code.binary("udiv", code.binary("sub", last, 1), length), 1)
    rows = PositionCounter(code, first_row, outer)
    with code.count(first_row, end_row, 1, unroll=False) as row:
        origin = code.binary("mul", row, length)
        start = code.intrinsic("smax", code.binary("sub", first, origin), 0)
        yield rows.read(), start, code.intrinsic("smin", code.binary("sub", last, origin), length)
        rows.advance()


def row_major(code: Code, position: Sequence[Reg], shape: Sequence[Reg | int]) -> Reg:
    number = position[0]
    for index, size in zip(position[1:], shape[1:], strict=True):
        number = code.binary("add", code.binary("mul", number, size), index)
    return number
