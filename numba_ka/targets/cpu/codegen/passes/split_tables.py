"""Splits a constant table into smaller ones, which fit registers, where its index's bits act apart.

So do those of checksums, of products in a Galois field, and of counted, reversed or interleaved bits.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.data_flow import derived_from_data
from numba_ka.ir.analysis.tables import DTYPES, table_of
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import INTEGERS, Buffer, Function, Instr, Value, byte_size
from numba_ka.ir.passes.narrow_tables import entry_index, load_entry
from numba_ka.ir.passes.simplify import simplify

_MOST_PARTS = 4
_COMBINATIONS = {"xor": (np.bitwise_xor, np.bitwise_xor), "add": (np.add, np.subtract)}


class _Split(NamedTuple):
    op: str
    bits: int  # of the index, for each part
    parts: list[Buffer]


@ir_pass
def split_tables(function: Function, piece_bytes: Callable[[int], int]) -> None:
    """`piece_bytes` gives the size of a part from that of an entry."""
    split_of = cache(partial(_split, piece_bytes))
    splits = {
        load: split
        for load in function.instructions()
        if load.type in INTEGERS and (table := table_of(load)) and (split := split_of(table, load.type))
    }
    if not splits:
        return
    from_data, uniformity = derived_from_data(function), Uniformity(function, ControlFlow(function))

    def expand(load: Instr, builder: Builder) -> Value | None:
        if load not in splits or load.args[0] not in from_data or uniformity.is_uniform(load):
            return None
        if (index := entry_index(load, builder)) is None:
            return None
        (op, bits, parts), size, entries = splits[load], byte_size(load.type), []
        for number, part in enumerate(parts):
            field = builder.binary("and", builder.binary("lshr", index, number * bits), part.size // size - 1)
            entries.append(load_entry(part, field, load.type, builder))
        return reduce(partial(builder.binary, op), entries)

    rewrite(function, expand)
    simplify(function)


def _split(piece_bytes: Callable[[int], int], table: Buffer, type: str) -> _Split | None:
    size = byte_size(type)
    count, piece = table.size // size, piece_bytes(size) // size
    if table.size != count * size or count & (count - 1) or not 4 * piece <= count <= piece**_MOST_PARTS:
        return None
    entries, bits = np.frombuffer(table.data, DTYPES[type]), piece.bit_length() - 1
    for op, (combine, remove) in _COMBINATIONS.items():
        parts = [entries[:piece]]
        parts += [
            remove(entries[:: 1 << at][:piece], entries[0])
            for at in range(bits, count.bit_length() - 1, bits)
        ]
        if np.array_equal(reduce(combine.outer, parts[::-1]).ravel(), entries):
            return _Split(op, bits, [Buffer("constant", p.nbytes, 8, data=p.tobytes()) for p in parts])
    return None
