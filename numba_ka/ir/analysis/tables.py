"""Loads from constant tables."""

from __future__ import annotations

import numpy as np

from numba_ka.ir.analysis.addresses import split_offset, split_pointer
from numba_ka.ir.model import Buffer, Const, Instr, byte_size

DTYPES = {"i8": "<i1", "i16": "<i2", "i32": "<i4", "i64": "<i8", "float": "<f4", "double": "<f8"}


def table_of(instr: Instr) -> Buffer | None:
    """The table from which an instruction loads a number."""
    if instr.op != "load" or instr.type not in DTYPES:
        return None
    start, _ = split_pointer(instr.args[0])
    return start if isinstance(start, Buffer) and start.space == "constant" else None


def entry_loaded(load: Instr) -> Const | None:
    """What a load gives, if it is from a constant place in a table."""
    if (table := table_of(load)) is None:
        return None
    offset, terms = split_offset(load.args[0])
    if terms or not 0 <= offset <= table.size - byte_size(load.type):
        return None
    entry = np.frombuffer(table.data, DTYPES[load.type], 1, offset)[0]
    return None if entry != entry else Const(load.type, entry.item())  # a nan would lose its bits
