"""Builds a word of truth values byte by byte, as for `if a < b: word |= 1 << k` in an unrolled loop.

Each bit then takes a step in the lanes of its comparison, and not in those of the whole word.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import BITS, Const, Function, Instr, Value, constant_of, defined_by, unsigned
from numba_ka.ir.passes.simplify import simplify

_JOINS = ("or", "add", "xor")  # alike on bits that differ, and a shift distributes over each
_FEWEST = 4  # bits


class _Word(NamedTuple):
    """`join(base << shift, bits)`, where `bits` has the condition for each bit that may be set."""

    bits: Mapping[int, Value]
    base: Value | None = None
    shift: int = 0
    join: str | None = None


@ir_pass
def pack_bits(function: Function) -> None:
    """The blocks stand in reverse postorder."""
    words: dict[Value, _Word] = {}
    for instr in function.instructions():
        if instr.type in ("i32", "i64") and (word := _word_of(instr, words)):
            words[instr] = word
    arms = {select.args[1] for value in words if (select := defined_by(value, "select"))}
    users = [instr for instr in function.instructions() if instr not in words and instr not in arms]
    finished = {a for user in users for a in user.args if a in words and len(words[a].bits) >= _FEWEST}
    # A word that is used at each of its stages would be built again for each.
    if not finished or sum(len(words[value].bits) for value in finished) > 2 * len(words):
        return
    rewrite(function, lambda i, builder: _build(builder, i.type, words[i]) if i in finished else None)
    simplify(function)


def _word_of(instr: Instr, words: Mapping[Value, _Word]) -> _Word | None:
    def known(value: Value) -> _Word:
        return words.get(value) or _Word({}, None if constant_of(value) == 0 else value)

    if instr.op == "zext" and instr.args[0].type == "i1":
        return _Word({0: instr.args[0]})
    if instr.op in _JOINS:
        return _joined(instr.op, *map(known, instr.args))
    if instr.op in ("shl", "mul"):
        word = known(instr.args[0])
        by = constant_of(instr.args[1]) if instr.op == "shl" else _position(instr.args[1])
        if by is not None and 0 <= by < BITS[instr.type] - max([word.shift, *word.bits]):
            return word._replace(bits={at + by: bit for at, bit in word.bits.items()}, shift=word.shift + by)
    if instr.op == "select":
        truth, raised, plain = instr.args
        if constant_of(plain) == 0 and (at := _position(raised)) is not None:
            return _Word({at: truth})
        step = defined_by(raised, *_JOINS)
        if step and step.args[0] is plain and (at := _position(step.args[1])) is not None:
            return _joined(step.op, known(plain), _Word({at: truth}))
    return None


def _position(value: Value) -> int | None:
    """Of the one bit that a constant has."""
    number = unsigned(value.value, value.type) if isinstance(value, Const) else 0
    return number.bit_length() - 1 if number.bit_count() == 1 else None


def _joined(join: str, left: _Word, right: _Word) -> _Word | None:
    plain, based = (left, right) if left.base is None else (right, left)
    if (
        plain.base is not None
        or based.join not in (None, join)
        or not plain.bits.keys().isdisjoint(based.bits)
    ):
        return None
    return based._replace(bits={**based.bits, **plain.bits}, join=join if based.base else None)


def _build(builder: Builder, type: str, word: _Word) -> Value:
    lowest = min(word.bits)
    bits = _in_halves(builder, type, {at - lowest: bit for at, bit in word.bits.items()}, BITS[type])
    bits = builder.binary("shl", bits, lowest)
    if word.base is None:
        return bits
    return builder.binary(word.join or "or", builder.binary("shl", word.base, word.shift), bits)


def _in_halves(builder: Builder, type: str, bits: Mapping[int, Value], width: int) -> Value:
    if width == 8:
        byte: Value = Const(type, 0)
        for at, bit in bits.items():
            byte = builder.binary("or", builder.select(bit, Const(type, 1 << at), 0), byte)
        return byte
    half = width // 2
    low = _in_halves(builder, type, {at: bit for at, bit in bits.items() if at < half}, half)
    high = _in_halves(builder, type, {at - half: bit for at, bit in bits.items() if at >= half}, half)
    return builder.binary("or", low, builder.binary("shl", high, half))
