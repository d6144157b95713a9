"""Stores a vector's active lanes side by side, without a branch."""

from __future__ import annotations

from collections.abc import Iterable

from numba_ka.ir.llvm.writer import byte_string
from numba_ka.ir.model import byte_size
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, spell

_WORDS = 8  # in a register of AVX2
_MOST_SINGLY = 16  # entries that each take a store of their own


def can_compress(machine: Machine, lanes: int, entry_bytes: int) -> bool:
    if entry_bytes > 8:
        return lanes <= _MOST_SINGLY
    fills = lanes * entry_bytes * 8 % machine.register_bits == 0
    return machine.compresses and entry_bytes >= 4 and fills and lanes <= 64


def store_compressed(
    code: Code, machine: Machine, vectors: Iterable[Reg], wanted: Reg, start: Reg, width: int = 1
) -> None:
    """`vectors` hold entries of `width` elements, one after another, and `wanted` has a bit for each.

    There must be room for all.
    """
    done = 0
    for vector in vectors:
        size = width * byte_size(vector.element)
        held = machine.register_bits // (8 * size)
        step = held if size <= 8 and vector.lanes >= held * width else 1
        for first in range(0, vector.lanes, step * width):
            piece = code.shuffle(vector, range(first, first + step * width))
            if step > 1:
                bits = code.binary("and", code.binary("lshr", wanted, done), 2**step - 1)
                words = _as_words(code, piece, f"i{8 * size}", step) if width > 1 else piece
                piece = _compress(code, machine, words, bits)
            stored = code.intrinsic("ctpop", code.binary("and", wanted, 2**done - 1))
            code.store(piece, code.offset(start, code.binary("mul", stored, size)))
            done += step


def _as_words(code: Code, vector: Reg, word: str, lanes: int) -> Reg:
    return code.let(word, lanes, f"bitcast {vector} to {spell(word, lanes)}")


def _compress(code: Code, machine: Machine, vector: Reg, bits: Reg) -> Reg:
    """The lanes of one register that have a bit, moved to its start."""
    lanes = vector.lanes
    if vector.element == "ptr":
        vector = code.cast("ptrtoint", vector, "i64")
    if machine.avx512:
        mask = code.let("i1", lanes, f"bitcast {code.resize(bits, f'i{lanes}')} to {spell('i1', lanes)}")
        # With other lanes from the source, since the zeroing form has a false dependence on AMD's.
        return code.call(f"llvm.x86.avx512.mask.compress.{vector.suffix}", *vector[:2], vector, vector, mask)
    row = code.offset(_orders(code, lanes), code.binary("mul", bits, _WORDS))
    order = code.resize(code.load("i8", _WORDS, row), "i32", "zext")
    return code.call("llvm.x86.avx2.permd", "i32", _WORDS, _as_words(code, vector, "i32", _WORDS), order)


def _orders(code: Code, lanes: int) -> Reg:
    """For each mask, the numbers of its lanes' words."""
    name, width = f"compress{lanes}", _WORDS // lanes
    rows = (bytes(word for word in range(_WORDS) if mask >> word // width & 1) for mask in range(2**lanes))
    if name not in code.globals:
        table = byte_string(b"".join(row.ljust(_WORDS, b"\0") for row in rows))
        code.globals[name] = f"@{name} = private constant {table}, align 64"
    return Reg("ptr", 0, "@" + name)
