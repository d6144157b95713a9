"""Writes LLVM functions beside the kernel's own, and the loops and addresses in them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant

Word = Reg | int


def word(value: Word) -> Reg:
    return value if isinstance(value, Reg) else constant("i64", value)


class Matrix(NamedTuple):
    """Strides count bytes."""

    data: Reg
    row_stride: Reg
    column_stride: Reg

    @classmethod
    def parameter(cls, name: str) -> Matrix:
        return cls(Reg("ptr", 0, f"%{name}"), *words(f"{name}.row_stride {name}.column_stride"))

    @property
    def T(self) -> Matrix:
        return Matrix(self.data, self.column_stride, self.row_stride)

    def at(self, code: Code, row: Word, column: Word) -> Reg:
        down = code.offset(self.data, code.binary("mul", self.row_stride, row))
        return code.offset(down, code.binary("mul", self.column_stride, column))

    def starting_at(self, code: Code, row: Word, column: Word) -> Matrix:
        return self._replace(data=self.at(code, row, column))


def words(names: str) -> list[Reg]:
    return [Reg("i64", 0, f"%{name}") for name in names.split()]


@contextmanager
def steps(code: Code, start: Word, stop: Word, step: Word = 1) -> Iterator[Reg]:
    """As `range`."""
    runs = code.compare("slt", word(start), stop)
    with code.when(runs), code.count(word(start), word(stop), step, unroll=False) as position:
        yield position


def length(code: Code, start: Reg, stop: Reg, most: Word) -> Reg:
    """Of a block that starts there."""
    return code.intrinsic("smin", code.binary("sub", stop, start), most)


def call_routine(
    caller: Context, name: str, parameters: Sequence[Reg], write: Callable[[Context], None], *arguments: Word
) -> Reg:
    """`write` gives the body, the first time. The result is nonzero if the launch must stop."""
    known = caller.code.globals
    if name not in known:
        context = Context(caller.machine, caller.specialization)
        context.code.globals = known
        write(context)
        context.finish()
        heading = f'internal i32 @"{name}"({", ".join(map(str, parameters))}) noinline'
        known[name] = context.code.function(f"{heading} {caller.machine.attributes}")
    return caller.code.call(name, "i32", 0, *map(word, arguments))
