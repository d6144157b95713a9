"""A constant table of Python floats that meet float32 becomes a table of float32."""

from __future__ import annotations

from functools import cache, partial, reduce

import numpy as np

from numba_ka.ir.analysis.addresses import split_offset
from numba_ka.ir.analysis.tables import table_of
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Buffer, Function, Instr, Value, byte_size, defined_by, i64
from numba_ka.ir.passes.simplify import simplify


@ir_pass
def narrow_tables(function: Function) -> None:
    """The new load stands where the old one did, since ranges may vouch for its index only there."""
    rounded = {
        cast: load
        for cast in function.instructions()
        if cast.op == "fptrunc" and (load := defined_by(cast.args[0], "load")) and table_of(load)
    }
    if not rounded:
        return
    loads, singles, narrowed = set(rounded.values()), dict[Instr, Value](), cache(_as_float32)

    def expand(load: Instr, builder: Builder) -> None:
        if load in loads and (index := entry_index(load, builder)):
            singles[load] = load_entry(narrowed(table_of(load)), index, "float", builder)

    rewrite(function, expand)
    function.replace({cast: singles[load] for cast, load in rounded.items() if load in singles})
    simplify(function)


def _as_float32(table: Buffer) -> Buffer:
    with np.errstate(all="ignore"):
        data = np.frombuffer(table.data, "<f8", table.size // 8).astype("<f4").tobytes()
    return Buffer("constant", len(data), 4, data=data)


def entry_index(load: Instr, builder: Builder) -> Value | None:
    """Of a load from a table, if its address is plainly that of an entry."""
    size, (constant, terms) = byte_size(load.type), split_offset(load.args[0])
    if constant % size or any(scale % size for _, scale in terms):
        return None
    indices = [builder.binary("mul", value, scale // size) for value, scale in terms]
    return reduce(partial(builder.binary, "add"), [*indices, i64(constant // size)])


def load_entry(table: Buffer, index: Value, type: str, builder: Builder) -> Value:
    place = builder.emit("ptradd", "ptr", table, builder.binary("mul", index, byte_size(type)))
    return builder.emit("load", type, place, attr=byte_size(type))
