"""Writes index arithmetic with operators, and loops, branches and PTX instructions, as IR."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from numba_ka.ir.edit import Cursor
from numba_ka.ir.model import TRUE, Const, Value, byte_size, constant_of
from numba_ka.targets.cuda.ops import PTX, PTX_IN_PLACE


@dataclass(frozen=True)
class Int:
    """An integer, as a value plus a constant. An address keeps that constant, and so needs no register."""

    cursor: Cursor
    type: str
    base: Value | None
    constant: int = 0

    @property
    def value(self) -> Value:
        if self.base is None:
            return Const(self.type, self.constant)
        return self.cursor.binary("add", self.base, self.constant) if self.constant else self.base

    def _of(self, value: Value) -> Int:
        return Int(self.cursor, value.type, value)

    def _like(self, other: Int | int) -> Int:
        return Int(self.cursor, self.type, None, other) if isinstance(other, int) else other.to(self.type)

    def _binary(self, op: str, other: Int | int) -> Int:
        return self._of(self.cursor.binary(op, self.value, self._like(other).value))

    def to(self, type: str) -> Int:
        if self.base is None or type == self.type:
            return Int(self.cursor, type, self.base, self.constant)
        return self._of(self.cursor.resize(self.value, type))

    def __add__(self, other: Int | int) -> Int:
        other = self._like(other)
        base = self.cursor.binary("add", self.base, other.base) if self.base and other.base else None
        return Int(self.cursor, self.type, base or self.base or other.base, self.constant + other.constant)

    def __sub__(self, other: Int | int) -> Int:
        return self + -other if isinstance(other, int) else self._binary("sub", other)

    def __mul__(self, other: Int | int) -> Int:
        other = self._like(other)
        if other.base is None and (self.base is None or not other.constant):
            return self._like(self.constant * other.constant)
        return self._binary("mul", other)

    def __floordiv__(self, other: int) -> Int:
        return self._binary("udiv", other)

    def __mod__(self, other: int) -> Int:
        return self._binary("urem", other)

    def __xor__(self, other: Int | int) -> Int:
        return self._binary("xor", other) if other else self

    def __or__(self, other: Int | int) -> Int:
        return self._binary("or", other)

    def __gt__(self, other: Int | int) -> Value:
        return self.cursor.compare("sgt", self.value, self._like(other).value)

    def __lt__(self, other: int) -> Value:
        return self.cursor.compare("slt", self.value, other)

    def equals(self, other: int) -> Value:
        return self.cursor.compare("eq", self.value, other)

    def clamped(self, most: int) -> Int:
        """From 0 to `most`, in 32 bits."""
        return self._of(self.cursor.math("smax", self.cursor.math("smin", self.value, most), 0)).to("i32")

    def or_zero(self, keep: Value) -> Int:
        return self._of(self.cursor.select(keep, self.value, 0))


class At(NamedTuple):
    """The memory at an address, as an operand."""

    address: Int


_FARTHEST = 2**23  # of the offsets that an instruction can hold
RESULTS = "results"  # as an operand: the registers that the instruction gives
Operand = Value | Int | At | list[Value] | list[str] | str | int


class Code:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor

    def number(self, value: Value) -> Int:
        known = constant_of(value)
        return Int(self.cursor, value.type, value if known is None else None, known or 0)

    def all(self, *conditions: Value) -> Value:
        tests = [condition for condition in conditions if condition != TRUE]
        return reduce(lambda one, other: self.cursor.binary("and", one, other), tests or [TRUE])

    def either(self, condition: Value, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
        cursor = self.cursor
        *arms, after = (cursor.new_block() for _ in range(3))
        cursor.branch(condition, *arms)
        for block, write in zip(arms, (then, otherwise), strict=True):
            cursor.move_to(block)
            write()
            cursor.jump(after)
        cursor.move_to(after)

    @contextmanager
    def loop(self, stop: Int | int, step: int, carried: list[Value] | None = None) -> Iterator[Int]:
        """From 0, and never unrolled. The body updates `carried` in place, where the last values end up."""
        cursor, values = self.cursor, carried or []
        end = stop.value if isinstance(stop, Int) else Const("i32", stop)
        before, (head, body) = cursor.block, (cursor.new_block() for _ in range(2))
        cursor.jump(head)
        cursor.move_to(head)
        counter, *phis = (cursor.phi({before: value}) for value in (Const(end.type, 0), *values))
        more = cursor.compare("slt", counter, end)
        values[:] = phis
        cursor.move_to(body)
        yield self.number(counter)
        for phi, value in zip((counter, *phis), (cursor.binary("add", counter, step), *values), strict=True):
            phi.args.append(value)
            phi.blocks.append(cursor.block)
        cursor.jump(head)
        cursor.instrs[-1].attr = 1
        values[:] = phis
        cursor.move_to(head)
        cursor.branch(more, body, after := cursor.new_block())
        cursor.move_to(after)

    def ptx(
        self,
        opcode: str,
        *operands: Operand,
        gives: Sequence[str] = (),
        updates: Sequence[Value] = (),
        when: Value = TRUE,
    ) -> list[Value]:
        """An instruction that `gives` new registers of these types, or `updates` these."""
        types = [*gives, *(value.type for value in updates)]
        inputs: list[Value] = []

        def written(operand: Operand) -> str:
            if operand is RESULTS:
                registers = [f"${number}" for number in range(len(types))]
                return registers[0] if len(types) == 1 else written(registers)
            if isinstance(operand, list):
                return "{" + ", ".join(map(written, operand)) + "}"
            if isinstance(operand, At):
                address = operand.address
                if abs(address.constant) >= _FARTHEST:
                    return f"[{written(address)}]"
                return f"[{written(address.base or Const(address.type, 0))}+{address.constant}]"
            if not isinstance(operand, Value | Int):
                return str(operand)
            inputs.append(operand.value if isinstance(operand, Int) else operand)
            return f"${len(types) + len(inputs) - 1}"

        guard = "" if when == TRUE else f"@{written(when)} "
        text = f"{guard}{opcode} {', '.join(map(written, operands))};"
        op = PTX_IN_PLACE if updates else PTX
        if len(types) > 1:
            return list(self.cursor.emit_several(op, types, *inputs, *updates, attr=text))
        instr = self.cursor.emit(op, types[0] if types else "void", *inputs, *updates, attr=text)
        return [instr] if types else []

    def load(self, space: str, address: Int, type: str, count: int = 1, when: Value = TRUE) -> list[Value]:
        """Neighbours, in one access. They are zero unless `when`."""
        held = "i16" if type == "i8" else type  # there are no registers of one byte
        opcode = _access("ld", space, type, count)
        if when == TRUE:
            values = self.ptx(opcode, RESULTS, At(address), gives=[held] * count)
        else:
            zeros = [zero(held)] * count
            values = self.ptx(opcode, RESULTS, At(address), updates=zeros, when=when)
        return [self.cursor.resize(value, type) for value in values]

    def store(self, space: str, address: Int, values: Sequence[Value], when: Value = TRUE) -> None:
        """Neighbours, in one access."""
        while len(values) > 1 and (size := byte_size(values[0].type)) < 4:
            halves = [self.cursor.resize(value, f"i{16 * size}", "zext") for value in values]
            values = [
                self.cursor.binary("or", low, self.cursor.binary("shl", high, 8 * size))
                for low, high in zip(halves[::2], halves[1::2], strict=True)
            ]
        held = [self.cursor.resize(value, "i16", "zext") if value.type == "i8" else value for value in values]
        opcode = _access("st", space, values[0].type, len(values))
        self.ptx(opcode, At(address), held if len(held) > 1 else held[0], when=when)

    def pinned(self, number: Int) -> Int:
        """The same, but what is computed from it stays here, and holds no registers through earlier loops."""
        if number.base is None:
            return number
        return self.number(*self.ptx(f"mov.b{number.type[1:]}", RESULTS, number, gives=[number.type]))


def zero(type: str) -> Const:
    return Const(type, 0 if type.startswith("i") else 0.0)


def _access(verb: str, space: str, type: str, count: int) -> str:
    kind = f"{'u' if type.startswith('i') else 'f'}{8 * byte_size(type)}"
    return ".".join([verb, *[space] * (space != "generic"), *[f"v{count}"] * (count > 1), kind])
