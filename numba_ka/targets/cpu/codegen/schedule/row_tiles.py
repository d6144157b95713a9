"""Visits items in blocks of several rows, for kernels whose neighbouring rows read the same cache lines.

Items are numbered block by block, and the range that holds a block's first number runs all of it.
Or else ranges share a block's rows out in the same way.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from numba_ka.targets.cpu.codegen.emit.position_counter import FIRST, LAST, PositionCounter
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant


class Box(NamedTuple):
    outer: list[Reg]  # the position on all but the last two axes
    top: Reg
    bottom: Reg
    left: Reg
    right: Reg


@contextmanager
def each_block(
    code: Code, extents: list[Reg], height: int, width: int, by_rows: bool = False
) -> Iterator[Box]:
    def divide(number: Reg, size: Reg) -> tuple[Reg, Reg]:
        return code.binary("udiv", number, size), code.binary("urem", number, size)

    *outer, rows, columns = extents
    position = code.initialised(FIRST)
    head = code.start_loop()
    number = code.get(position)
    plane, rest = divide(number, code.binary("mul", rows, columns)) if outer else (constant("i64", 0), number)
    row, column = divide(rest, columns)
    top = code.binary("and", row, -height)
    bottom = code.intrinsic("smin", code.binary("add", top, height), rows)
    in_band = code.binary("add", code.binary("mul", code.binary("sub", row, top), columns), column)
    block, in_block = divide(in_band, code.binary("mul", code.binary("sub", bottom, top), width))
    left = code.binary("mul", block, width)
    right = code.intrinsic("smin", code.binary("add", left, width), columns)
    origin, length = code.binary("sub", number, in_block), code.binary("sub", right, left)
    following = code.offset(origin, code.binary("mul", code.binary("sub", bottom, top), length))
    has_work = code.compare("eq", in_block, 0)
    if by_rows:
        ends = in_block, code.binary("sub", code.intrinsic("smin", following, LAST), origin)
        rounding = code.offset(length, -1)
        top, bottom = [code.offset(top, code.binary("udiv", code.offset(n, rounding), length)) for n in ends]
        has_work = code.compare("slt", top, bottom)
    with code.when(has_work):
        yield Box(PositionCounter(code, plane, outer).read() if outer else [], top, bottom, left, right)
    code.set(position, following)
    code.branch(code.compare("slt", following, LAST), head)
