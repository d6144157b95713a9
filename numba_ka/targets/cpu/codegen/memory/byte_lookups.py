"""Lookups in a table of up to 256 bytes with AVX2, whose byte shuffle chooses among 16."""

from __future__ import annotations

from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, spell

PIECE, MOST = 16, 256
_BYTES, _WORDS = 32, 8  # in a register


def look_up(code: Code, table: Reg, extent: int, indices: Reg) -> Reg:
    """The indices are bytes or 32-bit words. One that is out of range gives any byte."""
    pieces = [
        code.shuffle(code.load("i8", PIECE, code.offset(table, at), 1), [*range(PIECE)] * 2)
        for at in range(0, extent, PIECE)
    ]
    found = []
    for first in range(0, indices.lanes, _BYTES):
        lanes = min(indices.lanes, _BYTES)
        some = code.shuffle(indices, [first + lane % lanes for lane in range(_BYTES)])
        if indices.element == "i8":
            entries = _choose(code, pieces, some)
        else:
            entries = code.resize(_unpack(code, _choose(code, pieces, _pack(code, some))), "i8")
        found.append(code.shuffle(entries, range(lanes)))
    return code.join(found)


def _choose(code: Code, pieces: list[Reg], indices: Reg) -> Reg:
    """A shuffle gives zero where the top bit is set, so the table's halves need no blend between them."""

    def shuffle(piece: Reg, order: Reg) -> Reg:
        return code.call("llvm.x86.avx2.pshuf.b", "i8", _BYTES, piece, order)

    half = MOST // PIECE // 2
    choices = [shuffle(piece, indices) for piece in pieces[:half]]
    flipped = code.binary("xor", indices, 0x80)
    for number, piece in enumerate(pieces[half:]):
        choices[number] = code.binary("or", choices[number], shuffle(piece, flipped))
    shift = 3
    while len(choices) > 1:
        moved = code.binary("shl", _as(code, indices, "i16", _BYTES // 2), shift)
        upper = code.compare("slt", _as(code, moved, "i8", _BYTES), 0)
        pairs = zip(choices[::2], choices[1::2], strict=False)
        choices = [code.select(upper, high, low) for low, high in pairs] + choices[len(choices) & ~1 :]
        shift -= 1
    return choices[0]


def _pack(code: Code, words: Reg) -> Reg:
    """Nothing crosses between the halves of a register, so the bytes are out of order until `_unpack`."""
    a, b, c, d = (code.shuffle(words, range(at, at + _WORDS)) for at in range(0, _BYTES, _WORDS))
    halves = (code.call("llvm.x86.avx2.packusdw", "i16", _BYTES // 2, *pair) for pair in ((a, b), (c, d)))
    return code.call("llvm.x86.avx2.packuswb", "i8", _BYTES, *halves)


def _unpack(code: Code, packed: Reg) -> Reg:
    registers = []
    for first in range(0, PIECE, 4):
        places = [half + first + lane for half in (0, PIECE) for lane in range(4)]
        order = [byte for place in places for byte in (place, _BYTES, _BYTES, _BYTES)]
        registers.append(_as(code, code.shuffle(packed, order), "i32", _WORDS))
    return code.join(registers)


def _as(code: Code, vector: Reg, element: str, lanes: int) -> Reg:
    return code.let(element, lanes, f"bitcast {vector} to {spell(element, lanes)}")
